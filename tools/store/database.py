"""The SQLite file: its schema, its transactions, and waking those who wait for a change."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tools.common import sqlite


class Database:
    def __init__(self, path: Path, migrations: sqlite.Migrations) -> None:
        self._translated_errors = partial(sqlite.translated_errors, "store", path)
        self._lock = threading.RLock()
        self._changed = threading.Condition()
        self.changes = 0
        with self._translated_errors():
            self._connection = sqlite.connect(path, "rwc")
            self._connection.row_factory = sqlite3.Row
            sqlite.version_of(self._connection, path, migrations)
            journal = "WAL" if sqlite.is_local(path) else "TRUNCATE"
            self._connection.execute(f"PRAGMA journal_mode = {journal}")
            sqlite.migrate(self._connection, path, migrations)

    def query(self, sql: str, *parameters: Any) -> list[sqlite3.Row]:
        with self._lock, self._translated_errors():
            return self._connection.execute(sql, parameters).fetchall()

    def execute(self, sql: str, *parameters: Any) -> sqlite3.Cursor:
        with self.transaction():
            return self._connection.execute(sql, parameters)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. One that is opened inside another becomes part of it."""
        with self._lock, self._translated_errors():
            if self._connection.in_transaction:
                yield
                return
            changes_before = self._connection.total_changes
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield
            changed = self._connection.total_changes != changes_before
        if changed:
            self.wake()

    def wake(self) -> None:
        with self._changed:
            self.changes += 1
            self._changed.notify_all()

    def wait_for_change(self, seen: int, timeout_s: float) -> None:
        """Only this process's changes end the wait early."""
        with self._changed:
            self._changed.wait_for(lambda: self.changes != seen, timeout_s)
