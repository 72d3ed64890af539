"""Threads that each repeat one task's step, and rest while it finds nothing to do."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from tasks.bot import Queue
from tools.common import units
from tools.common.errors import as_bot_error
from tools.model import Origin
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
    "installer": 12 * 3600,  # removing what was replaced
    "after-install": 24 * 3600,  # all that wait, for an hour each
    "sync-installer": 12 * 3600,
    "stack-requests": 3600,  # a first fetch
    "poller": 1800,
    "take-over": 3600,
    "reporter": 1800,
    "builds": 1800,
    "historian": 3600,
}


@dataclass
class _Thread:
    name: str
    # For a queue's thread, which ends when this origin has no more work.
    origin: Origin | None
    thread: threading.Thread = field(init=False)
    step_began_at: float
    # When the present run of failures began, and how many it has had.
    failures: tuple[float, int] = (0, 0)


class Workers:
    """A step that is a `Queue` gets a further thread for each origin that has work."""

    def __init__(
        self,
        database: Database,
        steps: Mapping[str, Step],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._database = database
        self._steps = steps
        self._clock = clock
        self._stopping = threading.Event()
        self._threads: dict[tuple[str, Origin | None], _Thread] = {}

    def __enter__(self) -> Self:
        for name, step in self._steps.items():
            spread = partial(self._spread, name, step) if isinstance(step, Queue) else None
            self._start(name, None, spread or step)
        return self

    def __exit__(self, *_: object) -> None:
        """A step that doesn't finish in time is cut off, and repeated after the next start."""
        self._stopping.set()
        self._database.wake()
        deadline = time.monotonic() + _GRACE_S
        for each in self._threads.copy().values():
            each.thread.join(max(0, deadline - time.monotonic()))

    def stalled(self) -> list[str]:
        """A line for each worker in trouble. Anyone may get to read it, so it quotes no error."""
        troubles = ((each.name, self._trouble_of(each)) for each in self._threads.copy().values())
        return list({name: f"{name}: {trouble}" for name, trouble in troubles if trouble}.values())

    def _trouble_of(self, worker: _Thread) -> str:
        now = self._clock()
        if not (worker.thread.is_alive() or worker.origin or self._stopping.is_set()):
            return "has died"
        if (busy_s := now - worker.step_began_at) > _LONGEST_STEP_S.get(worker.name, _USUAL_STEP_S):
            return f"stuck in one step for {units.duration(busy_s)}"
        since, tries = worker.failures
        if tries >= _FAILING_TRIES and now - since > _FAILING_FOR_S:
            return f"has kept failing for {units.duration(now - since)}"
        return ""

    def _spread(self, name: str, queue: Queue) -> bool:
        for key, each in self._threads.copy().items():
            if each.name == name and each.origin and not each.thread.is_alive():
                del self._threads[key]
        busy = {t.origin: t for t in self._threads.copy().values() if t.name == name and t.origin}
        # One that keeps failing must not keep others out.
        free = max(0, queue.threads - sum(not each.failures[1] for each in busy.values()))
        for origin in [each for each in queue.due() if each not in busy][:free]:
            self._start(name, origin, partial(queue, origin))
        return False

    def _start(self, name: str, origin: Origin | None, step: Step) -> None:
        worker = _Thread(name, origin, self._clock())
        worker.thread = threading.Thread(None, self._repeat, name, (worker, step), daemon=True)
        worker.thread.start()
        self._threads[name, origin] = worker

    def _repeat(self, worker: _Thread, step: Step) -> None:
        while not self._stopping.is_set():
            seen = self._database.changes
            worker.step_began_at = self._clock()
            try:
                was_busy = step()
            except Exception as error:
                since, tries = worker.failures
                worker.failures = since if tries else self._clock(), tries + 1
                where = ": ".join([*getattr(error, "__notes__", [])[:1], worker.name])
                known = as_bot_error(error)
                log.error("%s: %s", where, known or error, exc_info=known is None)
                self._stopping.wait(_REST_AFTER_ERROR_S)
                continue
            worker.failures = 0, 0
            if not was_busy and worker.origin:
                return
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
