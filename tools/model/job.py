"""A job: one submission to the scheduler, or one step of an allocation that packed builds share."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tools.model.cores import TOLERATED_DELAY, FewerCores, slowdown_on
from tools.model.estimate import Estimate
from tools.model.failure import Problem
from tools.model.final_report import Attempt, FinalReport
from tools.model.job_files import JobFiles
from tools.model.job_state import JobState
from tools.model.refs import JobRef
from tools.model.tested import Tested
from tools.slurm.log_path import expanded
from tools.slurm.options import Option, Requested, value_of
from tools.slurm.record import JobRecord

Profiler = Literal["slurm", "sampler", "both", "off"]
CancelReason = Literal[
    "command", "push", "new_base", "closed", "held", "never_starts", "not_needed", "bot_failed"
]


@dataclass(frozen=True)
class Work:
    """What a job is to do."""

    # The easyconfigs that it is asked for, and whether a very large change has more than these.
    named: tuple[str, ...] = ()
    has_more: bool = False
    estimate: Estimate = Estimate()
    # The ids of the jobs that must succeed first.
    after: tuple[int, ...] = ()
    # It asks EasyBuild what is missing, and with `builds_all` goes on to build that.
    surveys: bool = False
    builds_all: bool = False
    # An earlier job has asked, and this one builds a part of what that found.
    is_surveyed: bool = False
    # It builds easyconfigs side by side.
    is_parallel: bool = False
    # It builds nothing, but tests these easyconfigs as they are staged.
    tests: tuple[str, ...] = ()

    @property
    def only_surveys(self) -> bool:
        return self.surveys and not self.builds_all

    @property
    def easyconfigs(self) -> list[str]:
        """For rules and sizing. A named one counts even if the estimate takes it for installed."""
        expected = (each.easyconfig for each in self.estimate.builds)
        return [] if self.only_surveys else list(dict.fromkeys([*expected, *self.named]))


@dataclass(frozen=True)
class Sizing:
    """What earlier builds suggest, whether or not it was applied."""

    options: tuple[Option, ...]
    # Plain text.
    evidence: tuple[str, ...]
    # What the job would ask for without it.
    otherwise: Requested
    cores: FewerCores | None = None


@dataclass
class Setup:
    """How a job is submitted and profiled, apart from its options."""

    script: Path | None = None
    sizing: Sizing | None = None
    # Slurm rejected what sizing had chosen, so the job goes without.
    is_unsized: bool = False
    profiler: Profiler = "off"
    # The event with whose other builds it is to be packed.
    pack_event: int | None = None
    # It merges Slurm's profile on a node.
    merge_job: JobRef | None = None
    merge_job_tried: bool = False


@dataclass(frozen=True)
class Pack:
    """A job's place in a shared allocation, which is known by `directory`."""

    directory: Path
    number: int
    builds: int
    slots: int
    options: tuple[Option, ...]


@dataclass(frozen=True)
class Cancel:
    by: str
    because: CancelReason = "command"


@dataclass(frozen=True)
class Wait:
    """Slurm has not taken the job. Jobs that meet the same limits wait in one `line`."""

    line: str
    # Markdown.
    reason: str
    since: float


@dataclass(frozen=True)
class Progress:
    """Why a job waits or what it is doing, as plain text, and when that was seen."""

    text: str
    at: float
    hopeless: bool = False
    needs_admin: bool = False
    # It runs, but has done nothing for a long time.
    is_stalled: bool = False
    # Of a job that can never start: what it asked for, and where that came from.
    request: str = ""


@dataclass
class Times:
    """0 for what has not happened, or was only seen by the original bot."""

    # An admin's pause first held it back.
    paused: float = 0
    sbatch: float = 0
    # It had its links and metadata, and was let go. One that can't be released is only queued.
    queued: float = 0
    released: float = 0
    starts: list[float] = field(default_factory=list)
    requeues: list[float] = field(default_factory=list)
    # The scheduler was first seen to be done with it.
    seen_over: float = 0
    ended: float = 0

    @property
    def latest(self) -> float:
        return max(self.queued, self.released, *self.starts, *self.requeues)


@dataclass
class Job:
    # A build's first job runs in the build's own directory.
    directory: Path
    work: Work = Work()
    attempt: Attempt | None = None
    id: int = 0
    build_id: int = 0
    state: JobState = JobState.NEW
    # Its next step waits until then.
    not_before: float = 0
    failed_tries: int = 0
    options: list[Option] = field(default_factory=list)
    setup: Setup = field(default_factory=Setup)
    pack: Pack | None = None
    # A packed job's is that of the allocation.
    ref: JobRef | None = None
    # The link that has its name.
    link: Path | None = None
    cancel: Cancel | None = None
    wait: Wait | None = None
    problem: Problem | None = None
    # Plain text.
    warnings: list[str] = field(default_factory=list)
    times: Times = field(default_factory=Times)
    pending_reason: str = ""
    # As people last saw it.
    progress: Progress | None = None
    record: JobRecord | None = None
    report: FinalReport | None = None
    tested: Tested | None = None

    @property
    def files(self) -> JobFiles:
        assert self.ref, "only a submitted job has files"
        return JobFiles(self.directory, self.ref.id)

    @property
    def name(self) -> str:
        """What people call it: the scheduler's id, with `.N` in a pack. Empty until it has one."""
        return self.ref.id + (f".{self.pack.number}" if self.pack else "") if self.ref else ""

    def log_file(self, stream: Literal["output", "error"] = "output") -> Path:
        """`slurm-ID.out`, unless the site's options name another file."""
        pattern = value_of(self.options, stream) or value_of(self.options, "output")
        if not pattern or self.pack:
            return self.files.output
        record = self.record or JobRecord(self.files.job_id)
        return expanded(pattern, replace(record, work_dir=str(self.directory))) or self.files.output

    @property
    def is_announced(self) -> bool:
        """Whether it has reached the queue, from when on its build has a comment."""
        return self.ref is not None and self.state is not JobState.HELD

    @property
    def needed_more_cores(self) -> bool:
        """Than sizing had suggested before the job, going by the job's own profile."""
        fewer = self.setup.sizing and self.setup.sizing.cores
        used = [each for each in self.report.easyconfigs if each.slowdowns] if self.report else []
        if not fewer:
            return False
        slower_s = sum(each.duration_s * slowdown_on(each.slowdowns, fewer.count) for each in used)
        return slower_s > (fewer.slowdown + TOLERATED_DELAY) * sum(each.duration_s for each in used)

    @property
    def succeeded(self) -> bool:
        return self.report is not None and self.report.verdict == "SUCCESS"

    def warn(self, warning: str) -> None:
        if warning and warning not in self.warnings:
            self.warnings.append(warning)
