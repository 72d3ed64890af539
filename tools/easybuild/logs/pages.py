"""A log for people, scrubbed: its end, a page, the lines around a text, or all of it."""

import gzip
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tools.common import units
from tools.common.scrub import scrubbed
from tools.common.text import clipped
from tools.common.units import KIB, MIB
from tools.easybuild.logs import reading

PAGE_BYTES = 12 * KIB
MAX_MATCHES = 15
_CONTEXT_LINES = 2
_MAX_LINE_LENGTH = 500
_MAX_LOOKED_AT = 1000
START_BYTES, END_BYTES = MIB, 4 * MIB


class Log(NamedTuple):
    title: str
    path: Path
    # Empty unless it is about only that one.
    easyconfig: str = ""


def page_count(file: BinaryIO) -> int:
    return max(1, -(-reading.size_of(file) // PAGE_BYTES))


def end(file: BinaryIO) -> str:
    return _text(reading.lines_before(file, reading.size_of(file), PAGE_BYTES // 2))


def page(file: BinaryIO, number: int) -> str:
    """The lines that begin in it, so that none is on two pages."""
    start = (number - 1) * PAGE_BYTES
    file.seek(start + PAGE_BYTES - 1)
    return _text(reading.lines(file, start, start + PAGE_BYTES - 1 + len(file.readline(4 * KIB))))


def matches(file: BinaryIO, text: str) -> tuple[list[tuple[int, str]], bool]:
    """The last ones, each with its page and the lines around it; and whether there are more."""
    wanted, found, shown_from = text.lower(), list[tuple[int, str]](), reading.size_of(file)
    places = reading.places(file, text.encode().lower(), shown_from, any_case=True)
    for at in itertools.islice(places, _MAX_LOOKED_AT):
        if at >= shown_from:
            continue
        if len(found) == MAX_MATCHES:
            return found[::-1], True
        began = file.seek(max(0, at - 4 * KIB))
        shown_from = began + file.read(at - began).rfind(b"\n") + 1
        before = reading.lines(file, shown_from - 2 * KIB, shown_from)[-_CONTEXT_LINES:]
        after = reading.lines(file, shown_from, at + 4 * KIB)[: 1 + _CONTEXT_LINES]
        # Not what was scrubbed, or a search would reveal it letter by letter.
        if wanted in scrubbed("\n".join(after[:1])).lower():
            found.append((shown_from // PAGE_BYTES + 1, _text([*before, *after])))
    return found[::-1], False


def whole(logs: Iterable[Log], job_directory: Path) -> Iterator[str]:
    """The text of each log under its title. Of a long log, only the start and the end."""
    for title, path, _ in logs:
        file = reading.open_log(path, job_directory)
        if file is None:
            continue
        with file:
            size = reading.size_of(file)
            left_out = size - START_BYTES - END_BYTES
            yield f"===== {title} =====\n"
            if left_out > 0:
                yield scrubbed("\n".join(reading.lines(file, 0, START_BYTES)[:-1]))
                yield f"\n[{units.size(left_out)} left out]\n"
            rest = reading.lines_before(file, size, END_BYTES if left_out > 0 else size)
            yield scrubbed("\n".join(rest)) + "\n\n"


def compressed(logs: Iterable[Log], job_directory: Path) -> bytes:
    text = "".join(whole(logs, job_directory))
    return gzip.compress(text.encode(errors="replace"), 6) if text else b""


def _text(lines: Sequence[str]) -> str:
    seen = scrubbed("\n".join(lines)).split("\n")
    return "\n".join(clipped(line, _MAX_LINE_LENGTH) for line in seen)
