"""The figures that monitoring reads. None needs more than an index."""

from tools.common import meters
from tools.model import JobState
from tools.store.database import Database


class Metrics:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save_meters(self) -> None:
        with meters.taken() as (added, latest):
            stored = self.meters() if latest else {}
            # An idle bot sets the same values at each poll, and should write nothing.
            changed = {key: value for key, value in latest.items() if stored.get(key) != value}
            if not added and not changed:
                return
            with self._database.transaction():
                for values, new in ((added, "value + excluded.value"), (changed, "excluded.value")):
                    for key, value in values.items():
                        self._database.execute(
                            "INSERT INTO meters VALUES (?, ?, ?)"
                            f" ON CONFLICT (name, labels) DO UPDATE SET value = {new}",
                            *(*key, value),
                        )

    def meters(self) -> dict[meters.Key, float]:
        rows = self._database.query("SELECT * FROM meters")
        return {(row["name"], row["labels"]): row["value"] for row in rows}

    def jobs_in(self, *states: JobState) -> int:
        query = "SELECT count(*) FROM jobs WHERE state = ?"
        return sum(self._database.query(query, state)[0][0] for state in states)

    def open_builds(self) -> int:
        return int(self._database.query("SELECT count(*) FROM builds WHERE is_open")[0][0])

    def failed_events(self) -> int:
        return int(self._database.query("SELECT count(*) FROM events WHERE state = 'failed'")[0][0])

    def failed_follow_ups(self) -> int:
        """Those of one build run as one."""
        query = "SELECT count(DISTINCT build) FROM follow_ups WHERE problem != ''"
        return int(self._database.query(query)[0][0])

    def oldest_waiting_event(self) -> float | None:
        """When it was received."""
        query = "SELECT min(received_at) FROM events WHERE state = 'waiting'"
        received_at: float | None = self._database.query(query)[0][0]
        return received_at
