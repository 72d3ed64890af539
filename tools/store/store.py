"""Open the store."""

import sqlite3
from pathlib import Path

from tools.common import sqlite
from tools.common.errors import BotError
from tools.store.cursors import Cursors
from tools.store.database import Database
from tools.store.follow_ups import FollowUps
from tools.store.inbox import Inbox
from tools.store.locks import HostLease, RoleLock
from tools.store.measurements import Measurements
from tools.store.metrics import Metrics
from tools.store.outbox import Outbox
from tools.store.pause import Pause
from tools.store.schema import MIGRATIONS, VERSION
from tools.store.stack_requests import StackRequests
from tools.store.tables import Tables


class Store(Tables):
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
        path = directory / "bot.sqlite"
        with sqlite.translated_errors("store", path):
            connection = _connect(path)
            super().__init__(Database(path, connection))
            sqlite.migrate(connection, path, MIGRATIONS, self._fill_listings)
        self.transaction = self.database.transaction
        self.inbox = Inbox(self.database)
        self.measurements = Measurements(self.database)
        self.cursors = Cursors(self.database)
        self.repositories = self.inbox.repositories
        self.outbox = Outbox(self.database)
        self.follow_ups = FollowUps(self.database)
        self.stack_requests = StackRequests(self.database)
        self.pause = Pause(self.database)
        self.metrics = Metrics(self.database)


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite.connect(path, "rwc")

    def is_older() -> bool:
        return 0 < sqlite.version_of(connection, path, MIGRATIONS) < VERSION

    roles = (RoleLock(path.parent, each) for each in ("event-handler", "job-manager"))
    # It is asked again, since the holder may be this release, which has just upgraded it.
    if is_older() and any(each.is_held() for each in roles) and is_older():
        raise BotError(
            f"An earlier release of eessi-bot is using the store in `{path.parent}`.",
            "Stop all of it first. This release then upgrades the store.",
        )
    connection.execute(f"PRAGMA journal_mode = {'WAL' if sqlite.is_local(path) else 'TRUNCATE'}")
    return connection
