"""Who gets the hour's writes when there are too few: answers, then summaries, then results."""

import logging
import math
import time

from tasks.bot import Bot
from tools.forge.pace import Pace
from tools.store.outbox import Urgency

log = logging.getLogger(__name__)

# What each leaves to those above it. Those below a result also leave one for each open build.
_RESERVES = {Urgency.ANSWER: 0, Urgency.SUMMARY: 30, Urgency.RESULT: 70}
# Beyond this many, progress is shown rarely, and by the summary where there is one.
_RELAXED = 100
_WARN_GAP_S = 600


class Budget:
    """Of one owner's installation. It is stored, so that a restart does not give a fresh hour."""

    def __init__(self, bot: Bot, pace: Pace, owner: str) -> None:
        self._store, self._pace, self._write = bot.store, pace, f"write for {owner} number "
        self._is_limited = pace.per_hour < math.inf
        self._next_slot: int | None = None
        self._warned_at, self.is_behind = -math.inf, False

    def allows(self, urgency: Urgency) -> bool:
        """Whether a post may be written now. The caller asks for the most urgent one."""
        self._resume()
        is_behind = not self.has_room(urgency) or time.time() < self._pace.paused_until
        if is_behind:
            self._warn()
        self.is_behind = is_behind
        return not is_behind and self._pace.is_ready(is_answer=urgency is Urgency.ANSWER)

    def has_room(self, urgency: Urgency) -> bool:
        if not self._is_limited or urgency in _RESERVES:
            return self._pace.has_left(_RESERVES.get(urgency, 0))
        # Never so many that no job would get its comment.
        owed = min(self._store.metrics.open_builds(), self._pace.per_hour / 3)
        reserve = _RESERVES[Urgency.RESULT] + owed
        half = self._pace.per_hour / 2 if urgency is Urgency.PROGRESS else 0
        return self._pace.has_left(max(reserve, half))

    @property
    def is_relaxed(self) -> bool:
        return not self._is_limited or self._pace.used() < _RELAXED

    def count(self, writes: int = 1) -> None:
        self._pace.count(writes)
        for _ in range(writes if self._is_limited else 0):
            self._next_slot = (self._next_slot or 0) % int(self._pace.per_hour + 10) + 1
            self._store.cursors.advance(f"{self._write}{self._next_slot}", time.time())

    def pause(self, seconds: float) -> None:
        self._pace.pause(seconds)

    def used(self) -> int:
        return self._pace.used() if self._is_limited else 0

    def _warn(self) -> None:
        if time.monotonic() - self._warned_at > _WARN_GAP_S:
            self._warned_at = time.monotonic()
            log.warning(
                "falling behind the forge's rate limit: %d writes in the last hour, and %d posts "
                "wait; answers and results go first",
                *(self._pace.used(), self._store.outbox.waiting()),
            )

    def _resume(self) -> None:
        """Not before the first post, since until then another process may be the publisher."""
        if self._next_slot is None:
            writes = self._store.cursors.starting_with(self._write)
            newest = max(writes, key=writes.__getitem__, default=f"{self._write}0")
            self._next_slot = int(newest.removeprefix(self._write))
            if self._is_limited:
                self._pace.resume(writes.values())
