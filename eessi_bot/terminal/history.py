"""The history's records as people read them. Rich is too slow for a million rows."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

from eessi_bot.terminal.records import Format, one_line, print_records
from tools.common import units
from tools.history.job import TIME_FIELDS

_CHUNK = 2000
_MOST_REMEMBERED = 10_000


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
    """The first chunk of rows sets the widths."""
    headings, writers = zip(*map(_style, fields), strict=True)
    records = iter(records)
    chunk = list(islice(records, _CHUNK))
    columns = []
    for name, heading, write in zip(fields, headings, writers, strict=True):
        values = {each[name] for each in chunk} - {None}
        width = max(len(text) for text in (heading, *map(write, values)))
        is_text = any(isinstance(value, str) for value in values)
        columns.append(_Column(write, f"{'<' if is_text else '>'}{width}"))
    top = [format(text, each.layout) for text, each in zip(headings, columns, strict=True)]
    print("  ".join(top).rstrip(), "  ".join("-" * len(text) for text in top), sep="\n")
    while chunk:
        cells = [
            map(column.__getitem__, map(itemgetter(name), chunk))
            for name, column in zip(fields, columns, strict=True)
        ]
        print("\n".join(map(str.rstrip, map("  ".join, zip(*cells, strict=True)))))
        chunk = list(islice(records, _CHUNK))


class _Column(dict[Any, str]):
    """The cell for each value. Most values repeat, and writing them is most of a table's cost."""

    def __init__(self, write: Callable[[Any], str], layout: str) -> None:
        self.write, self.layout = write, layout

    def __missing__(self, value: Any) -> str:
        cell = format("-" if value is None else self.write(value), self.layout)
        if len(self) < _MOST_REMEMBERED:
            self[value] = cell
        return cell
