"""The log of what the bot has put into each live stack. Nothing is ever deleted from it.

A module's current entries are the installation that the stack has now, and the rollbacks since the
newest installation.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from tools.model import LogEntry, PullRef, PullRequest
from tools.store.database import Database
from tools.store.origins import columns_of

_ENTRY = TypeAdapter(LogEntry)
_IS_INSTALLATION = "json_extract(data, '$.action') != 'rollback'"
_AT_ONCE = 1000


class StackLog:
    """A stack is named by its install path, with links resolved."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, entries: Sequence[LogEntry]) -> None:
        with self._database.transaction():
            for each in entries:
                where, place = (
                    "stack = ? AND module = ? AND is_current",
                    (str(each.stack), each.module),
                )
                query = f"SELECT max(id) FROM stack_log WHERE {where} AND {_IS_INSTALLATION}"
                each.earlier_id = self._database.query(query, *place)[0][0] or 0
                self._database.execute(f"UPDATE stack_log SET is_current = 0 WHERE {where}", *place)
                self._insert(each)

    def add_rollback(self, rollback: LogEntry, undone: LogEntry) -> None:
        with self._database.transaction():
            self._database.execute(
                "UPDATE stack_log SET is_current = (id = ?1) WHERE id IN (?1, ?2)",
                *(undone.earlier_id if undone.replaces else 0, undone.id),
            )
            self._insert(rollback)

    def if_current(self, entry_id: int) -> LogEntry | None:
        return next(iter(self._select("id = ? AND is_current", entry_id)), None)

    def installation_of(self, stack: Path, module: str) -> LogEntry | None:
        """The one that the stack has now."""
        condition = f"stack = ? AND module = ? AND is_current AND {_IS_INSTALLATION}"
        return next(iter(self._select(condition, str(stack), module)), None)

    def current(self, stack: Path) -> list[LogEntry]:
        return self._select("stack = ? AND is_current", str(stack))

    def installed_by(self, pr: PullRef) -> list[LogEntry]:
        """What the stacks still have of it."""
        condition = f"repo = ? AND pr = ? AND is_current AND {_IS_INSTALLATION}"
        return self._select(condition, pr.repo, pr.number)

    def newest_first(self, word: str = "") -> Iterator[LogEntry]:
        """Of the modules that have this in their name, whatever its letter case."""
        top = self._database.query("SELECT max(id) FROM stack_log")[0][0] or 0
        for start in range(top, 0, -_AT_ONCE):
            condition = "id <= ?1 AND id > ?1 - ?2 AND instr(lower(module), lower(?3))"
            yield from reversed(self._select(condition, start, _AT_ONCE, word))

    def wanted_somewhere(self, repo: str, repo_id: str) -> dict[str, bool]:
        """For a repository without easystacks: the easyconfigs that the bot has installed on any
        target, or that were merged. Each is True if it is wanted also without a file of its own."""
        query = "SELECT value FROM closed_pulls, json_each(easyconfigs) WHERE repo = ?"
        found = dict.fromkeys((name for (name,) in self._database.query(query, repo)), False)
        for name, is_upstream in self._database.query(
            "SELECT json_extract(data, '$.easyconfig'), NOT json_extract(data, '$.is_dependency')"
            "  AND json_extract(data, '$.inputs.own') NOT LIKE '%\"easyconfig\"%'"
            "  AND (pr IS NULL OR pr IN"
            "   (SELECT pr FROM closed_pulls WHERE repo = ?1 AND is_merged))"
            f" FROM stack_log WHERE repo = ?1 AND is_current AND {_IS_INSTALLATION}"
            " AND json_extract(data, '$.target.repo_id') = ?2",
            *(repo, repo_id),
        ):
            found[name] = found.get(name, False) or bool(is_upstream)
        return found

    def open_pulls(self, stack: Path) -> set[PullRef]:
        """Those that have something installed there, and that are not known to be closed. Earlier
        releases did not note that, so theirs count as closed."""
        rows = self._database.query(
            "SELECT DISTINCT repo, pr FROM stack_log WHERE stack = ? AND is_current AND pr"
            " AND json_extract(data, '$.inputs') IS NOT NULL"
            " EXCEPT SELECT repo, pr FROM closed_pulls",
            str(stack),
        )
        return {PullRef(*row) for row in rows}

    def note_pull(
        self, pull: PullRequest, event_id: int = 0, easyconfigs: Collection[str] = ()
    ) -> None:
        """`event_id` is that of a close that has been dealt with. `easyconfigs` are those that it
        has merged into a repository without easystacks."""
        key = pull.ref.repo, pull.ref.number
        with self._database.transaction():
            if pull.is_open or event_id:
                self._database.execute("DELETE FROM closed_pulls WHERE repo = ? AND pr = ?", *key)
            if not pull.is_open:
                self._database.execute(
                    "INSERT OR IGNORE INTO closed_pulls VALUES (?, ?, ?, ?, ?)",
                    *(*key, pull.merged_by is not None, event_id, json.dumps(sorted(easyconfigs))),
                )

    def has_seen_close(self, pr: PullRef, event_id: int) -> bool:
        """Also by another event: a merge is final, and a poll may find it after its webhook."""
        query = (
            "SELECT 1 FROM closed_pulls WHERE repo = ? AND pr = ?"
            " AND (event = ? OR (event AND is_merged))"
        )
        return bool(self._database.query(query, pr.repo, pr.number, event_id))

    def _insert(self, entry: LogEntry) -> None:
        added = self._database.execute(
            "INSERT INTO stack_log (stack, module, repo, pr, data) VALUES (?, ?, ?, ?, ?)",
            *(str(entry.stack), entry.module, *columns_of(entry.origin)[:2]),
            _ENTRY.dump_json(entry, exclude={"id"}).decode(),
        )
        entry.id = added.lastrowid or 0

    def _select(self, condition: str, *parameters: object) -> list[LogEntry]:
        """The oldest first."""
        found = []
        query = f"SELECT id, data FROM stack_log WHERE {condition} ORDER BY id"
        for row in self._database.query(query, *parameters):
            found.append(_ENTRY.validate_json(row["data"]))
            found[-1].id = row["id"]
        return found
