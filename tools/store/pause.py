"""Whether an admin has paused submissions."""

import time
from dataclasses import dataclass

from tools.store.database import Database


@dataclass(frozen=True)
class Paused:
    since: float
    # Plain text, which pull requests get to read.
    reason: str

    def __str__(self) -> str:
        since = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(self.since))
        reason = f": {self.reason.rstrip('.')}" if self.reason else ""
        return f"Submissions have been paused since {since}{reason}."


class Pause:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self) -> Paused | None:
        rows = self._database.query("SELECT since, reason FROM pause")
        return Paused(*rows[0]) if rows else None

    def begin(self, reason: str) -> Paused:
        """During a pause, it only replaces the reason, if there is a new one."""
        with self._database.transaction():
            earlier = self.get() or Paused(time.time(), "")
            paused = Paused(earlier.since, reason or earlier.reason)
            self.end()
            self._database.execute("INSERT INTO pause VALUES (?, ?)", paused.since, paused.reason)
        return paused

    def end(self) -> bool:
        """False if there was no pause."""
        return self._database.execute("DELETE FROM pause").rowcount > 0
