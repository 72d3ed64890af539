"""What the bot needs from a scheduler."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tools.model import JobRef
from tools.slurm.gathering import Gathering
from tools.slurm.options import Option
from tools.slurm.record import JobRecord
from tools.slurm.sinfo import Limits


@dataclass(frozen=True)
class Observation:
    """What one poll says about one job."""

    record: JobRecord
    reason: str = ""
    requeues: int = 0
    # The scheduler will not run it again.
    over: bool = False
    # Accounting has closed its record, or there is none to wait for.
    settled: bool = False
    # Held duplicates of the job, from an sbatch call that seemed lost but arrived after all.
    twins: tuple[JobRef, ...] = ()
    expected_start: int | None = None
    # The controller does not list it, but accounting calls it unfinished or does not answer.
    unlisted: bool = False
    # It waits for a limit that it exceeds all by itself.
    too_large: bool = False


class Scheduler(Protocol):
    """Every call may raise TemporaryError, which says nothing about any job.

    `since` is a time before the jobs in question were submitted.
    """

    # Whether a job can start parts of itself with srun.
    has_steps: bool

    def submit(
        self, script: Path, options: Sequence[Option], directory: Path, *arguments: str
    ) -> JobRef: ...

    def find(self, directory: Path, options: Sequence[Option], since: float) -> JobRef | None:
        """The job that was submitted from this directory, if a submission's answer was lost."""

    def release(self, job: JobRef, options: Sequence[Option]) -> None: ...

    def cancel(self, job: JobRef) -> bool:
        """False if the scheduler has no such job, or it has ended."""

    def poll(self, jobs: Sequence[JobRef], since: float) -> dict[JobRef, Observation]:
        """A job about which nothing could be learned is left out."""

    def locate(
        self, jobs: Sequence[JobRef], since: float
    ) -> dict[JobRef, tuple[JobRef, Observation]]:
        """Poll jobs whose cluster is not known. Each comes back, with its cluster filled in."""

    def limits(self, options: Sequence[Option]) -> Limits:
        """Those of the partition and the QOS of a job with these options, as far as known."""

    def gathering(self, cluster: str = "") -> Gathering: ...

    def profiler_problem(self, *, merged_here: bool) -> str | None:
        """Why the scheduler's own profiler can't be used, or None if it can."""

    def merge_profile(self, job: JobRef, destination: Path) -> None:
        """Write the scheduler's own profile of the job to `destination`, if there is one."""
