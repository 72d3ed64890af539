"""What a build by the bot's own builder has: a staging directory, and its installations."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tools.model.estimate import Reason, Software
from tools.model.failure import Cause
from tools.model.final_report import EasyconfigUsage
from tools.slurm.options import Option

# Only a sync has the last two, since it does not install all at once.
Stage = Literal[
    "waiting",
    "building",
    "built",
    "reused",
    "failed",
    "blocked",
    "cancelled",
    "installed",
    "packed",
]
STAGED: tuple[Stage, ...] = ("built", "reused", "installed", "packed")


@dataclass(frozen=True)
class Live:
    """When an installation went into the live stack, and on whose word, if that is known."""

    at: float
    by: str


@dataclass
class Installation:
    """One easyconfig in one build."""

    easyconfig: str
    needs: tuple[str, ...]
    reason: Reason
    module: str
    # Where it is staged. As a Path, it would be most of the cost of loading many.
    directory: str
    # Of all that goes into it. While this is the same, a later build may reuse it.
    key: str
    software: Software | None = None
    replaces: bool = False
    # Only this group may use it, or read its logs.
    group: str = ""
    # Within a build, a dependency has a lower id than what needs it.
    id: int = 0
    # Those with the same number share a job, and need only lower numbers.
    batch: int = 0
    # The share by which its job can take longer without delaying the build.
    slack: float = 0
    stage: Stage = "waiting"
    # Of the job that has it now, or that built it or failed at it.
    job_id: int = 0
    # That job's, once it has begun on this easyconfig.
    job_name: str = ""
    usage: EasyconfigUsage | None = None
    cause: Cause | None = None
    # The name of the software whose failure blocks it.
    blocked_by: str = ""
    # Of the staged files.
    digest: str = ""
    live: Live | None = None
    # Empty once nothing is to be tested. A sync's `held` ones wait for its last tests.
    tests: Literal["", "due", "running", "held"] = ""

    @property
    def is_staged(self) -> bool:
        return self.stage in STAGED

    @property
    def is_open(self) -> bool:
        return self.stage in ("waiting", "building")


@dataclass(frozen=True)
class LiveState:
    """A module's files in the live stack."""

    paths: tuple[str, ...]
    # Empty if there were none.
    fingerprint: str


@dataclass(frozen=True)
class FirstFormat:
    """What it takes to install files that version 1.1 staged. See tools/builder/first_format.py."""

    software_dir: str
    modules_dir: str
    against: dict[str, LiveState]


@dataclass
class Staging:
    directory: Path
    installpath: Path
    # Those of all its jobs, before rules and sizing.
    options: tuple[Option, ...] = ()
    # What the hook added or changed, and the names of the options that it took away.
    hook_options: tuple[Option, ...] = ()
    hook_removed: tuple[str, ...] = ()
    has_easystacks: bool = True

    # The rest comes from the first job.
    is_surveyed: bool = False
    # Why there is nothing that could be built.
    cause: Cause | None = None
    # The entries that the stack has already.
    installed: tuple[str, ...] = ()
    # Where EasyBuild puts `software`, `modules`, `data`, its `archive` and its `locks`.
    roots: dict[str, str] = field(default_factory=dict)
    # The directory in `modules` that has every module.
    modules_suffix: str = ""
    # Those of the roots that the node saw.
    present: tuple[str, ...] = ()
    # Plain text: why it can't be installed.
    test_only: str = ""
    # Plain text.
    warnings: tuple[str, ...] = ()
    first_format: FirstFormat | None = None
