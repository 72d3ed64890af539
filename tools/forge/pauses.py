"""After a rate limit, nobody asks that installation anything until the pause is over."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tools.forge.base import Notes, RateLimitError

_FIRST_S, _LONGEST_S = 60, 3600


class Pauses:
    def __init__(self, forge: str, notes: Notes) -> None:
        self._forge, self._notes, self._lock = forge, notes, threading.Lock()
        # By installation, and by whether it was a write: reads may work while writes are limited.
        self._in_a_row: dict[tuple[str, bool], int] = {}

    @contextmanager
    def request(self, installation: str, method: str) -> Iterator[None]:
        if (until := self._notes.paused_until(installation)) > time.time():
            end = time.strftime("%H:%M:%S UTC", time.gmtime(until))
            paused = RateLimitError(f"{self._forge}'s rate limit has paused the bot until {end}.")
            paused.retry_after_s = until - time.time()
            raise paused
        kind = installation, method != "GET"
        try:
            yield
        except RateLimitError as limit:
            limit.retry_after_s = self._pause(kind, limit) - time.time()
            raise
        self._in_a_row.pop(kind, None)

    def _pause(self, kind: tuple[str, bool], limit: RateLimitError) -> float:
        with self._lock:
            # Requests that were under way together count once.
            if self._notes.paused_until(kind[0]) <= time.time():
                earlier, wait_s = self._in_a_row.get(kind, 0), limit.retry_after_s or _FIRST_S
                self._in_a_row[kind] = earlier + 1
                if not limit.is_exact:
                    wait_s = max(wait_s, min(wait_s * 2 ** min(earlier, 20), _LONGEST_S))
                self._notes.pause(kind[0], time.time() + wait_s)
            return self._notes.paused_until(kind[0])
