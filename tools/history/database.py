"""The history's SQLite file. It is apart from the bot's store, so an import holds up no build."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.common.errors import BotError, TemporaryError
from tools.common.sqlite import LOCAL_FILE_SYSTEMS, file_system_of

IN_MEMORY = ":memory:"

_APPLICATION_ID = int.from_bytes(b"EBhi")
# Never edit a released version: append one.
_MIGRATIONS = [
    [
        # `attempt` tells apart the records of one parent. `at` is the earliest time known.
        """CREATE TABLE jobs (
            id INTEGER PRIMARY KEY, attempt TEXT NOT NULL, at INTEGER,
            job_id TEXT NOT NULL, job_id_raw TEXT, cluster TEXT, name TEXT, user TEXT,
            account TEXT, "partition" TEXT, qos TEXT, state TEXT, cancelled_by INTEGER,
            exit_status INTEGER, exit_signal INTEGER, submit INTEGER, start INTEGER, "end" INTEGER,
            elapsed_s INTEGER, time_limit_s INTEGER, cpus INTEGER, nodes INTEGER, node_list TEXT,
            gpus INTEGER, gpu_type TEXT, memory_bytes INTEGER, cpu_used_s REAL,
            max_rss_bytes INTEGER, peak_memory_bytes INTEGER, gpu_used_s REAL,
            gpu_memory_bytes INTEGER, step_out_of_memory INTEGER, work_dir TEXT,
            cpu_efficiency REAL, mem_efficiency REAL, gpu_efficiency REAL, time_efficiency REAL,
            wait_s INTEGER, kind TEXT NOT NULL, parent_id TEXT NOT NULL, array_task INTEGER,
            het_offset INTEGER, job_count INTEGER, extra TEXT,
            repository TEXT COLLATE NOCASE, pr INTEGER, node_type TEXT, easyconfigs TEXT,
            directory TEXT
        )""",
        "CREATE UNIQUE INDEX jobs_by_attempt ON jobs (parent_id, attempt)",
        "CREATE INDEX jobs_by_raw_id ON jobs (job_id_raw) WHERE job_id_raw != job_id",
        "CREATE INDEX jobs_by_time ON jobs (at)",
        "CREATE INDEX jobs_by_user ON jobs (user, at)",
        "CREATE INDEX builds_by_time ON jobs (at) WHERE repository IS NOT NULL",
        "CREATE INDEX waiting_ranges ON jobs (parent_id) WHERE attempt GLOB 'waiting *'",
        "CREATE TABLE collected (source TEXT PRIMARY KEY, since INTEGER, until INTEGER)",
    ]
]


def connect(path: Path, create: bool) -> sqlite3.Connection:
    in_memory = str(path) == IN_MEMORY
    if not create and not in_memory and not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise BotError(
            f"There is no history at `{path}`.",
            "Fill one with `eessi-bot history collect` or `eessi-bot history import FILE`.",
        )
    with translated_errors(path):
        connection = sqlite3.connect(
            IN_MEMORY if in_memory else _uri(path, create),
            uri=True,
            timeout=30,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            if _version(connection, path, create or in_memory) < len(_MIGRATIONS):
                _migrate(connection, path)
            connection.execute("PRAGMA cache_size = -16000")  # KiB
            if connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
                connection.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            connection.close()
            raise
    return connection


def _uri(path: Path, create: bool) -> str:
    uri = path.absolute().as_uri()
    if create:
        return f"{uri}?mode=rwc"
    if os.access(path, os.W_OK) and os.access(path.absolute().parent, os.W_OK):
        return f"{uri}?mode=rw"
    # Even a reader of a WAL file makes side files. Another user's would lock the owner out.
    is_idle = file_system_of(path) in LOCAL_FILE_SYSTEMS and not Path(f"{path}-wal").exists()
    return f"{uri}?mode=ro&immutable={int(is_idle)}"


def _version(connection: sqlite3.Connection, path: Path, may_be_empty: bool) -> int:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != _APPLICATION_ID and (tables or not may_be_empty):
        raise BotError(f"`{path}` is not a job history.", "Name another file with `--db`.")
    if version > len(_MIGRATIONS):
        raise BotError(
            f"`{path}` was written by a newer eessi-bot (format {version}).",
            "Upgrade eessi-bot. The file has not been changed.",
        )
    return int(version)


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    if file_system_of(path) in LOCAL_FILE_SYSTEMS:
        connection.execute("PRAGMA journal_mode = WAL")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for statements in _MIGRATIONS[_version(connection, path, True) :]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")


@contextmanager
def translated_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        message = f"The history `{path}` can't be used: {error}."
        if name.startswith("SQLITE_BUSY"):
            raise TemporaryError(message, "Another program holds it. Try again.") from error
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise TemporaryError(message, "Check the disk's free space.") from error
        if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise BotError(message, "Check its name, or restore it from a backup.") from error
        if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise BotError(message, "Check its directory and permissions.") from error
        raise
