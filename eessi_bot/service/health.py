"""What `/healthz` says. Workers of its own gather the facts, so asking waits for nothing."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from eessi_bot.service.workers import Step, Workers, every
from tools.builder.install import unfinished
from tools.common import meters, safe_files, units
from tools.config.model import Config
from tools.model import LIVE
from tools.store.store import Store

_LOOK_GAP_S = 2
_BEAT_GAP_S = 5
# Longer than systemd takes to restart it.
_GONE_AFTER_S = 45
_MISSED_POLLS = 5
_LEAST_POLL_TIMEOUT_S = 20
_FORGE_TIMEOUT_S = 900


def heartbeat_file(store: Store) -> Path:
    """Only a job manager that runs on its own, and is meant to stay, keeps one."""
    return store.directory / "job-manager.alive"


class WatchedWorkers(Workers):
    """The workers of a program that keeps running."""

    def __init__(
        self,
        config: Callable[[], Config],
        store: Store,
        steps: Mapping[str, Step],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._config, self._store = config, store
        self._has_manager = "watcher" in steps
        self._found: list[str] = []
        # For each matter: its last sign of life, and when that was first seen. Waiting is timed
        # from there, so that nothing counts that happened before this program's start.
        self._signs: dict[str, tuple[object, float]] = {}
        if "inbox" in steps:
            own = {"monitor": every(_LOOK_GAP_S, self.look)}
        else:
            own = {"heartbeat": every(_BEAT_GAP_S, self._beat)}
        super().__init__(store.database, {**steps, **own}, clock)

    def stalled(self) -> list[str]:
        return [*super().stalled(), *self._found]

    def _beat(self) -> None:
        beat = {"at": time.time(), "stalled": self.stalled()}
        safe_files.write(heartbeat_file(self._store), json.dumps(beat).encode())

    def look(self) -> None:
        stored = self._store.metrics.meters()
        of_manager = [] if self._has_manager else self._of_manager()
        self._found = [*of_manager, *self._of_watcher(stored), *self._of_poller(stored)]
        self._found += [
            f"installer: the installation of build {each} has stopped before its end"
            for each in unfinished(self._store.directory)
        ]

    def _of_manager(self) -> list[str]:
        beat = safe_files.read_whole(heartbeat_file(self._store), units.MIB)
        silent_s = self._unchanged_s("manager", beat)
        if not beat:
            # One-off runs may do its work. If nothing does, the missing polls will show.
            return []
        if silent_s > _GONE_AFTER_S:
            return [f"job-manager: gone, with no sign of life for {units.duration(silent_s)}"]
        said = json.loads(beat)
        return said["stalled"] if time.time() - said["at"] < _GONE_AFTER_S else []

    def _of_watcher(self, stored: Mapping[meters.Key, float]) -> list[str]:
        live = self._store.metrics.jobs_in(*LIVE)
        polled_at = stored.get(meters.key("slurm_polled_at"))
        blind_s = self._unchanged_s("watcher", (bool(live), polled_at))
        interval_s = self._config().job_manager.poll_interval
        if not live or blind_s <= max(_MISSED_POLLS * interval_s, _LEAST_POLL_TIMEOUT_S):
            return []
        jobs = units.count(live, "live job")
        return [f"watcher: no successful poll for {units.duration(blind_s)}, with {jobs}"]

    def _of_poller(self, stored: Mapping[meters.Key, float]) -> list[str]:
        is_needed = self._config().event_handler.source == "poll"
        is_deaf = is_needed and bool(stored.get(meters.key("forge_poll_failed")))
        deaf_s = self._unchanged_s("poller", is_deaf)
        if not is_deaf or deaf_s <= _FORGE_TIMEOUT_S:
            return []
        return [f"poller: no successful poll of the forge for {units.duration(deaf_s)}"]

    def _unchanged_s(self, matter: str, sign: object) -> float:
        now = self._clock()
        if matter not in self._signs or self._signs[matter][0] != sign:
            self._signs[matter] = sign, now
        return now - self._signs[matter][1]
