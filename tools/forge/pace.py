"""How fast the bot may write to the forge."""

import math
import time
from collections import deque


class Pace:
    """A short burst, then one write a second: under GitHub's 80 a minute and 500 an hour."""

    def __init__(self, burst: float = 15, per_hour: float = 490) -> None:
        self._burst = burst
        self._per_hour = per_hour
        self._allowance = burst
        self._updated_at = time.monotonic()
        self._paused_until = 0.0
        self._writes: deque[float] = deque()

    @classmethod
    def unlimited(cls) -> "Pace":
        return cls(math.inf, math.inf)

    def allows(self, *, important: bool, is_answer: bool = False) -> bool:
        now = time.monotonic()
        self._allowance = min(self._burst, self._allowance + now - self._updated_at)
        self._updated_at = now
        while self._writes and self._writes[0] < now - 3600:
            self._writes.popleft()
        # Mere progress gets half of the hour's writes at most, which leaves room for results.
        budget = self._per_hour if important else self._per_hour / 2
        # A few writes on credit, so that an answer does not wait for a burst of job comments.
        least = -2 if is_answer else 1
        return now >= self._paused_until and self._allowance >= least and len(self._writes) < budget

    def count(self, writes: int = 1) -> None:
        self._allowance -= writes
        self._writes.extend([time.monotonic()] * writes)

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)
