"""Write a prepared run to its directory, and hand it to Slurm or to local processes."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from tasks.runs.prepare import PreparedRun
from tools.common.environment import own_job_environment
from tools.common.errors import BotError, TemporaryError
from tools.container import write_launcher
from tools.runs.batch_script import write_batch_script
from tools.runs.directory import Run, Submission
from tools.scheduler.local import LocalProcesses
from tools.scheduler.slurm import Slurm
from tools.slurm.client import Client
from tools.slurm.job_id import JobId
from tools.slurm.options import value_of


def submit(prepared: PreparedRun) -> Run:
    run, submission, script = _write_submission(prepared)
    scheduler, since = Slurm(lambda: Client(job_environment=_environment)), time.time()
    try:
        job = scheduler.submit(script, prepared.options, script.parent)
    except BotError as error:
        # Any failure may have come after Slurm took the job, which then needs its directory.
        found = None
        with contextlib.suppress(BotError):
            found = scheduler.find(script.parent, prepared.options, since)
        if found is None and not isinstance(error, TemporaryError):
            _discard(run, submission)
            raise
        if found is None:
            raise BotError(
                "Slurm did not say whether it took the job.",
                "If `squeue --me` lists it, follow it by its id. "
                f"If not, run `eessi-bot run --rerun {run.path}`.",
                error.detail,
            ) from error
        job = found
    run.save(replace(submission, job_id=str(JobId(job.id, job.cluster))))
    return run


@contextlib.contextmanager
def run_locally(prepared: PreparedRun) -> Iterator[tuple[Run, "LocalRun"]]:
    run, _, script = _write_submission(prepared)
    with run.running_locally():
        processes = LocalRun(script, value_of(prepared.options, "cpus-per-task") or "1")
        try:
            yield run, processes
        finally:
            processes.stop()


class LocalRun:
    def __init__(self, script: Path, cpus_per_task: str) -> None:
        # Inside someone's job, Slurm's variables would describe that job.
        environment = {k: v for k, v in own_job_environment().items() if k[:6] != "SLURM_"}
        environment.pop("SLURMD_NODENAME", None)
        environment["SLURM_CPUS_PER_TASK"] = cpus_per_task
        self._scheduler = LocalProcesses(lambda: environment)
        self._job = self._scheduler.submit(script, (), script.parent)

    def is_over(self) -> bool:
        return self._scheduler.poll([self._job], 0)[self._job].over

    def stop(self) -> None:
        """Returns when the workers have recorded how their tasks ended."""
        if not self.is_over():
            self._scheduler.cancel(self._job)
        while not self.is_over():
            time.sleep(0.05)


def _environment() -> dict[str, str]:
    """The job's own output belongs in its submission's directory."""
    moved = ("SBATCH_OUTPUT", "SBATCH_ERROR")
    return {name: value for name, value in own_job_environment().items() if name not in moved}


def _write_submission(prepared: PreparedRun) -> tuple[Run, Submission, Path]:
    submission = prepared.submission
    if submission.number > 1 and prepared.directory:
        run = Run.open(prepared.directory)
    else:
        run = Run.create(prepared.directory, prepared.tasks, submission.compact)
    directory = run.submission_directory(submission.number)
    try:
        # Of two reruns at once, only one can make it.
        directory.mkdir()
        if prepared.container:
            prefix = [str(write_launcher(directory, prepared.container)), "--"]
            submission = replace(submission, container=asdict(prepared.container), prefix=prefix)
        script = write_batch_script(directory, submission, prepared.tasks, prepared.slots or 1)
        run.save(submission)
    except FileExistsError as error:
        raise BotError(
            f"Another rerun has just made `{directory}`.",
            "Follow that one. If it was interrupted, remove this directory.",
        ) from error
    except OSError as error:
        _discard(run, submission)
        raise BotError(f"`{directory}` can't be written: {error.strerror}.") from error
    return run, submission, script


def _discard(run: Run, submission: Submission) -> None:
    """So that the corrected command can use the same directory."""
    shutil.rmtree(run.submission_directory(submission.number), ignore_errors=True)
    if submission.number == 1:
        run.remove_unused()
