"""The one watcher: it follows all live jobs with a fixed number of calls per poll."""

import contextlib
import logging
import os
import time
from collections.abc import Collection

from tasks.bot import Bot
from tasks.jobs.pack import own_view
from tasks.jobs.progress import is_worth_an_edit, progress_of
from tools.common import meters, safe_files
from tools.common.errors import BotError, TemporaryError
from tools.model import LIVE, Job, JobState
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
        jobs = self._live_jobs()
        self._next_look_at = now + _LOOK_GAP_S + _LOOK_GAP_PER_JOB_S * len(jobs)
        signs = {(job.id, sign) for job in jobs if (sign := _sign_of_change(job))}
        self._signs = {sign: self._signs.get(sign, now) for sign in signs}
        # A sign that the scheduler doesn't confirm is asked about ever more rarely.
        gaps = [max(_EARLY_POLL_GAP_S, (now - seen) / 3) for seen in self._signs.values()]
        if jobs and now - self._polled_at >= min(
            [self._bot.config().job_manager.poll_interval, *gaps]
        ):
            self.poll()
        return False

    def poll(self) -> None:
        jobs = self._live_jobs()
        if not jobs:
            return
        refs = list(dict.fromkeys(job.ref for job in jobs if job.ref))
        try:
            observations = self._bot.scheduler.poll(refs, min(job.times.sbatch for job in jobs))
        finally:
            self._polled_at = time.monotonic()
        if all(ref in observations for ref in refs):
            meters.gauge("slurm_polled_at", time.time())
        for job in jobs:
            try:
                if job.ref in observations:
                    self._update(job, observations[job.ref])
            except TemporaryError:
                raise
            except Exception:
                log.exception("%s: could not be followed", self._name(job))

    def _live_jobs(self) -> list[Job]:
        jobs = self._bot.store.jobs.in_states(*LIVE)
        return [job for job in jobs if not self._only_jobs or job.files.job_id in self._only_jobs]

    def _name(self, job: Job) -> str:
        return self._bot.store.builds.get(job.build_id).name_of(job)

    def _update(self, job: Job, seen: Observation) -> None:
        # Only now is it certain that the id still names our job.
        is_known = self._cancel(job) if job.cancel and not seen.over else True
        if seen.unlisted and (not is_known or _has_ended(job, seen.record)):
            # Accounting is behind, or will never hear of the end.
            seen = Observation(JobRecord(seen.record.job_id), requeues=seen.requeues, over=True)
        for twin in seen.twins:
            log.warning(
                "%s: cancelling job %s, a second submission of it", self._name(job), twin.id
            )
            with contextlib.suppress(BotError):  # the next poll sees it again
                self._bot.scheduler.cancel(twin)
        config, seen = self._bot.config(), own_view(job, seen)
        has_news = not seen.over and is_worth_an_edit(
            job, progress_of(config, job, seen), config.job_manager.poll_interval
        )
        is_the_same = _as_last_seen(job) == (seen.record.state, seen.reason, seen.requeues)
        if is_the_same and not has_news and not seen.over:
            return
        with self._bot.store.jobs.edit(job.id) as job:
            before = job.state, len(job.times.requeues)
            self._follow(job, seen)
            has_moved = before != (job.state, len(job.times.requeues))
            if (has_news or has_moved) and job.state is not JobState.ENDED:
                job.progress = progress_of(config, job, seen)

    def _cancel(self, job: Job) -> bool:
        """False if the scheduler knows no such job."""
        assert job.ref
        sharing, is_known = self._bot.store.jobs.in_same_allocation(job), True
        try:
            if all(each.cancel or each.state not in LIVE for each in sharing):
                is_known = self._bot.scheduler.cancel(job.ref)
            if job.pack:
                safe_files.write(job.files.cancel, b"")
        except (BotError, OSError) as error:
            log.warning("%s: could not be cancelled: %s", self._name(job), error)
        return is_known

    def _follow(self, job: Job, seen: Observation) -> None:
        record, times = seen.record, job.times
        job.pending_reason = seen.reason
        if record.state is not None or job.record is None:
            job.record = record
        if seen.requeues > len(times.requeues):
            job.state = JobState.QUEUED
            times.requeues += [time.time()] * (seen.requeues - len(times.requeues))
        has_run = is_running(record.state) or (seen.over and bool(record.node_list))
        if has_run and job.state is JobState.QUEUED:
            job.state = JobState.RUNNING
            # Never before its release, whatever the cluster's clock says.
            times.starts.append(max(record.start or time.time(), times.latest))
        times.seen_over = (times.seen_over or time.time()) if seen.over else 0
        if times.seen_over:
            is_known = job.cancel or _has_ended(job, job.record)
            timeout_s = _ACCOUNTING_WAIT_S if is_known else _ACCOUNTING_WAIT_IF_UNKNOWN_S
            if seen.settled or time.time() - times.seen_over > timeout_s:
                job.state = JobState.ENDED
                # That may have made room in a submit quota.
                self._bot.store.jobs.hurry_waiting(within_s=2)
                log.info("%s: ended as %s", self._name(job), job.record.state)


def _has_ended(job: Job, record: JobRecord) -> bool:
    """By what the controller said earlier, by the job's own marker, or by its time limit."""
    if (job.record and is_final(job.record.state)) or os.path.lexists(job.files.done):
        return True
    record = record if record.state else job.record or record
    if not (record.start and record.time_limit_s and is_running(record.state)):
        return False
    return time.time() > record.start + record.time_limit_s + CLOCK_MARGIN_S


def _as_last_seen(job: Job) -> tuple[str | None, str, int]:
    return job.record.state if job.record else None, job.pending_reason, len(job.times.requeues)


def _sign_of_change(job: Job) -> str:
    if job.times.seen_over:
        return "over"
    if job.cancel:
        return "cancelled"
    markers = [job.files.left, job.files.done] if job.pack else [job.files.done]
    for marker in [*markers, job.files.started] if job.state is JobState.QUEUED else markers:
        try:
            return f"{marker.name} {marker.lstat().st_mtime_ns}"
        except OSError:
            continue
    return ""
