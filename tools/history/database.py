"""The history's SQLite file. It is apart from the bot's store, so an import holds up no build."""

import os
import sqlite3
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tools.common import sqlite
from tools.common.errors import BotError

IN_MEMORY = ":memory:"

_APPLICATION_ID = int.from_bytes(b"EBhi")
_MIGRATIONS = [
    [
        f"PRAGMA application_id = {_APPLICATION_ID}",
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

translated_errors = partial(sqlite.translated_errors, "history")


def connect(path: Path, create: bool) -> sqlite3.Connection:
    in_memory = str(path) == IN_MEMORY
    if not create and not in_memory and not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise BotError(
            f"There is no history at `{path}`.",
            "Fill one with `eessi-bot history collect` or `eessi-bot history import FILE`.",
        )
    with translated_errors(path), ExitStack() as after_failure:
        connection = sqlite.connect(path, "memory" if in_memory else _mode(path, create))
        after_failure.callback(connection.close)
        application, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        ).fetchone()
        if application != _APPLICATION_ID and (tables or not (create or in_memory)):
            raise BotError(f"`{path}` is not a job history.", "Name another file with `--db`.")
        if not tables and sqlite.is_local(path):
            connection.execute("PRAGMA journal_mode = WAL")
        sqlite.migrate(connection, path, _MIGRATIONS)
        connection.execute("PRAGMA cache_size = -16000")  # KiB
        if connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
            connection.execute("PRAGMA synchronous = NORMAL")
        after_failure.pop_all()
    return connection


def _mode(path: Path, create: bool) -> str:
    if create:
        return "rwc"
    if os.access(path, os.W_OK) and os.access(path.absolute().parent, os.W_OK):
        return "rw"
    # Even a reader of a WAL file makes side files. Another user's would lock the owner out.
    is_idle = sqlite.is_local(path) and not Path(f"{path}-wal").exists()
    return f"ro&immutable={int(is_idle)}"
