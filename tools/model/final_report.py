"""What is known about a job after its end."""

from dataclasses import dataclass, field
from typing import Literal

from tools.model.cores import Slowdowns
from tools.model.failure import Cause, Kind
from tools.slurm.ending import Ending
from tools.slurm.options import Option, Requested
from tools.slurm.record import JobRecord

Verdict = Literal["SUCCESS", "FAILURE", "UNKNOWN"]
Outcome = Literal["completed", "failed", "unfinished"]


@dataclass(frozen=True)
class Earlier:
    """What a piece of software usually takes on a node type."""

    duration_s: float
    peak_bytes: int | None


@dataclass(frozen=True)
class EasyconfigUsage:
    """`cores` is a mean. It and the peak are None if no sample fell within the easyconfig."""

    easyconfig: str
    duration_s: float
    cores: float | None
    peak_rss_bytes: int | None
    outcome: Outcome
    last_step: str
    # With a shared page counted for each process, as Slurm does without cgroups.
    summed_rss_bytes: int = 0
    slowdowns: Slowdowns = ()
    usual: Earlier | None = None
    # The rest is filled in for an installation, since each may have had another job.
    start: float = 0
    granted_cores: int | None = None
    granted_bytes: int | None = None

    @property
    def end(self) -> float:
        return self.start + self.duration_s


@dataclass(frozen=True)
class StoppedAt:
    easyconfig: str
    step: str


@dataclass(frozen=True)
class Advice:
    # Plain text.
    text: str
    # The sbatch option that follows it, if there is one.
    option: str = ""
    # The one that caused it, if that is known.
    easyconfig: str | None = None


@dataclass(frozen=True)
class Attempt:
    """A job that the bot starts by itself, after another has died."""

    number: int
    of: int
    # Plain text.
    reason: str
    # Its memory, time and sized cores, which overrule all other sources.
    options: tuple[Option, ...]
    # What the first attempt would have asked for without sizing.
    unsized: Requested
    # Those of the options that give it more, as they are written.
    increase: str = ""


@dataclass(frozen=True)
class FinalReport:
    verdict: Verdict
    ending: Ending | None = None
    # Accounting's record, corrected by the profile.
    usage: JobRecord | None = None
    test_verdict: Verdict | None = None
    # That is why there is no result file, or only a part of it.
    disk_was_full: bool = False
    # A process was killed for lack of memory, and the job went on to its end.
    survived_kill: bool = False
    # Markdown, from the repository's check scripts. Empty where the original bot has shown them.
    description: str = ""
    test_description: str = ""
    artefacts: tuple[str, ...] = ()
    # By artefact: its SHA-256, or nothing if it was not there.
    checksums: dict[str, str] = field(default_factory=dict)
    stopped_at: StoppedAt | None = None
    causes: tuple[Cause, ...] = ()
    easyconfigs: tuple[EasyconfigUsage, ...] = ()
    advice: tuple[Advice, ...] = ()
    # How to try again. Its build decides what that attempt builds.
    retry: Attempt | None = None
    # These three are plain text. The notes say where the figures come from, or why some lack.
    next_step: str = ""
    regressions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def cause(self) -> Cause | None:
        """What stopped the build, as opposed to its test step."""
        return next((each for each in self.causes if each.kind is not Kind.TEST_STEP), None)
