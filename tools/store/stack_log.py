"""The log of what the bot has put into each live stack. Nothing is ever deleted from it."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from tools.model import LogEntry, PullRef
from tools.store.database import Database
from tools.store.origins import columns_of

_ENTRY = TypeAdapter(LogEntry)


class StackLog:
    """A stack is named by its install path, with links resolved."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, entries: Sequence[LogEntry]) -> None:
        """Each becomes its module's current one."""
        with self._database.transaction():
            for each in entries:
                place = str(each.stack), each.module
                self._database.execute(
                    "UPDATE stack_log SET is_current = 0 WHERE stack = ? AND module = ?", *place
                )
                added = self._database.execute(
                    "INSERT INTO stack_log (stack, module, repo, pr, data) VALUES (?, ?, ?, ?, ?)",
                    *(*place, *columns_of(each.origin)[:2]),
                    _ENTRY.dump_json(each, exclude={"id"}).decode(),
                )
                each.id = added.lastrowid or 0

    def current(self, stack: Path) -> list[LogEntry]:
        return self._select("stack = ? AND is_current", str(stack))

    def open_pulls(self, stack: Path) -> set[PullRef]:
        """Those that have something installed there, and that are not known to be closed."""
        rows = self._database.query(
            "SELECT DISTINCT repo, pr FROM stack_log WHERE stack = ? AND is_current AND pr"
            " AND (repo, pr) NOT IN (SELECT repo, pr FROM closed_pulls)",
            str(stack),
        )
        return {PullRef(*row) for row in rows}

    def note_pull(self, pr: PullRef, *, is_open: bool) -> None:
        self._database.execute(
            "DELETE FROM closed_pulls WHERE repo = ? AND pr = ?"
            if is_open
            else "INSERT OR IGNORE INTO closed_pulls VALUES (?, ?)",
            *(pr.repo, pr.number),
        )

    def _select(self, condition: str, *parameters: object) -> list[LogEntry]:
        """The oldest first."""
        found = []
        query = f"SELECT id, data FROM stack_log WHERE {condition} ORDER BY id"
        for row in self._database.query(query, *parameters):
            found.append(_ENTRY.validate_json(row["data"]))
            found[-1].id = row["id"]
        return found
