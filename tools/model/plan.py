"""A build by the bot's own builder. It has no job of its own: each of its jobs is a `Part`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tools.model.graph import Reason, Software
from tools.model.report import Excerpt, Kind
from tools.slurm.options import Option, Requested

Stage = Literal["waiting", "building", "built", "reused", "failed", "blocked", "cancelled"]


@dataclass(frozen=True)
class Attempt:
    """A job that the bot started by itself, after another had died."""

    number: int
    of: int
    # Plain text.
    reason: str
    # Its memory and time, which overrule all other sources.
    options: tuple[Option, ...]
    # What the first attempt would have asked for without sizing.
    unsized: Requested


@dataclass(frozen=True)
class Part:
    """A job's place in a build by the bot's own builder."""

    # The id of that build.
    of: int
    # The ids of the parts that must succeed first.
    after: tuple[int, ...] = ()
    # It finds out what is missing, and with `builds_all` goes on to build that.
    surveys: bool = False
    builds_all: bool = False
    is_parallel: bool = False
    # Once it has died: how to try again.
    retry: Attempt | None = None


@dataclass
class Installation:
    easyconfig: str
    needs: tuple[str, ...]
    reason: Reason
    module: str
    # Under the software's directory.
    subdir: str
    # Where it is staged. As a Path, it would be most of the cost of loading a large plan.
    directory: str
    # Of all that goes into it. While this is the same, a later build may reuse it.
    key: str
    software: Software | None = None
    # Of the staged files.
    digest: str = ""
    stage: Stage = "waiting"
    # Plain text: why it failed, or the name of the software that blocks it.
    problem: str = ""
    expected_s: float | None = None
    # The id of the part that has it now.
    part: int = 0
    attempt: Attempt | None = None
    job: str = ""
    start: float = 0
    end: float = 0
    cores: float | None = None
    granted_cores: int | None = None
    peak_bytes: int | None = None
    granted_bytes: int | None = None
    replaces: bool = False
    # Only this group may use it, or read its logs.
    group: str = ""

    @property
    def is_staged(self) -> bool:
        return self.stage in ("built", "reused")

    @property
    def is_open(self) -> bool:
        return self.stage in ("waiting", "building")


@dataclass(frozen=True)
class LiveState:
    """A module's files in the live stack, as the first job of version 1.1 saw them."""

    paths: tuple[str, ...]
    # Empty if there were none.
    fingerprint: str


@dataclass(frozen=True)
class Failure:
    """What the comment shows of an easyconfig that failed, or without one, of the first job."""

    easyconfig: str
    excerpts: tuple[Excerpt, ...]
    # Plain text.
    next_step: str = ""
    charts: str = ""
    plot: Path | None = None
    kind: Kind | None = None
    line: str = ""
    # The id of the part that it failed in.
    part: int = 0
    was_killed: bool = False


@dataclass
class Totals:
    """Of the jobs that have run. A grant counts towards efficiency only if its use was measured."""

    jobs: int = 0
    core_s: float = 0
    measured_core_s: float = 0
    used_core_s: float = 0
    byte_s: float = 0
    measured_byte_s: float = 0
    peak_byte_s: float = 0


@dataclass
class Plan:
    staging: Path
    installpath: Path
    # What the hook added or changed, and the names of the options that it took away.
    hook_options: tuple[Option, ...] = ()
    hook_removed: tuple[str, ...] = ()
    queue_wait_s: float = 0

    # From the first job. Dependencies come first.
    is_surveyed: bool = False
    installations: list[Installation] = field(default_factory=list)
    installed: tuple[str, ...] = ()
    # Where EasyBuild puts `software`, `modules`, `data`, its `archive` and its `locks`.
    roots: dict[str, str] = field(default_factory=dict)
    # The directory in `modules` that has every module.
    modules_suffix: str = ""
    # Those of the roots that the node saw.
    present: tuple[str, ...] = ()
    # These three only for a build that version 1.1 began. See tools/builder/first_format.py.
    software_dir: str = ""
    modules_dir: str = ""
    against: dict[str, LiveState] = field(default_factory=dict)
    # Plain text: why it can't be installed; why there is no graph.
    test_only: str = ""
    problem: str = ""
    # That problem says what an admin has to change.
    needs_admin: bool = False

    parts_made: int = 0
    open_parts: list[int] = field(default_factory=list)
    # Those that ended in a way that keeps Slurm from starting the parts after them.
    failed_parts: list[int] = field(default_factory=list)
    # The ids of all parts that got a job, by job id.
    jobs: dict[str, int] = field(default_factory=dict)
    totals: Totals = field(default_factory=Totals)
    failures: list[Failure] = field(default_factory=list)
    # Plain text.
    notes: list[str] = field(default_factory=list)

    def in_stage(self, *stages: Stage) -> list[Installation]:
        return [each for each in self.installations if each.stage in stages]

    def replaces(self, installation: Installation) -> bool:
        live = self.against.get(installation.module)
        return installation.replaces or bool(live and live.fingerprint)

    def plotted_failures(self) -> list[Failure]:
        """Each takes a screen. A plot explains a kill, and says little about a compile error."""
        plotted = list({each.plot: each for each in reversed(self.failures) if each.plot}.values())
        killed = [each for each in plotted if each.was_killed]
        return killed[-2:] or plotted[-1:]
