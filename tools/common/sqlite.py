"""What all SQLite files share."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tools.common.errors import BotError, TemporaryError
from tools.common.mounts import mount_table

# For each version of a schema, the steps that lead to it. Never edit a released one.
Migrations = Sequence[Sequence[str | Callable[[sqlite3.Connection], None]]]

# WAL needs memory that all users of the file share, which a network file system can't give.
_LOCAL_FILE_SYSTEMS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"}


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """`mode` is SQLite's: `ro`, `rw`, `rwc` or `memory`, perhaps with more parameters after `&`."""
    address = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(address, 30, uri=True, isolation_level=None, check_same_thread=False)


def version_of(connection: sqlite3.Connection, path: Path, migrations: Migrations) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(migrations):
        raise BotError(
            f"`{path}` was written by a newer eessi-bot (format {version}).",
            "Upgrade eessi-bot. The file has not been changed.",
        )
    return version


def migrate(
    connection: sqlite3.Connection,
    path: Path,
    migrations: Migrations,
    last_step: Callable[[], None] = lambda: None,
) -> None:
    """`last_step` sees the newest schema. If it fails, the file stays as it was."""
    if version_of(connection, path, migrations) == len(migrations):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Another process may have got there first.
        for steps in migrations[version_of(connection, path, migrations) :]:
            for step in steps:
                connection.execute(step) if isinstance(step, str) else step(connection)
        last_step()
        connection.execute(f"PRAGMA user_version = {len(migrations)}")


@contextmanager
def translated_errors(what: str, path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        message = f"The {what} `{path}` can't be used: {error}."
        if name.startswith("SQLITE_BUSY"):
            raise TemporaryError(message, "Another program holds it. Try again.") from error
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            hint = "Check the disk's free space. `eessi-bot clean` deletes old job directories."
            raise TemporaryError(message, hint) from error
        if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise BotError(message, "Check its name, or restore it from a backup.") from error
        if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise BotError(message, "Check its directory and permissions.") from error
        raise


def is_local(path: Path) -> bool:
    return file_system_of(path) in _LOCAL_FILE_SYSTEMS


def file_system_of(path: Path) -> str:
    """Its type as Linux names it, or "" if that is unknown."""
    real, kinds = path.resolve(), mount_table()
    return next((kinds[parent] for parent in real.parents if parent in kinds), "")
