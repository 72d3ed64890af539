"""The values of a run's parameters: from a list, a range, a glob, a file or a table."""

import csv
import glob
import io
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tools.common.errors import BotError
from tools.common.text import decode
from tools.common.units import MIB, size

MAX_TASKS = 100_000
SPLIT_HINT = "Split the work into several runs, or let each task do more."
_MAX_FILE_BYTES = 64 * MIB
_DELIMITERS = ",;\t|"
_NAME = re.compile(r"[\w.-]+")
_RANGE = re.compile(r"(-?[0-9]{1,15})\.\.(-?[0-9]{1,15})(?:\.\.([1-9][0-9]{0,14}))?")
_EXAMPLES = {
    "parameter": "sub=1,2,3",
    "range": "n=1..100",
    "glob": "f='*.nii'",
    "file": "s=ids.txt",
}


@dataclass(frozen=True)
class Batch:
    """The `--batch-…` options, as they were written."""

    parameter: Sequence[str] = ()
    range: Sequence[str] = ()
    glob: Sequence[str] = ()
    file: Sequence[str] = ()
    table: Sequence[str] = ()

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass(frozen=True)
class Axis:
    """Parameters whose values belong together: a task takes one row of each axis."""

    names: Sequence[str]
    rows: Sequence[Sequence[str]]


def axes_of(batch: Batch, used: Collection[str]) -> list[Axis]:
    """`used` has the names that the command has placeholders for."""
    readers = {"parameter": _listed, "range": _counted, "glob": _matched, "file": _lines}
    axes = []
    for kind, read in readers.items():
        for written in getattr(batch, kind):
            name, equals, text = written.partition("=")
            if not equals or not _NAME.fullmatch(name):
                raise BotError(
                    f"`--batch-{kind} {written[:80]}` is not a name with values.",
                    f"Write `--batch-{kind} {_EXAMPLES[kind]}`.",
                )
            axes.append(Axis([name], [(value,) for value in read(name, text)]))
    axes += [_table(path, used) for path in batch.table]
    names = [name for axis in axes for name in axis.names]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise BotError(f"The parameter `{twice}` is given twice.", "List its values together.")
    return axes


def _listed(name: str, text: str) -> list[str]:
    if "" in (values := text.split(",")):
        raise BotError(
            f"The parameter `{name}` has an empty value.",
            "Look for a stray comma, or a variable that is not set.",
        )
    return values


def _counted(name: str, text: str) -> list[str]:
    """As bash expands `{001..100..5}`."""
    found = _RANGE.fullmatch(text.strip())
    if not found:
        raise BotError(
            f"`{text[:80]}` is not a range.",
            f"Write `{name}=1..100`, `{name}=001..100` for leading zeros, or `{name}=0..100..5`.",
        )
    first, last = int(found[1]), int(found[2])
    sign = 1 if first <= last else -1
    numbers = range(first, last + sign, sign * int(found[3] or 1))
    if len(numbers) > MAX_TASKS:
        raise BotError(
            f"`{text}` has {len(numbers):,} values; a run takes {MAX_TASKS:,}.", SPLIT_HINT
        )
    is_padded = any(re.match("-?0[0-9]", end) for end in found.group(1, 2))
    width = max(len(found[1]), len(found[2])) if is_padded else 0
    return [str(number).zfill(width) for number in numbers]


def _matched(name: str, pattern: str) -> list[str]:
    paths = sorted(glob.glob(os.path.expanduser(pattern), recursive=True))  # noqa: PTH111, PTH207
    if not paths:
        raise BotError(
            f"No file matches `{pattern}`, for `{name}`.", f"It looked in `{Path.cwd()}`."
        )
    # A program would take such a name for an option.
    return [f"./{path}" if path.startswith("-") else path for path in paths]


def _lines(name: str, path: str) -> list[str]:
    stripped = (line.strip() for line in re.split("[\r\n]", _text(path)))
    if values := [line for line in stripped if line and not line.startswith("#")]:
        return values
    raise BotError(f"`{path}` has no value for `{name}`.", "Write one on each line.")


def _table(path: str, used: Collection[str]) -> Axis:
    text, spelled = _text(path), {name.casefold(): name for name in used}
    headers = []
    for order, delimiter in enumerate(_DELIMITERS):
        widest = 0
        for at, (_, row) in enumerate(islice(_rows(text, delimiter, path), 20)):
            # A title or Excel's `sep=;` may stand above the header, which has the names in use.
            width = sum(map(bool, row))
            if widest < max(2, width):
                headers.append(
                    (sum(cell.casefold() in spelled for cell in row), -at, width, -order)
                )
            widest = max(widest, width)
    if not headers:
        raise BotError(
            f"`{path}` is empty.", "Write the names first, and then a row for each task."
        )
    _, at, _, order = max(headers)
    (_, header), *rows = list(_rows(text, _DELIMITERS[-order], path, strict=True))[-at:]
    # Files that were joined repeat it.
    rows = [(line, row) for line, row in rows if row != header]
    names = [cell if cell in used else spelled.get(cell.casefold(), cell) for cell in header]
    if not rows:
        raise BotError(f"`{path}` has only one row.", "The first row names the parameters.")
    for line, row in rows:
        if any(row[len(names) :]):
            raise BotError(
                f"Line {line} of `{path}` has {len(row)} values, for {len(names)} names.",
                "Put a value that holds the delimiter in double quotes.",
            )
        row += [""] * (len(names) - len(row))
        if empty := [
            name for name, cell in zip(names, row, strict=False) if name in used and not cell
        ]:
            raise BotError(f"Line {line} of `{path}` has no value for `{empty[0]}`.", "Fill it in.")
    kept = [at for at, name in enumerate(names) if name]
    return Axis([names[at] for at in kept], [[row[at] for at in kept] for _, row in rows])


def _rows(
    text: str, delimiter: str, path: str, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, with their line numbers."""
    lines, ended_at = io.StringIO(text, newline=""), 0
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            ended_at = reader.line_num
            if any(cells := [cell.strip() for cell in row]):
                yield ended_at, cells
    except csv.Error as error:
        message = f"Line {ended_at + 1} of `{path}` can't be read: {error}."
        raise BotError(message, "Check its double quotes.") from error


def _text(path: str) -> str:
    try:
        with sys.stdin.buffer if path == "-" else Path(path).expanduser().open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BotError(f"`{path}` can't be read: {error.strerror}.") from error
    if len(content) > _MAX_FILE_BYTES:
        raise BotError(f"`{path}` is larger than {size(_MAX_FILE_BYTES)}.", SPLIT_HINT)
    if "\0" in (text := decode(content)):
        raise BotError(f"`{path}` is not plain text.", "In a spreadsheet, save it as CSV.")
    return text
