"""Jobs as processes on this machine, for as long as this process lives. No limit is enforced."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tools.common.environment import job_environment
from tools.model import JobFiles, JobRef
from tools.scheduler.base import Observation
from tools.slurm.gathering import Gathering
from tools.slurm.options import Option, requested
from tools.slurm.record import JobRecord
from tools.slurm.sinfo import Limits
from tools.slurm.states import is_final


@dataclass
class _Job:
    command: list[str]
    record: JobRecord
    child: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    cancelled: bool = False


class LocalProcesses:
    has_steps = False

    def __init__(self, environment: Callable[[], dict[str, str]] = job_environment) -> None:
        self._environment = environment
        self._ids = itertools.count(1)
        self._jobs: dict[JobRef, _Job] = {}

    def submit(
        self, script: Path, options: Sequence[Option], directory: Path, *arguments: str
    ) -> JobRef:
        job = JobRef(str(next(self._ids)), directory)
        asked = requested(options)
        record = JobRecord(
            job.id,
            state="PENDING",
            submit=int(time.time()),
            cpus=asked.cpus or len(os.sched_getaffinity(0)),
            memory_bytes=asked.memory_bytes,
            node_list=socket.gethostname(),
        )
        self._jobs[job] = _Job(["bash", str(script), *arguments], record)
        if not any(option.name == "hold" for option in options):
            self.release(job, options)
        return job

    def find(self, directory: Path, options: Sequence[Option], since: float) -> JobRef | None:
        return next((job for job in self._jobs if job.directory == directory), None)

    def release(self, job: JobRef, options: Sequence[Option]) -> None:
        local = self._jobs[job]
        if local.record.state != "PENDING":
            return
        like_slurm = {"SLURM_JOB_ID": job.id, "SLURM_CPUS_ON_NODE": str(local.record.cpus)}
        with JobFiles(job.directory, job.id).output.open("wb") as output:
            local.child = subprocess.Popen(
                local.command,
                cwd=job.directory,
                env=self._environment() | like_slurm,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        local.started_at = time.time()
        local.record = replace(local.record, state="RUNNING", start=int(local.started_at))

    def cancel(self, job: JobRef) -> bool:
        local = self._jobs[job]
        if local.child is None:
            local.record = replace(local.record, state="CANCELLED")
        elif local.record.state == "RUNNING":
            # A second cancel kills the job, which has had time to clean up since the first.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(local.child.pid, signal.SIGKILL if local.cancelled else signal.SIGTERM)
            local.cancelled = True
        return True

    def poll(self, jobs: Sequence[JobRef], since: float) -> dict[JobRef, Observation]:
        observations = {}
        for job in jobs:
            local = self._jobs[job]
            _collect(local)
            over = is_final(local.record.state)
            observations[job] = Observation(local.record, over=over, settled=over)
        return observations

    def locate(
        self, jobs: Sequence[JobRef], since: float
    ) -> dict[JobRef, tuple[JobRef, Observation]]:
        return {job: (job, Observation(JobRecord(job.id), over=True)) for job in jobs}

    def limits(self, options: Sequence[Option]) -> Limits:
        return Limits()

    def gathering(self, cluster: str = "") -> Gathering:
        return Gathering()

    def profiler_problem(self, *, merged_here: bool) -> str | None:
        return "the job does not run under Slurm"

    def merge_profile(self, job: JobRef, destination: Path) -> None:
        """Local processes have no profile but the sampler's."""


def _collect(job: _Job) -> None:
    if job.child is None or job.record.state != "RUNNING":
        return
    # Popen.poll would throw the resource usage away.
    pid, wait_status, usage = os.wait4(job.child.pid, os.WNOHANG)
    if not pid:
        return
    status = job.child.returncode = os.waitstatus_to_exitcode(wait_status)
    job.record = replace(
        job.record,
        state="CANCELLED" if job.cancelled else "FAILED" if status else "COMPLETED",
        exit_status=max(status, 0),
        exit_signal=max(-status, 0),
        end=int(time.time()),
        elapsed_s=round(time.time() - job.started_at),
        cpu_used_s=usage.ru_utime + usage.ru_stime,
    )
