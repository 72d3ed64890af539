"""Software against targets, from each target's last comparison with one branch."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tools.model import GAPS, LogEntry, StackRow, StackState, StackView
from tools.store import stack_queries
from tools.store.overview import Overview


@dataclass(frozen=True)
class Column:
    name: str
    view: StackView
    counts: dict[StackState, int]
    # The newest change to its stack since the comparison, and the newest that its rows lack.
    changed: LogEntry | None
    unseen: LogEntry | None

    @property
    def gaps(self) -> int:
        return sum(self.counts.get(state, 0) for state in GAPS)


@dataclass(frozen=True)
class Line:
    easyconfig: str
    # For each column. It is empty where the comparison has not named this easyconfig.
    cells: list[list[StackRow]]
    modules: list[str]
    # Each with the names of the columns that have it.
    notes: dict[str, list[str]]

    @property
    def installed(self) -> int:
        return sum(row.state == "installed" for cell in self.cells for row in cell)


def column_of(store: Overview, view: StackView, name: str) -> Column:
    changed = unseen = stack_queries.newest_change(store, view)
    # A sync's installations and all rollbacks are written into the rows.
    if changed and changed.action != "pack":
        unseen = stack_queries.newest_by_label(store, view)
    return Column(name, view, stack_queries.counts(store.database, view), changed, unseen)


def matching(
    store: Overview, columns: Sequence[Column], text: str, states: Collection[StackState]
) -> list[str]:
    """The easyconfigs that are in one of these states somewhere. Those with a gap come first."""
    found: set[str] = set()
    with_gap: set[str] = set()
    for column in columns:
        for state, names in stack_queries.easyconfigs(store, column.view, text).items():
            found.update(names if state in states else ())
            with_gap.update(names if state in GAPS else ())
    return sorted(found, key=lambda name: (name not in with_gap, name.casefold(), name))


def lines_of(store: Overview, columns: Sequence[Column], easyconfigs: Sequence[str]) -> list[Line]:
    by_column = [stack_queries.rows_named(store, each.view, easyconfigs) for each in columns]
    lines = []
    for name in easyconfigs:
        cells = [rows.get(name, []) for rows in by_column]
        modules = dict.fromkeys(row.module for cell in cells for row in cell if row.module)
        notes = defaultdict(list)
        for column, cell in zip(columns, cells, strict=True):
            for note in filter(None, (row.note for row in cell)):
                notes[note].append(column.name)
        lines.append(Line(name, cells, list(modules), dict(notes)))
    return lines
