"""Text from other people and programs."""

import difflib
import re
from collections.abc import Iterable, Sequence

_ENCODINGS = ["utf-8", "cp1252", "latin-1"]
_TERMINAL_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?)")


def decode(content: bytes) -> str:
    """The text of a file that a person saved, or of several such files that were joined."""
    return text_and_encoding(content)[0].replace("\ufeff", "")


def text_and_encoding(content: bytes) -> tuple[str, str]:
    """A byte order mark decides the encoding, or else the first of `_ENCODINGS` that fits."""
    if content.isascii():  # the same result, without the library's import in each short command
        return content.decode(), "utf-8"
    from bs4 import UnicodeDammit

    read = UnicodeDammit(content, user_encodings=_ENCODINGS)
    return read.unicode_markup or "", read.original_encoding or ""


def visible(text: str) -> str:
    """Without colour codes and invisible characters. Line ends and tabs stay."""
    text = _TERMINAL_CODES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return "".join(char if char.isprintable() or char in "\n\t" else " " for char in text)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.7) -> str:
    """The end of a sentence that suggests the closest known word. Empty if none is close enough."""
    spellings = {each.lower(): each for each in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return f"; did you mean `{spellings[close[0]]}`?" if close else ""


def first_of(names: Sequence[str], most: int, total: int = 0) -> str:
    """`a, b and 3 more`. Give `total` where `names` is only the start of a longer list."""
    more = max(total, len(names)) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {more:,} more" if more else "")
