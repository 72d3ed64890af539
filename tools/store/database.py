"""The SQLite file: its schema, its transactions, and waking those who wait for a change."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tools.common.errors import BotError, TemporaryError
from tools.common.sqlite import LOCAL_FILE_SYSTEMS, file_system_of


class Database:
    def __init__(self, path: Path, migrations: Sequence[Sequence[str]]) -> None:
        """`migrations[n]` holds the statements that lead from schema version n to n + 1."""
        self._path = path
        self._lock = threading.RLock()
        self._changed = threading.Condition()
        self.changes = 0
        with self._translated_errors():
            self._connection = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            journal = "WAL" if file_system_of(path) in LOCAL_FILE_SYSTEMS else "TRUNCATE"
            self._connection.execute(f"PRAGMA journal_mode = {journal}")
        self._migrate(migrations)

    def _migrate(self, migrations: Sequence[Sequence[str]]) -> None:
        with self.transaction():
            version = self.query("PRAGMA user_version")[0][0]
            if version > len(migrations):
                raise BotError(
                    f"`{self._path}` was written by a newer eessi-bot (format {version}).",
                    "Upgrade eessi-bot. The file has not been changed.",
                )
            for number, statements in enumerate(migrations[version:], start=version + 1):
                for statement in statements:
                    self.execute(statement)
                self.execute(f"PRAGMA user_version = {number}")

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

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            message = f"The store `{self._path}` can't be used: {error}."
            if name.startswith(("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR")):
                raise TemporaryError(message, "Check the disk's free space.") from error
            if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
                raise BotError(message, "Restore it from a backup, or move it away.") from error
            if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
                raise BotError(message, "Check its directory and permissions.") from error
            raise
