"""Threads that each repeat one task's step, and rest while it finds nothing to do."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

from tools.common import units
from tools.common.errors import BotError
from tools.store.database import Database

log = logging.getLogger(__name__)

# True if it did something, so that there may be more.
Step = Callable[[], bool]

_REST_S = 0.3
_REST_AFTER_ERROR_S = 5
_GRACE_S = 20
_FAILING_FOR_S = 60
_FAILING_TRIES = 3

# Each is longer than the time-outs of the programs that the step runs.
_USUAL_STEP_S = 600
_LONGEST_STEP_S = {
    "inbox": 3600,  # a first fetch
    "submitter": 3600,  # a checkout
    "deployer": 24 * 3600,  # all of a pull request's uploads
    "cleaner": 12 * 3600,  # a copy to another file system
    "poller": 1800,
    "take-over": 3600,
    "reporter": 1800,
    "historian": 3600,
}


@dataclass
class _Pulse:
    step_began_at: float
    # When the present run of failures began, and how many it has had.
    failures: tuple[float, int] = (0, 0)


class Workers:
    def __init__(
        self,
        database: Database,
        steps: Mapping[str, Step],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._database = database
        self._clock = clock
        self._stopping = threading.Event()
        self._pulses = {name: _Pulse(clock()) for name in steps}
        self._threads = [
            threading.Thread(target=self._repeat, args=(name, step), name=name, daemon=True)
            for name, step in steps.items()
        ]

    def __enter__(self) -> Self:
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
        """A line for each worker in trouble. Anyone may get to read it, so it quotes no error."""
        troubles = ((thread.name, self._trouble_of(thread)) for thread in self._threads)
        return [f"{name}: {trouble}" for name, trouble in troubles if trouble]

    def _trouble_of(self, thread: threading.Thread) -> str:
        pulse, now = self._pulses[thread.name], self._clock()
        if thread.ident and not thread.is_alive() and not self._stopping.is_set():
            return "has died"
        if (busy_s := now - pulse.step_began_at) > _LONGEST_STEP_S.get(thread.name, _USUAL_STEP_S):
            return f"stuck in one step for {units.duration(busy_s)}"
        since, tries = pulse.failures
        if tries >= _FAILING_TRIES and now - since > _FAILING_FOR_S:
            return f"has kept failing for {units.duration(now - since)}"
        return ""

    def _repeat(self, name: str, step: Step) -> None:
        pulse = self._pulses[name]
        while not self._stopping.is_set():
            seen = self._database.changes
            pulse.step_began_at = self._clock()
            try:
                was_busy = step()
            except Exception as error:
                since, tries = pulse.failures
                pulse.failures = since if tries else self._clock(), tries + 1
                where = ": ".join([*getattr(error, "__notes__", [])[:1], name])
                log.error("%s: %s", where, error, exc_info=not isinstance(error, BotError))
                self._stopping.wait(_REST_AFTER_ERROR_S)
                continue
            pulse.failures = 0, 0
            if not was_busy:
                self._database.wait_for_change(seen, _REST_S)


def every(gap_s: float, act: Callable[[], None]) -> Step:
    """A step that acts at once, and then whenever the gap has passed since it last succeeded."""
    due_at = 0.0

    def step() -> bool:
        nonlocal due_at
        if time.monotonic() >= due_at:
            act()
            due_at = time.monotonic() + gap_s
        return False

    return step
