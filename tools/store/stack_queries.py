"""The stacks' comparisons and their log, for the dashboard and the metrics.

Each statement keeps to one target, so that none is long.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from tools.model import LogEntry, StackRow, StackState, StackView, Target
from tools.store.database import Database, marks
from tools.store.overview import LARGEST_ID, Overview

_ENTRY = TypeAdapter(LogEntry)
_LISTED = "FROM stack_rows WHERE view = ? AND is_listed"
_MAX_WORDS = 20


def views_of(views: Sequence[StackView], targets: Sequence[Target]) -> list[StackView]:
    """In the order of the targets. The store also keeps those of targets that are gone."""
    return [view for target in targets for view in views if view.target == target]


def counts(database: Database, view: StackView) -> dict[StackState, int]:
    rows = database.query(f"SELECT state, count(*) {_LISTED} GROUP BY state", view.id)
    return {row[0]: row[1] for row in rows}


def easyconfigs(store: Overview, view: StackView, text: str = "") -> dict[StackState, list[str]]:
    """Of the listed rows that have each word of the text."""
    has_words, words = _has_words("easyconfig || ' ' || module || ' ' || note", text)
    # One long value is read much faster than thousands of rows.
    query = f"SELECT state, json_group_array(easyconfig) {_LISTED} AND {has_words} GROUP BY state"
    return {state: json.loads(names) for state, names in store.query(query, view.id, *words)}


def rows_named(store: Overview, view: StackView, names: Sequence[str]) -> dict[str, list[StackRow]]:
    """An easyconfig has two if its module has got another name, and the old one is extra."""
    found = defaultdict(list)
    for row in store.query(
        "SELECT easyconfig, module, state, note FROM stack_rows"
        f" WHERE view = ? AND easyconfig IN ({marks(names)}) ORDER BY rowid",
        *(view.id, *names),
    ):
        found[row["easyconfig"]].append(StackRow(*row))
    return found


def log(
    store: Overview, limit: int, before: int | None = None, *, module: str = "", text: str = ""
) -> list[LogEntry]:
    """The newest first: of exactly this module, or of those that have each word of the text."""
    condition, values = ("module = ?", [module]) if module else _has_words("module", text)
    query = f"SELECT id FROM stack_log WHERE stack = ? AND +id < ? AND {condition}"
    ids = [
        row["id"]
        for stack in store.distinct("stack_log", "stack")
        for row in store.query(
            f"{query} ORDER BY +id DESC LIMIT ?",
            *(stack, LARGEST_ID if before is None else before, *values, limit),
        )
    ]
    return [_entry(store, each) for each in sorted(ids, reverse=True)[:limit]]


def current_ids(store: Overview, entries: Sequence[LogEntry]) -> Collection[int]:
    ids = [each.id for each in entries]
    query = f"SELECT id FROM stack_log WHERE id IN ({marks(ids)}) AND is_current"
    return {row["id"] for row in store.query(query, *ids)}


def newest_change(store: Overview, view: StackView) -> LogEntry | None:
    """Since the comparison."""
    newest = store.query("SELECT max(+id) FROM stack_log WHERE stack = ?", str(view.stack))[0][0]
    entry = _entry(store, newest) if newest else None
    return entry if entry and entry.at > view.at else None


def newest_by_label(store: Overview, view: StackView) -> LogEntry | None:
    """Since the comparison."""
    for entry in _of_pulls(store, view.stack):
        if entry.at <= view.at:
            break
        if entry.action != "rollback":
            return entry
    return None


def _of_pulls(store: Overview, stack: Path) -> Iterator[LogEntry]:
    query = "SELECT id FROM stack_log WHERE stack = ? AND pr IS NOT NULL ORDER BY +id DESC"
    return (_entry(store, row["id"]) for row in store.query(query, str(stack)))


def _entry(store: Overview, entry_id: int) -> LogEntry:
    entry = _ENTRY.validate_json(
        store.query("SELECT data FROM stack_log WHERE id = ?", entry_id)[0][0]
    )
    entry.id = entry_id
    return entry


def _has_words(column: str, text: str) -> tuple[str, list[str]]:
    words = text.split()[:_MAX_WORDS]
    return " AND ".join([f"instr(lower({column}), lower(?))"] * len(words)) or "1", words
