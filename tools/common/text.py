"""Text from other people and programs."""

import difflib
import math
import re
from collections.abc import Iterable, Sequence

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_TERMINAL_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?)")


def encoding_of(content: bytes) -> str:
    """That of a file that a person saved: the first of `_ENCODINGS` in which it can be read."""
    from charset_normalizer import from_bytes

    # The threshold lets text be as odd as it likes.
    found = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, language_threshold=1)
    return min(
        (each for match in found for each in match.could_be_from_charset), key=_ENCODINGS.index
    )


def is_utf16(start: bytes) -> bool:
    """By its byte order mark alone, so it also serves for a stream or a damaged file."""
    return encoding_of(start[:2]) == "utf_16"


def decode(content: bytes) -> str:
    encoding = "utf_16" if is_utf16(content) else encoding_of(content)
    return content.decode(encoding, errors="replace").removeprefix("\ufeff")


def visible(text: str) -> str:
    """Without colour codes and invisible characters. Line ends and tabs stay."""
    text = _TERMINAL_CODES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return "".join(char if char.isprintable() or char in "\n\t" else " " for char in text)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    spellings = {each.lower(): each for each in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.7)
    return f"; did you mean `{spellings[close[0]]}`?" if close else ""


def first_of(names: Sequence[str], most: int, total: int = 0) -> str:
    """`a, b and 3 more`. Give `total` where `names` is only the start of a longer list."""
    more = max(total, len(names)) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {more:,} more" if more else "")
