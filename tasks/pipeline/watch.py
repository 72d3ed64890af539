"""The one watcher: it follows all live jobs with a fixed number of calls per poll."""

import contextlib
import logging
import os
import time
from collections.abc import Collection

from tasks.bot import Bot
from tasks.pipeline.pack import own_view
from tasks.pipeline.progress import is_worth_an_edit, progress_of
from tools.common import meters, safe_files
from tools.common.errors import BotError, TemporaryError
from tools.model import LIVE, Build, State
from tools.scheduler.base import Observation
from tools.slurm.client import CLOCK_MARGIN_S
from tools.slurm.record import JobRecord
from tools.slurm.states import is_final, is_running

log = logging.getLogger(__name__)

# How long a report waits for accounting, if the controller did or did not say how the job ended.
_ACCOUNTING_WAIT_S = 120
_ACCOUNTING_WAIT_IF_UNKNOWN_S = 3600
_LOOK_GAP_S = 0.25
_LOOK_GAP_PER_JOB_S = 0.005
_EARLY_POLL_GAP_S = 0.5


class Watcher:
    """Polls at the configured interval, and early when a job's marker files show a change."""

    def __init__(self, bot: Bot, only_jobs: Collection[str] = ()) -> None:
        self._bot = bot
        self._only_jobs = only_jobs
        self._polled_at = -float("inf")
        self._next_look_at = 0.0
        # When each sign of a change was first seen.
        self._signs: dict[tuple[int, str], float] = {}

    def step(self) -> bool:
        now = time.monotonic()
        if now < self._next_look_at:
            return False
        builds = self._live_builds()
        self._next_look_at = now + _LOOK_GAP_S + _LOOK_GAP_PER_JOB_S * len(builds)
        signs = {(build.id, sign) for build in builds if (sign := _sign_of_change(build))}
        self._signs = {sign: self._signs.get(sign, now) for sign in signs}
        # A sign that the scheduler doesn't confirm is asked about ever more rarely.
        gaps = [max(_EARLY_POLL_GAP_S, (now - seen) / 3) for seen in self._signs.values()]
        if builds and now - self._polled_at >= min(
            [self._bot.config().job_manager.poll_interval, *gaps]
        ):
            self.poll()
        return False

    def poll(self) -> None:
        builds = self._live_builds()
        if not builds:
            return
        jobs = list(dict.fromkeys(build.job for build in builds if build.job))
        try:
            observations = self._bot.scheduler.poll(jobs, min(b.submitted_at for b in builds))
        finally:
            self._polled_at = time.monotonic()
        if all(job in observations for job in jobs):
            meters.gauge("slurm_polled_at", time.time())
        for build in builds:
            try:
                if build.job in observations:
                    self._update(build, observations[build.job])
            except TemporaryError:
                raise
            except Exception:
                log.exception("%s: could not be followed", build)

    def _live_builds(self) -> list[Build]:
        builds = self._bot.store.builds.in_states(*LIVE)
        return [b for b in builds if not self._only_jobs or b.files.job_id in self._only_jobs]

    def _update(self, build: Build, seen: Observation) -> None:
        # Only now is it certain that the id still names our job.
        is_known = self._cancel(build) if build.cancelled_by and not seen.over else True
        if seen.unlisted and (not is_known or _has_ended(build, seen.record)):
            # Accounting is behind, or will never hear of the end.
            seen = Observation(JobRecord(seen.record.job_id), requeues=seen.requeues, over=True)
        for twin in seen.twins:
            log.warning("%s: cancelling job %s, a second submission of it", build, twin.id)
            with contextlib.suppress(BotError):  # the next poll sees it again
                self._bot.scheduler.cancel(twin)
        if build.pack:
            seen = own_view(build, seen)
        poll_interval_s = self._bot.config().job_manager.poll_interval
        has_news = not seen.over and is_worth_an_edit(
            build, progress_of(self._bot.config(), build, seen), poll_interval_s
        )
        is_the_same = _summary(build) == (seen.record.state, seen.reason, seen.requeues)
        if is_the_same and not has_news and not seen.over:
            return
        with self._bot.store.builds.edit(build.id) as build:
            rows = len(build.rows)
            self._follow(build, seen)
            if (has_news or len(build.rows) > rows) and build.state is not State.ENDED:
                build.progress = progress_of(self._bot.config(), build, seen)
                self._bot.show(build)

    def _cancel(self, build: Build) -> bool:
        """False if the scheduler knows no such job."""
        assert build.job
        sharing, is_known = self._bot.store.builds.sharing_a_job(build), True
        try:
            if all(each.cancelled_by or each.state not in LIVE for each in sharing):
                is_known = self._bot.scheduler.cancel(build.job)
            if build.pack:
                safe_files.write(build.files.cancel, b"")
        except (BotError, OSError) as error:
            log.warning("%s: could not be cancelled: %s", build, error)
        return is_known

    def _follow(self, build: Build, seen: Observation) -> None:
        record = seen.record
        build.pending_reason = seen.reason
        if record.state is not None or build.record is None:
            build.record = record
        if seen.requeues > build.requeues:
            build.requeues, build.state = seen.requeues, State.QUEUED
            build.add_row("requeued", "Slurm put the job back in the queue")
        has_run = is_running(record.state) or (seen.over and bool(record.node_list))
        if has_run and build.state is State.QUEUED:
            build.state = State.RUNNING
            text = self._bot.config().running_job_comments.running_job
            # Never before the rows above it, whatever the cluster's clock says.
            at = max([record.start or time.time(), *(row.at for row in build.rows)])
            build.add_row("running", text.format(job_id=build.job_name), at)
        build.over_since = (build.over_since or time.time()) if seen.over else None
        if build.over_since:
            is_known = build.cancelled_by or _has_ended(build, build.record)
            timeout_s = _ACCOUNTING_WAIT_S if is_known else _ACCOUNTING_WAIT_IF_UNKNOWN_S
            if seen.settled or time.time() - build.over_since > timeout_s:
                build.state = State.ENDED
                # That may have made room in a submit quota.
                self._bot.store.builds.hurry_waiting(within_s=2)
                log.info("%s: ended as %s", build, build.record.state)


def _has_ended(build: Build, record: JobRecord) -> bool:
    """By what the controller said earlier, by the job's own marker, or by its time limit."""
    if (build.record and is_final(build.record.state)) or os.path.lexists(build.files.done):
        return True
    record = record if record.state else build.record or record
    if not (record.start and record.time_limit_s and is_running(record.state)):
        return False
    return time.time() > record.start + record.time_limit_s + CLOCK_MARGIN_S


def _summary(build: Build) -> tuple[str | None, str, int]:
    return build.record.state if build.record else None, build.pending_reason, build.requeues


def _sign_of_change(build: Build) -> str:
    if build.over_since:
        return "over"
    if build.cancelled_by:
        return "cancelled"
    markers = [build.files.left, build.files.done] if build.pack else [build.files.done]
    for marker in [*markers, build.files.started] if build.state is State.QUEUED else markers:
        try:
            return f"{marker.name} {marker.lstat().st_mtime_ns}"
        except OSError:
            continue
    return ""
