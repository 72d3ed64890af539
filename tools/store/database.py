"""The SQLite file: its transactions, and waking those who wait for a change."""

import sqlite3
import threading
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tools.common import sqlite


class Database:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._translated_errors = partial(sqlite.translated_errors, "store", path)
        self._lock = threading.RLock()
        self._changed = threading.Condition()
        self.changes = 0
        self._connection = connection
        connection.row_factory = sqlite3.Row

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


def marks(values: Sized) -> str:
    """For `IN (...)`."""
    return ", ".join("?" * len(values))
