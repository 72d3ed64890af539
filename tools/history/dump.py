"""Reads saved `sacct -P` output, plain or compressed, in constant memory."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice

from tools.common.errors import BotError
from tools.slurm.record import JobRecord
from tools.slurm.sacct.commas import rejoined
from tools.slurm.sacct.parse import DELIMITER, parse_sacct
from tools.slurm.sacct.rows import Table

_LONGEST_LINE = 2**20
_MOST_LINES_ABOVE_HEADER = 20
_HEADER = re.compile(r"(?<![a-z])jobid(raw)?(?![a-z])", re.IGNORECASE)
_FIRST_DELIMITER = re.compile(r'\W*\w+"? *([^\w"\n ]+)')


def read_dump(
    source: io.BufferedReader, on_problem: Callable[[int, str], None]
) -> Iterator[JobRecord]:
    """If the file breaks off, `on_problem` hears of it, and what came before is kept."""
    lines = _lines(source, on_problem)
    top = list(islice(lines, _MOST_LINES_ABOVE_HEADER))
    if len(top) < _MOST_LINES_ABOVE_HEADER and not any(map(str.strip, top)):
        raise BotError(
            "It is empty, and sacct prints a header even for no jobs.",
            "Check the command that wrote it.",
        )
    # A saved terminal session has the command, `--format=JobID,...`, above the header.
    at = next((n for n, line in enumerate(top) if _HEADER.search(line) and "sacct" not in line), 0)
    header = top[at]
    if re.match(r"\s*\w+ +\w", header) and _HEADER.search(header):
        raise BotError(
            "The accounting data is in fixed columns, in which sacct cuts values short.",
            "Save it again with `sacct -P`.",
        )
    found = _FIRST_DELIMITER.match(header)
    delimiter = found[1] if found else "|"
    rows: Iterator[str] = chain(top[at:], lines)
    if f"{delimiter} " in header or f" {delimiter}" in header:
        padded = re.compile(f"(?<! ) *{re.escape(delimiter)} *")
        plain = delimiter.replace("\\", r"\\")
        rows = (padded.sub(plain, row.rstrip("\r\n").strip(" ")) for row in rows)
    if delimiter in (",", ";", "\t") or header.startswith('"'):
        rows, delimiter = _unquoted(rows, delimiter, at + 1, on_problem), DELIMITER
    return parse_sacct(chain([""] * at, rows), delimiter=delimiter, on_problem=on_problem)


def _lines(source: io.BufferedReader, on_problem: Callable[[int, str], None]) -> Iterator[str]:
    from bs4.dammit import EncodingDetector

    number = 0
    try:
        # A pipe may have only one byte to show yet. No text starts with gzip's first.
        data = gzip.GzipFile(fileobj=source) if source.peek(1)[:1] == b"\x1f" else source
        # Only a byte order mark counts: one odd job name must not decide how the others are read.
        rest, encoding = EncodingDetector.strip_byte_order_mark(start := data.peek(4))
        data.read(len(start) - len(rest))
        text = io.TextIOWrapper(data, encoding or "utf-8", errors="replace")
        for line in iter(partial(text.readline, _LONGEST_LINE), ""):
            number += 1
            yield line
    except (EOFError, OSError, zlib.error) as error:
        on_problem(number + 1, f"the rest can't be read: {error}")


def _unquoted(
    lines: Iterator[str], delimiter: str, first: int, on_problem: Callable[[int, str], None]
) -> Iterator[str]:
    """sacct never quotes, but a spreadsheet that its output went through does."""
    table = None
    for number, line in enumerate(lines, first):
        try:
            cells = next(csv.reader([line], delimiter=delimiter), [])
        except csv.Error:
            cells = [line]
        table = table or Table(DELIMITER.join(cells), DELIMITER)
        if delimiter == "," and len(cells) > table.width:
            try:
                cells = rejoined(table, cells)
            except ValueError as error:
                on_problem(number, str(error))
                cells = []
        yield DELIMITER.join(cells) if any(cells) else ""
