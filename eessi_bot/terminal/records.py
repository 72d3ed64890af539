"""Records on standard output, for people, programs or spreadsheets."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Annotated

import typer

from eessi_bot.terminal.lines import console

_FORMULA_STARTS = ("=", "+", "-", "@")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]


def print_records(
    records: Iterable[Mapping[str, object]], columns: Sequence[str], format: Format
) -> None:
    """Print these columns of each record. An unknown value is `null` in JSON, else empty."""
    rows = ([_known(record.get(column)) for column in columns] for record in records)
    printers = {Format.TABLE: _print_table, Format.JSON: _print_json, Format.CSV: _print_csv}
    printers[format](rows, columns)


def _known(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print_json(rows: Iterable[list[object]], columns: Sequence[str]) -> None:
    lead = "["
    for row in rows:
        record = dict(zip(columns, row, strict=True))
        sys.stdout.write(f"{lead}\n  {json.dumps(record, default=str)}")
        lead = ","
    print("[]" if lead == "[" else "\n]")


def _print_csv(rows: Iterable[list[object]], columns: Sequence[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_csv_cell(value) for value in row] for row in rows)


def _csv_cell(value: object) -> object:
    if isinstance(value, int | float):
        return value
    text = one_line(value)
    # A spreadsheet would run such text as a formula.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _print_table(rows: Iterable[list[object]], columns: Sequence[str]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*map(one_line, row))
        for shown, value in zip(table.columns, row, strict=True):
            if isinstance(value, int | float):
                shown.justify = "right"
    console().print(table)


def one_line(value: object) -> str:
    """One line, with nothing that a terminal would act on."""
    text = "" if value is None else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
