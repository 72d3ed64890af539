"""How fast the bot may write to the forge."""

import math
import time
from collections import deque
from collections.abc import Iterable


class Pace:
    """A short burst, then one write a second: under GitHub's 80 a minute and 500 an hour."""

    def __init__(self, burst: float = 15, per_hour: float = 490) -> None:
        self._burst = burst
        self.per_hour = per_hour
        self._allowance = burst
        self._updated_at = time.time()
        self.paused_until = 0.0
        self._writes: deque[float] = deque()

    @classmethod
    def unlimited(cls) -> "Pace":
        return cls(math.inf, math.inf)

    def resume(self, writes: Iterable[float]) -> None:
        """Count the writes that an earlier run of the bot made at these times."""
        now = time.time()
        self._writes = deque(sorted(min(at, now) for at in writes))
        self._allowance = min(self._burst, max(0, 60 - sum(at > now - 60 for at in self._writes)))

    def used(self) -> int:
        """In the last hour."""
        while self._writes and self._writes[0] < time.time() - 3600:
            self._writes.popleft()
        return len(self._writes)

    def has_left(self, reserve: float) -> bool:
        return self.used() + reserve < self.per_hour

    def is_ready(self, *, is_answer: bool = False) -> bool:
        now = time.time()
        self._allowance = min(self._burst, self._allowance + max(0, now - self._updated_at))
        self._updated_at = now
        # An answer may exceed the allowance a little, so that it does not wait for job comments.
        return now >= self.paused_until and self._allowance >= (-4 if is_answer else 1)

    def count(self, writes: int = 1) -> None:
        self._allowance -= writes
        self._writes.extend([time.time()] * writes)

    def pause(self, seconds: float) -> None:
        self.paused_until = max(self.paused_until, time.time() + seconds)
