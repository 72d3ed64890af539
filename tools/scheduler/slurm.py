"""Slurm as the bot's scheduler. A job is ours only if it has our id and our directory."""

import logging
import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tools.common.errors import BotError, TemporaryError
from tools.model import JobRef
from tools.scheduler import sbatch_lock
from tools.scheduler.base import Observation
from tools.slurm.client import CLOCK_MARGIN_S, Client, NoAccountingError, by_ids, on
from tools.slurm.gathering import Gathering
from tools.slurm.job_status import parts_of
from tools.slurm.options import Option, value_of
from tools.slurm.queue import QueueEntry
from tools.slurm.reasons import is_too_large
from tools.slurm.record import JobRecord
from tools.slurm.sinfo import Limits

log = logging.getLogger(__name__)

_ORPHAN_WAIT_S = 3600


class Slurm:
    has_steps = True

    def __init__(self, client: Callable[[], Client]) -> None:
        self._client = client

    def submit(
        self, script: Path, options: Sequence[Option], directory: Path, *arguments: str
    ) -> JobRef:
        with sbatch_lock.held(directory) as lock:
            words = [str(script), *arguments]
            job_id, cluster = self._client().submit(options, directory, words, lock)
        return JobRef(job_id, directory, cluster)

    def find(self, directory: Path, options: Sequence[Option], since: float) -> JobRef | None:
        if sbatch_lock.is_held(directory) and time.time() - since < _ORPHAN_WAIT_S:
            raise TemporaryError("The sbatch of an earlier run of the bot has not ended yet.")
        client, clusters = self._client(), value_of(options, "clusters") or ""
        listed = (entry.record for entry in client.queue(clusters, client.own_jobs))
        found = [each for each in listed if _is_in(each, directory)]
        # The controller soon forgets a job that has run. A held one is certain to be listed.
        if not found and not any(option.name == "hold" for option in options):
            accounted = self._accounting(clusters, since, [client.own_jobs]) or []
            found = [each for each in accounted if _is_in(each, directory)]
        if not found:
            return None
        cluster = clusters and (found[0].cluster or "")
        return JobRef(found[0].job_id_raw or found[0].job_id, directory, cluster)

    def release(self, job: JobRef, options: Sequence[Option]) -> None:
        self._client().release(job.id, job.cluster, options)

    def cancel(self, job: JobRef) -> bool:
        return self._client().cancel(job.id, job.cluster)

    def poll(self, jobs: Sequence[JobRef], since: float) -> dict[JobRef, Observation]:
        observations = {}
        for cluster in dict.fromkeys(job.cluster for job in jobs):
            try:
                its_jobs = [job for job in jobs if job.cluster == cluster]
                observations.update(self._poll_cluster(cluster, its_jobs, since))
            except BotError as error:
                log.warning("a poll of %s failed: %s", cluster or "Slurm", error)
        return observations

    def locate(
        self, jobs: Sequence[JobRef], since: float
    ) -> dict[JobRef, tuple[JobRef, Observation]]:
        words = " ".join(self._client().squeue)
        clusters = "".join(re.findall(r" (?:-M ?|--clusters?[= ])(\S+)", words)[-1:])
        return {
            job: (replace(job, cluster=clusters and (seen.record.cluster or "")), seen)
            for job, seen in self._poll_cluster(clusters, jobs, since).items()
        }

    def limits(self, options: Sequence[Option]) -> Limits:
        return self._client().partition_limits(options).within(self._client().qos_limits(options))

    def gathering(self, cluster: str = "") -> Gathering:
        return self._client().gathering(cluster)

    def profiler_problem(self, *, merged_here: bool) -> str | None:
        settings = self._client().settings()
        if "hdf5" not in settings.get("AcctGatherProfileType", ""):
            return "the cluster does not use Slurm's HDF5 profile plugin"
        if merged_here and not shutil.which(self._client().program("sh5util")):
            return "`sh5util` is not installed on the bot's host"
        directory = settings.get("ProfileHDF5Dir", "")
        if merged_here and not os.access(directory, os.X_OK):
            return f"the bot's host can't reach the profile directory `{directory}`"
        return None

    def merge_profile(self, job: JobRef, destination: Path) -> None:
        self._client().merge_profile(job.id, destination)

    def _poll_cluster(
        self, cluster: str, jobs: Sequence[JobRef], since: float
    ) -> dict[JobRef, Observation]:
        client = self._client()
        listed, held, accounted = defaultdict(list), defaultdict(list), defaultdict(list)
        for entry in client.queue(cluster, client.own_jobs):
            listed[entry.record.job_id_raw].append(entry)
            if entry.reason == "JobHeldUser" and entry.record.state == "PENDING":
                held[entry.record.work_dir, entry.record.name].append(entry.record.job_id)
        # Accounting is asked only about the jobs that the controller does not list as unfinished.
        seen = {job: _observation(job, listed[job.id], []) for job in jobs}
        over = [job for job in jobs if seen[job].over]
        try:
            records = self._accounting(cluster, since, by_ids([job.id for job in over]))
        except BotError as error:
            log.warning("sacct failed: %s", error)
            unknown = {job: Observation(JobRecord(job.id), unlisted=True) for job in over}
            return seen | {job: each for job, each in unknown.items() if not listed[job.id]}
        for record in records or ():
            accounted[record.job_id].append(record)
        for job in over:
            found = _observation(job, listed[job.id], accounted[job.id])
            seen[job] = replace(found, settled=found.settled or records is None)
        for job, found in seen.items():
            alike = held.get((found.record.work_dir, found.record.name), ())
            if twins := tuple(replace(job, id=other) for other in alike if other != job.id):
                seen[job] = replace(found, twins=twins)
            if is_too_large(client, cluster, found.record, found.reason):
                seen[job] = replace(seen[job], too_large=True)
        return seen

    def _accounting(
        self, clusters: str, since: float, selections: Sequence[str]
    ) -> list[JobRecord] | None:
        """None on a cluster without accounting."""
        ask = partial(self._client().records, *on(clusters), since=since - CLOCK_MARGIN_S)
        try:
            return [record for selection in selections for record in ask(selection)]
        except NoAccountingError:
            return None


def _observation(job: JobRef, listed: list[QueueEntry], accounted: list[JobRecord]) -> Observation:
    """From all that squeue and sacct have under the job's id."""
    entries = [each for each in listed if _is_in(each.record, job.directory)]
    parts = parts_of([each for each in accounted if _is_in(each, job.directory)], entries[:1])
    # If the id is another job's by now, ours is gone, even if accounting never hears of its end.
    newest = (
        listed[0].record
        if listed
        else max(accounted, key=lambda each: each.submit or 0, default=None)
    )
    is_reused = not entries and newest and not _is_in(newest, job.directory)
    if not parts or (is_reused and not parts[-1].is_over):
        return Observation(JobRecord(job.id), over=True)
    part = parts[-1]
    return Observation(
        part.record,
        part.reason,
        part.requeues,
        over=part.is_over,
        settled=part.is_over and not part.awaits_accounting,
        expected_start=part.expected_start,
        unlisted=not part.in_queue and not part.is_over,
    )


def _is_in(record: JobRecord, directory: Path) -> bool:
    return record.work_dir is not None and (
        record.work_dir == str(directory) or Path(record.work_dir).resolve() == directory.resolve()
    )
