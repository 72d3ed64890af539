"""The history's records as people read them. Rich is too slow for a million rows."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from eessi_bot.output import Format, one_line, print_records
from tools import units
from tools.history.job import TIME_FIELDS

_ROWS_THAT_SET_WIDTHS = 5000


def print_history(
    records: Iterable[Mapping[str, Any]], fields: Sequence[str], format: Format
) -> None:
    times = [name for name in fields if name in TIME_FIELDS]
    if format is Format.TABLE:
        _print_table(records, fields)
    elif format is Format.CSV and times:
        dated = ({**job, **{n: job[n] and _clock(job[n]) for n in times}} for job in records)
        print_records(dated, fields, format)
    else:
        print_records(records, fields, format)
    # Now, while Typer still catches a closed pipe.
    sys.stdout.flush()


def _clock(moment: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(moment))


def _style(name: str) -> tuple[str, Callable[[Any], str]]:
    """A field's heading, and how its values are written."""
    if name.endswith("_efficiency"):
        return name.removesuffix("iciency"), lambda share: f"{share * 100:.1f} %"
    if name.endswith("_hours"):
        return name.removesuffix("ours"), lambda hours: f"{hours:,.{0 if hours >= 100 else 2}f}"
    if name.endswith("_bytes"):
        return name.removesuffix("_bytes"), units.size
    if name.endswith("_s"):
        return name.removesuffix("_s"), units.duration
    return name, _clock if name in TIME_FIELDS else one_line


def _print_table(records: Iterable[Mapping[str, Any]], fields: Sequence[str]) -> None:
    headings, writers = zip(*map(_style, fields), strict=True)
    columns = list(zip(fields, writers, strict=True))

    def cells(record: Mapping[str, Any]) -> list[str]:
        return ["-" if (value := record[name]) is None else write(value) for name, write in columns]

    records = iter(records)
    first = list(islice(records, _ROWS_THAT_SET_WIDTHS))
    top = [list(headings), *map(cells, first)]
    widths = [max(map(len, column)) for column in zip(*top, strict=True)]
    sides = ["<" if any(isinstance(each[name], str) for each in first) else ">" for name in fields]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    top.insert(1, ["-" * width for width in widths])
    for row in chain(top, map(cells, records)):
        sys.stdout.write(line.format(*row).rstrip() + "\n")
