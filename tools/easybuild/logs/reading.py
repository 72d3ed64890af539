"""Read a log in bounded pieces. Memory use does not grow with it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tools.common import safe_files
from tools.common.text import visible
from tools.common.units import GIB, KIB, MIB

SEARCHED_BYTES = GIB
_LINE_BYTES = 4 * KIB


def open_log(path: Path, job_directory: Path) -> BinaryIO | None:
    return None if is_led_out(path.parent, job_directory) else safe_files.open_regular(path)


def is_led_out(path: Path, top: Path) -> bool:
    """Whether the path is written as inside `top`, but a link or `..` leads out of it."""
    real = Path(os.path.realpath(path))
    return path.is_relative_to(top) and not real.is_relative_to(os.path.realpath(top))


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def places(file: BinaryIO, needle: bytes, end: int, *, any_case: bool = False) -> Iterator[int]:
    """The offsets before `end` at which `needle` starts, the last first."""
    for stop in range(end, max(0, end - SEARCHED_BYTES), -MIB):
        start = file.seek(max(0, stop - MIB))
        chunk = file.read(stop - start + len(needle) - 1)
        chunk, index = chunk.lower() if any_case else chunk, len(chunk)
        while (index := chunk.rfind(needle, 0, index + len(needle) - 1)) >= 0:
            yield start + index


def last(file: BinaryIO, needle: bytes, end: int) -> int | None:
    return next(places(file, needle, end), None)


def mentions(log: Path, words: bytes) -> bool:
    file = safe_files.open_regular(log)
    if file is None:
        return False
    with file:
        return last(file, words, size_of(file)) is not None


def lines(file: BinaryIO, start: int, end: int) -> list[str]:
    """Those that begin in this range, up to its end. Empty ones are left out."""
    at = file.seek(max(0, start - 1))
    found = file.read(max(0, end - at)).split(b"\n")
    # A line that is cut may begin in the middle of a token, which could then not be recognised.
    return list(filter(str.strip, map(_seen, found[1:] if start > 0 else found)))


def lines_before(file: BinaryIO, end: int, most_bytes: int) -> list[str]:
    """If the range starts in a huge line, that line's start stands for it."""
    found, start = lines(file, end - most_bytes, end), end - most_bytes
    if start <= 0 or b"\n" in _read(file, start, most_bytes // 2):
        return found
    line_end = start + (_read(file, start, most_bytes) + b"\n").index(b"\n")
    began = (last(file, b"\n", start) or -1) + 1
    # A progress bar is such a line, and its last state is what was seen.
    tail = _read(file, line_end - _LINE_BYTES, _LINE_BYTES).rstrip(b"\r")
    huge = _seen(tail if b"\r" in tail else _read(file, began, _LINE_BYTES))
    return [*lines(file, began - most_bytes, began), *filter(str.strip, [huge]), *found]


def _read(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(max(0, start))
    return file.read(count)


def _seen(line: bytes) -> str:
    # Of a progress bar, only its last state was ever to be seen.
    text = line.rstrip(b"\r").rpartition(b"\r")[2][:_LINE_BYTES].decode(errors="replace")
    return text if text.isprintable() else visible(text)
