"""Open the store."""

from pathlib import Path

from tools.common.errors import BotError
from tools.store.builds import Builds
from tools.store.cursors import Cursors
from tools.store.database import Database
from tools.store.inbox import Inbox
from tools.store.locks import HostLease
from tools.store.measurements import Measurements
from tools.store.metrics import Metrics
from tools.store.outbox import Outbox
from tools.store.pause import Pause

_MIGRATIONS = [
    [
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL UNIQUE,
            delivery TEXT NOT NULL,
            repo TEXT NOT NULL,
            pr INTEGER NOT NULL,
            kind TEXT NOT NULL,
            data TEXT NOT NULL,
            received_at REAL NOT NULL,
            state TEXT NOT NULL DEFAULT 'waiting',
            failed_tries INTEGER NOT NULL DEFAULT 0,
            not_before REAL NOT NULL DEFAULT 0,
            retries INTEGER NOT NULL DEFAULT 0,
            error TEXT NOT NULL DEFAULT ''
        )""",
        "CREATE INDEX events_waiting ON events (repo, pr, id) WHERE state = 'waiting'",
        "CREATE INDEX events_failed ON events (id) WHERE state = 'failed'",
        "CREATE INDEX events_by_pr ON events (repo, pr, kind)",
        "CREATE INDEX events_in_trouble ON events (id) WHERE state != 'done' AND error != ''",
        """CREATE TABLE commands (
            event INTEGER NOT NULL REFERENCES events,
            line INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            PRIMARY KEY (event, line)
        )""",
        """CREATE TABLE builds (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            repo TEXT NOT NULL,
            pr INTEGER NOT NULL,
            state TEXT NOT NULL,
            not_before REAL NOT NULL,
            in_history INTEGER NOT NULL DEFAULT 0,
            data TEXT NOT NULL
        )""",
        "CREATE INDEX builds_by_state ON builds (state, in_history)",
        "CREATE INDEX builds_by_pr ON builds (repo, pr)",
        """CREATE TABLE summaries (
            build INTEGER PRIMARY KEY REFERENCES builds,
            repo TEXT NOT NULL,
            pr INTEGER NOT NULL,
            node_type TEXT NOT NULL,
            standing TEXT NOT NULL,
            words TEXT NOT NULL,
            ended_at REAL,
            core_s REAL, lost_core_s REAL, measured_core_s REAL, used_core_s REAL,
            measured_byte_s REAL, peak_byte_s REAL,
            sized INTEGER, saved_byte_s REAL, forgone_byte_s REAL,
            undersized INTEGER, undersized_byte_s REAL, undersized_core_s REAL
        )""",
        "CREATE INDEX summaries_by_standing ON summaries (standing)",
        "CREATE INDEX summaries_by_node_type ON summaries (node_type)",
        "CREATE INDEX summaries_by_end ON summaries (ended_at)",
        """CREATE TABLE posts (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL UNIQUE,
            data TEXT NOT NULL,
            urgency INTEGER NOT NULL,
            wanted INTEGER NOT NULL DEFAULT 1,
            published INTEGER NOT NULL DEFAULT 0,
            attempted REAL NOT NULL DEFAULT 0,
            failed_tries INTEGER NOT NULL DEFAULT 0,
            not_before REAL NOT NULL DEFAULT 0
        )""",
        "CREATE INDEX posts_waiting ON posts (urgency DESC, id) WHERE wanted > published",
        "CREATE TABLE cursors (name TEXT PRIMARY KEY, at REAL NOT NULL)",
        "CREATE TABLE pause (since REAL NOT NULL, reason TEXT NOT NULL)",
        """CREATE TABLE meters (
            name TEXT NOT NULL,
            labels TEXT NOT NULL,
            value REAL NOT NULL,
            PRIMARY KEY (name, labels)
        )""",
        """CREATE TABLE measurements (
            id INTEGER PRIMARY KEY,
            build INTEGER NOT NULL REFERENCES builds,
            data TEXT NOT NULL
        )""",
    ],
    [
        """CREATE TABLE repositories (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL COLLATE NOCASE,
            name TEXT NOT NULL
        )""",
        "CREATE INDEX repositories_by_key ON repositories (key)",
    ],
]
VERSION = len(_MIGRATIONS)


class Store:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        try:
            directory.parent.mkdir(parents=True, exist_ok=True)
            directory.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise BotError(
                f"The store's directory `{directory}` can't be made: {error.strerror}.",
                "Check `jobs_base_dir` and `state_dir` in app.cfg.",
            ) from error
        self.lease = HostLease(directory)
        self.lease.check()
        self.database = Database(directory / "bot.sqlite", _MIGRATIONS)
        self.transaction = self.database.transaction
        self.inbox = Inbox(self.database)
        self.builds = Builds(self.database)
        self.measurements = Measurements(self.database)
        self.cursors = Cursors(self.database)
        self.repositories = self.inbox.repositories
        self.outbox = Outbox(self.database)
        self.pause = Pause(self.database)
        self.metrics = Metrics(self.database)
