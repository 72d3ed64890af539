"""Reads a trace of builds: a CSV file, as a program or a spreadsheet saves it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tools.common.errors import BotError
from tools.common.text import decode
from tools.common.units import GIB, size
from tools.model import Software

LARGEST_REQUEST = 48 * GIB

_REQUIRED = ("name", "peak_mem_bytes", "elapsed_s")
_OPTIONAL = ("order", "toolchain", "arch")
_HINT = "A trace is a CSV file with the columns order,name,toolchain,arch,peak_mem_bytes,elapsed_s."
_HEADER_WITHIN_LINES = 20
# A comment or a Markdown fence, but not a spreadsheet's `#N/A`.
_NOT_DATA = ("# ", "```")
_PLAIN = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"([1-9]\d{0,2}([,.'\u2019\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, slots=True)
class Row:
    order: int
    software: Software
    arch: str
    peak_bytes: int
    elapsed_s: float


def read_trace(path: Path) -> list[Row]:
    """The rows as they stand in the file. Without an `order` column, they count from 1."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BotError(f"Cannot read {path}: {error.strerror}.", _HINT) from error
    rows: list[Row] = []
    for line, cells, delimiter in _records(unicodedata.normalize("NFKC", decode(data)), path):
        try:
            rows.append(_row(cells, len(rows) + 1, delimiter))
        except ValueError as error:
            raise BotError(f"{path}, line {line}: {error}.", "Correct or remove it.") from error
    if not any(row.peak_bytes and row.elapsed_s for row in rows):
        raise BotError(f"{path} has no build that took memory and time.", _HINT)
    return rows


def _records(text: str, path: Path) -> Iterator[tuple[int, dict[str, str], str]]:
    """Each record's line number and cells by column, with the file's delimiter."""
    lines = list(io.StringIO(text.rstrip("\x1a"), newline=None))
    start, delimiter, header = _find_header(lines, path)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if not any(cells) or cells[0].startswith(_NOT_DATA) or _titles(cells) == header:
                continue
            line = start + reader.line_num
            if any(cells[len(header) :]):
                raise BotError(
                    f"{path}, line {line}: {len(cells)} fields under {len(header)} columns.",
                    f"Put quotes around a value that contains {delimiter!r}.",
                )
            yield line, dict(zip(header, cells + [""] * len(header), strict=False)), delimiter
    except csv.Error as error:
        raise BotError(f"{path}, line {start + reader.line_num}: {error}.", _HINT) from error


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and column names. A title may stand above it."""
    candidates = [
        (number, delimiter, _titles(line.split(delimiter)))
        for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], 1)
        for delimiter in ",;\t|"
    ]
    if not candidates:
        raise BotError(f"{path} is empty.", _HINT)
    number, delimiter, header = max(candidates, key=lambda found: len({*_REQUIRED} & {*found[2]}))
    for column in (*_REQUIRED, *_OPTIONAL):
        if column in _REQUIRED and column not in header:
            raise BotError(f"{path}, line {number}: there is no column `{column}`.", _HINT)
        if header.count(column) > 1:
            raise BotError(f"{path}, line {number}: the column `{column}` is there twice.", _HINT)
    return number, delimiter, header


def _titles(cells: list[str]) -> list[str]:
    return ["_".join(re.findall(r"[a-z0-9]+", cell.lower())) for cell in cells]


def _row(cells: dict[str, str], position: int, delimiter: str) -> Row:
    if not cells["name"]:
        raise ValueError("`name` is empty")
    peak = math.ceil(_number(cells, "peak_mem_bytes", delimiter))
    if peak > LARGEST_REQUEST:
        raise ValueError(
            f"a peak of {size(peak)} is above {size(LARGEST_REQUEST)}, the replay's largest request"
        )
    return Row(
        int(_number(cells, "order", delimiter)) if "order" in cells else position,
        Software(cells["name"], toolchain=cells.get("toolchain", "")),
        cells.get("arch", ""),
        peak,
        _number(cells, "elapsed_s", delimiter),
    )


def _number(cells: dict[str, str], column: str, delimiter: str) -> float:
    text = cells[column]
    # Three decimals after a point are what programs write into comma-separated files.
    if _AMBIGUOUS.fullmatch(text):
        if delimiter != "," or "," in text:
            raise ValueError(
                f"`{column}` is {text!r}, which may have thousands or decimals; "
                "save the numbers without thousands separators, and not with three decimals"
            )
    elif grouped := _GROUPED.fullmatch(text):
        text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    if not _PLAIN.fullmatch(text) or math.isinf(value := float(text.replace(",", "."))):
        raise ValueError(f"`{column}` is {cells[column][:40]!r}, not a number of zero or more")
    return value
