"""Slurm, through its commands."""

import getpass
import logging
import os
import re
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tools.common import process
from tools.common.environment import job_environment
from tools.common.errors import BotError, TemporaryError
from tools.model import JobRef
from tools.scheduler import sbatch_lock
from tools.scheduler.base import Observation
from tools.slurm import partitions, queue
from tools.slurm.client import (
    IDS_PER_CALL,
    TIMEOUT_S,
    act,
    beside,
    counts_page_cache,
    on,
    parse_settings,
    run,
)
from tools.slurm.options import Option, value_of
from tools.slurm.record import JobRecord
from tools.slurm.sacct.command import CLOCK_MARGIN_S, UNREACHABLE, NoAccountingError, sacct_records
from tools.slurm.sinfo import Limits
from tools.slurm.states import is_final

if TYPE_CHECKING:
    from tools.config.model import Config

log = logging.getLogger(__name__)

_SETTINGS_FRESH_S = 600
_ORPHAN_WAIT_S = 3600


class _Commands(NamedTuple):
    submit: Sequence[str] = ("sbatch",)
    cancel: Sequence[str] = ("scancel",)
    poll: Sequence[str] = ("squeue",)
    scontrol: Sequence[str] = ("scontrol",)
    user: str | None = None


class Slurm:
    """Without a `config`, it uses the plain commands."""

    has_steps = True

    def __init__(
        self,
        config: "Callable[[], Config] | None",
        environment: Callable[[], dict[str, str]] = job_environment,
    ) -> None:
        self._config = config
        self._environment = environment
        self._answers: dict[tuple[str, ...], tuple[float, str]] = {}

    def submit(
        self, script: Path, options: Sequence[Option], directory: Path, *arguments: str
    ) -> JobRef:
        command = [
            *self._commands().submit,
            *(option.argument for option in options),
            *("--parsable", f"--chdir={directory}", str(script), *arguments),
        ]
        with sbatch_lock.held(directory) as descriptor:
            done = process.run(
                command,
                cwd=directory,
                env=self._environment(),
                timeout_s=TIMEOUT_S,
                pass_fds=[descriptor],
            )
        # A site's wrapper may print more, or drop --parsable.
        ids = re.findall(
            r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$",
            process.text(done.stdout),
            re.MULTILINE,
        )
        if ids:
            return JobRef(ids[-1][0], directory, ids[-1][1])
        said = process.text(done.stderr + done.stdout)
        if done.returncode <= 0 or UNREACHABLE.search(said):
            raise TemporaryError("sbatch gave no job id.", detail=said)
        raise BotError("Slurm rejected the job.", detail=said)

    def find(self, directory: Path, options: Sequence[Option], since: float) -> JobRef | None:
        if sbatch_lock.is_held(directory) and time.time() - since < _ORPHAN_WAIT_S:
            raise TemporaryError("The sbatch of an earlier run of the bot has not ended yet.")
        clusters = value_of(options, "clusters") or ""

        def here(records: list[JobRecord]) -> JobRecord | None:
            return next((each for each in records if _same_place(each, directory)), None)

        found = here([entry.record for entry in self._queue(clusters)])
        # The controller soon forgets a job that has run. A held one is certain to be listed.
        if found is None and not any(option.name == "hold" for option in options):
            found = here(self._accounting(clusters, since, self._user_option()) or [])
        if found is None:
            return None
        return JobRef(
            found.job_id_raw or found.job_id, directory, (found.cluster or "") if clusters else ""
        )

    def release(self, job: JobRef, options: Sequence[Option]) -> None:
        act([*self._scontrol(job, options), "release", job.id])

    def cancel(self, job: JobRef) -> None:
        command = self._commands().cancel
        act([*command, *on(job.cluster), "--verbose", job.id])

    def poll(self, jobs: Sequence[JobRef], since: float) -> dict[JobRef, Observation]:
        by_cluster = defaultdict(list)
        for job in jobs:
            by_cluster[job.cluster].append(job)
        observations = {}
        for cluster, its_jobs in by_cluster.items():
            try:
                observations.update(self._poll_cluster(cluster, its_jobs, since))
            except BotError as error:
                log.warning("a poll of %s failed: %s", cluster or "Slurm", error)
        return observations

    def locate(
        self, jobs: Sequence[JobRef], since: float
    ) -> dict[JobRef, tuple[JobRef, Observation]]:
        words = " ".join(self._commands().poll)
        clusters = "".join(re.findall(r" (?:-M ?|--clusters?[= ])(\S+)", words)[-1:])
        return {
            job: (replace(job, cluster=(seen.record.cluster or "") if clusters else ""), seen)
            for job, seen in self._poll_cluster(clusters, list(jobs), since).items()
        }

    def limits(self, options: Sequence[Option]) -> Limits:
        cluster = (value_of(options, "clusters") or "").partition(",")[0]
        scontrol = self._scontrol(JobRef("", Path(), cluster), options)
        sinfo = [self._beside_squeue("sinfo"), *on(cluster), "--all", "--noheader", "--exact"]
        return partitions.limits(
            self._remembered(*scontrol, "--all", "--oneliner", "show", "partition"),
            self._remembered(*sinfo, f"--format={partitions.SINFO_FORMAT}"),
            value_of(options, "partition"),
        )

    def counts_page_cache(self) -> bool:
        return counts_page_cache(self.settings())

    def profiler_problem(self, *, merged_here: bool) -> str | None:
        settings = self.settings()
        if "hdf5" not in settings.get("AcctGatherProfileType", ""):
            return "the cluster does not use Slurm's HDF5 profile plugin"
        if merged_here and not shutil.which(self._beside_squeue("sh5util")):
            return "`sh5util` is not installed on the bot's host"
        directory = settings.get("ProfileHDF5Dir", "")
        if merged_here and not os.access(directory, os.X_OK):
            return f"the bot's host can't reach the profile directory `{directory}`"
        return None

    def merge_profile(self, job: JobRef, destination: Path) -> None:
        # sh5util leaves files where it runs, and exits with 0 even if it found nothing.
        with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
            merged = Path(scratch, "merged.h5")
            run([self._beside_squeue("sh5util"), "-j", job.id, "-o", merged], Path(scratch))
            if merged.exists():
                merged.replace(destination)

    def settings(self) -> dict[str, str]:
        """What `scontrol show config` says."""
        shown = self._remembered(*self._scontrol(None, ()), "show", "config")
        return parse_settings(shown)

    def _commands(self) -> _Commands:
        if self._config is None:
            return _Commands()
        config = self._config()
        build, manager = config.buildenv, config.job_manager
        # It starts in the job directory, where a relative path would be the pull request's.
        program, *arguments = build.submit_command
        return _Commands(
            [str(config.directory / program) if "/" in program else program, *arguments],
            build.cancel_command,
            manager.poll_command,
            manager.scontrol_command,
            manager.job_user,
        )

    def _remembered(self, *command: str) -> str:
        """The output of a command whose answer rarely changes."""
        known = self._answers.get(command)
        if known is None or time.monotonic() - known[0] > _SETTINGS_FRESH_S:
            known = self._answers[command] = time.monotonic(), run(command)
        return known[1]

    def _poll_cluster(
        self, cluster: str, jobs: list[JobRef], since: float
    ) -> dict[JobRef, Observation]:
        listed, held = defaultdict(list), defaultdict(list)
        for entry in self._queue(cluster):
            listed[entry.record.job_id_raw].append(entry)
            if entry.reason == "JobHeldUser" and entry.record.state == "PENDING":
                held[entry.record.work_dir, entry.record.name].append(entry.record.job_id)
        observations = {}
        for job in jobs:
            ours = (each for each in listed[job.id] if _same_place(each.record, job.directory))
            if found := next(ours, None):
                over = is_final(found.record.state)
                alike = held.get((found.record.work_dir, found.record.name), ())
                twins = tuple(replace(job, id=other) for other in alike if other != job.id)
                observations[job] = Observation(
                    found.record, found.reason, found.restarts, over, twins=twins
                )
            else:
                observations[job] = Observation(JobRecord(job.id), over=True)
        over_jobs = [job for job, seen in observations.items() if seen.over]
        for start in range(0, len(over_jobs), IDS_PER_CALL):
            batch = over_jobs[start : start + IDS_PER_CALL]
            observations.update(self._settle(cluster, {j: observations[j] for j in batch}, since))
        return observations

    def _settle(
        self, cluster: str, over: dict[JobRef, Observation], since: float
    ) -> dict[JobRef, Observation]:
        try:
            records = self._accounting(cluster, since, f"--jobs={','.join(j.id for j in over)}")
        except BotError as error:
            log.warning("sacct failed: %s", error)
            return {}
        if records is None:
            return {job: replace(seen, settled=True) for job, seen in over.items()}
        by_id = defaultdict(list)
        for record in sorted(records, key=lambda record: record.submit or 0):
            by_id[record.job_id].append(record)
        settled = {}
        for job, seen in over.items():
            attempts = [each for each in by_id[job.id] if _same_place(each, job.directory)]
            # Accounting may be one attempt behind the controller.
            if len(attempts) > seen.requeues and _is_whole(attempts[-1], seen.record):
                settled[job] = replace(
                    seen, record=attempts[-1], requeues=len(attempts) - 1, settled=True
                )
        return settled

    def _queue(self, clusters: str) -> list[queue.QueueEntry]:
        command = [*self._commands().poll, *on(clusters), "--noheader", "--all"]
        command += [self._user_option(), "--states=all", f"--Format={queue.FORMAT}"]
        return list(queue.parse_squeue(run(command)))

    def _accounting(self, clusters: str, since: float, selection: str) -> list[JobRecord] | None:
        """None on a cluster without accounting."""
        program, since = self._beside_squeue("sacct"), since - CLOCK_MARGIN_S
        try:
            return list(sacct_records(*on(clusters), selection, since=since, program=program))
        except NoAccountingError:
            return None

    def _scontrol(self, job: JobRef | None, options: Sequence[Option]) -> list[str]:
        cluster = job.cluster if job else ""
        values = {
            "jobid": job.id if job else "",
            "cluster": cluster,
            "partition": value_of(options, "partition") or "",
            "state": "PENDING",
            "reason": "JobHeldUser",
        }
        command = self._commands().scontrol
        if not any("%(cluster)s" in word for word in command):
            command = (*command, *on(cluster))
        elif not cluster:
            # The host's own cluster needs no name, so drop the option along with its value.
            at = next(index for index, word in enumerate(command) if "%(cluster)s" in word)
            start = at if command[at].startswith("-") else max(1, at - 1)
            command = (*command[:start], *command[at + 1 :])
        return [re.sub(r"%\((\w+)\)s", lambda m: values.get(m[1], m[0]), word) for word in command]

    def _user_option(self) -> str:
        return f"--user={self._commands().user or getpass.getuser()}"

    def _beside_squeue(self, program: str) -> str:
        return beside(self._commands().poll[0], program)


def _is_whole(accounted: JobRecord, queued: JobRecord) -> bool:
    """After an outage slurmdbd may hear of a job's end first, and show it as never started."""
    has_run = bool(queued.node_list) or accounted.state in ("COMPLETED", "TIMEOUT", "OUT_OF_MEMORY")
    return is_final(accounted.state) and (bool(accounted.node_list) or not has_run)


def _same_place(record: JobRecord, directory: Path) -> bool:
    return record.work_dir is not None and (
        record.work_dir == str(directory) or Path(record.work_dir).resolve() == directory.resolve()
    )
