"""Threads that each repeat one task's step, and rest while it finds nothing to do."""

import logging
import threading
import time
from collections.abc import Callable, Mapping

from tools.errors import BotError
from tools.store.database import Database

log = logging.getLogger(__name__)

# True if it did something, so that there may be more.
Step = Callable[[], bool]

_REST_S = 0.3
_REST_AFTER_ERROR_S = 5
_STALLED_AFTER_S = 3600
_GRACE_S = 20


class Workers:
    def __init__(self, database: Database, steps: Mapping[str, Step]) -> None:
        self._database = database
        self._stopping = threading.Event()
        self._last_success = dict.fromkeys(steps, time.monotonic())
        self._threads = [
            threading.Thread(target=self._repeat, args=(name, step), name=name, daemon=True)
            for name, step in steps.items()
        ]

    def __enter__(self) -> "Workers":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """A step that doesn't finish in time is cut off, and repeated after the next start."""
        self._stopping.set()
        self._database.wake()
        deadline = time.monotonic() + _GRACE_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def stalled(self) -> list[str]:
        limit = time.monotonic() - _STALLED_AFTER_S
        return [name for name, at in self._last_success.items() if at < limit]

    def _repeat(self, name: str, step: Step) -> None:
        while not self._stopping.is_set():
            seen = self._database.changes
            try:
                was_busy = step()
            except Exception as error:
                log.error("%s: %s", name, error, exc_info=not isinstance(error, BotError))
                self._stopping.wait(_REST_AFTER_ERROR_S)
                continue
            self._last_success[name] = time.monotonic()
            if not was_busy:
                self._database.wait_for_change(seen, _REST_S)
