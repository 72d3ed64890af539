"""What each easyconfig used in each job, which sizing learns from."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pydantic import TypeAdapter

from tools.sizing.measurements import Measurement, MeasurementIndex
from tools.store.database import Database

_MEASUREMENT = TypeAdapter(Measurement)
# All are kept, but after a start only so many of the newest are read.
_LOADED = 20_000


class Measurements:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._history = MeasurementIndex()
        self._last_id = 0

    def add(self, measurements: Iterable[Measurement]) -> None:
        for each in measurements:
            self._database.execute(
                "INSERT INTO measurements (job, data) VALUES (?, ?)",
                *(each.job, _MEASUREMENT.dump_json(each).decode()),
            )

    @contextmanager
    def history(self) -> Iterator[MeasurementIndex]:
        """Up to date, also with another process's additions. Not for use inside a transaction."""
        with self._lock:
            for row in self._database.query(
                "SELECT id, data FROM measurements"
                " WHERE id > max(?, (SELECT max(id) FROM measurements) - ?) ORDER BY id",
                *(self._last_id, _LOADED),
            ):
                self._history.add(_MEASUREMENT.validate_json(row["data"]))
                self._last_id = row["id"]
            yield self._history
