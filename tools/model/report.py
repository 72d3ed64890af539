"""What is known about a build after its job. New fields need a default."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord

Verdict = Literal["SUCCESS", "FAILURE", "UNKNOWN"]
Outcome = Literal["completed", "failed", "unfinished"]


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


@dataclass(frozen=True)
class Excerpt:
    title: str
    text: str


class Kind(StrEnum):
    """Of a failure. These words are stored and shown."""

    DOWNLOAD = "download failed"
    CHECKSUM = "wrong checksum"
    DEPENDENCY = "missing dependency"
    PATCH = "a patch does not apply"
    CONFIGURE = "configure error"
    COMPILE = "compile error"
    LINK = "link error"
    TESTS = "its tests failed"
    SANITY = "sanity check failed"
    MEMORY = "a compiler was killed for lack of memory"
    DISK = "disk full or quota exceeded"
    LOCK = "the installation is locked"
    RATE_LIMIT = "rate limit"
    TEST_STEP = "the test step failed"
    SITE = "the site's set-up is in the way"
    REPLACED = "a dependency was replaced"


@dataclass(frozen=True)
class Cause:
    # Empty if it is not known, or if none had begun.
    easyconfig: str
    # None when unsure.
    kind: Kind | None
    # The line that matters, and for some kinds a line or two more. Scrubbed.
    line: str
    excerpts: tuple[Excerpt, ...]
    # EasyBuild's own.
    log: Path | None = None


@dataclass(frozen=True)
class StoppedAt:
    easyconfig: str
    step: str


@dataclass(frozen=True)
class Earlier:
    """What a piece of software usually takes on a node type."""

    duration_s: float
    peak_bytes: int | None


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    ending: Ending | None = None
    # Accounting's record, corrected by the profile.
    usage: JobRecord | None = None
    test_verdict: Verdict | None = None
    # That is why there is no result file, or only a part of it.
    disk_was_full: bool = False
    # A process was killed for lack of memory, and the job went on to its end.
    survived_kill: bool = False
    artefacts: tuple[str, ...] = ()
    # By artefact: its SHA-256, or nothing if it was not there. An earlier release recorded none.
    checksums: dict[str, str] = field(default_factory=dict)
    stopped_at: StoppedAt | None = None
    # Those of all causes.
    excerpts: tuple[Excerpt, ...] = ()
    causes: tuple[Cause, ...] = ()
    # Plain text: shell commands that repeat a failure by hand.
    reproduce: str = ""
    easyconfigs: tuple[EasyconfigUsage, ...] = ()
    # By easyconfig.
    earlier: dict[str, Earlier] = field(default_factory=dict)
    # These three are plain text.
    next_step: str = ""
    advice: tuple[str, ...] = ()
    regressions: tuple[str, ...] = ()
    # The sbatch options, by name, for which those texts give a value.
    advised: tuple[str, ...] = ()
    charts: str = ""
    # The picture in the job directory is still to be put on the forge.
    plot_wanted: bool = False
    plot_url: str = ""
    # The same for the compressed log.
    log_wanted: bool = False
    log_url: str = ""
    # Plain text: where the figures come from, or why some are missing.
    notes: tuple[str, ...] = ()

    @property
    def cause(self) -> Cause | None:
        """What stopped the build, as opposed to its test step."""
        return next((each for each in self.causes if each.kind is not Kind.TEST_STEP), None)
