"""What the bot has done to a live stack."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tools.model.build import Target
from tools.model.refs import BranchRef, Origin, PullRef


@dataclass(frozen=True)
class Inputs:
    """What an installation was made from. scripts/job/builder/outdated.py compares it."""

    # The SHA-256 of the easyconfig, and of patches, easyblocks and so on, by name.
    checksums: dict[str, str] = field(default_factory=dict)
    # The names of those that came from the repository.
    own: tuple[str, ...] = ()
    # Of its entry. None if it was built as a dependency.
    options: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Written:
    """A path in the live stack that an installation has changed."""

    path: Path
    # It tells whether the path is still as the installation left it.
    mark: str = ""
    # The digest of the copy of what was there before. Empty if there was nothing.
    kept: str = ""
    # Those that it has added to a `.modulerc`.
    lines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Undo:
    """What it takes to roll one installation back."""

    written: tuple[Written, ...]
    # It has the copies, until `clean` removes it.
    directory: Path
    new_directories: tuple[Path, ...]
    # EasyBuild's.
    lock: str
    # Plain text: why it can't be done.
    problem: str = ""


@dataclass
class LogEntry:
    """One module that went into a stack. With `pack`, it was handed to the site as a tarball. A
    `rollback` repeats the entry that it has undone, with its own time and people."""

    at: float
    action: Literal["install", "pack", "rollback"]
    stack: Path
    # The stack's directory that has every module.
    modulepath: Path
    module: str
    easyconfig: str
    target: Target
    origin: Origin
    commit: str
    build_id: int
    requested_by: str
    approved_by: str
    # For a sync that a merge has started.
    merged_pull: PullRef | None = None
    is_dependency: bool = False
    replaces: bool = False
    # Of the entry that was current before.
    earlier_id: int = 0
    # These three are unknown for what releases before 1.3 have staged or installed.
    inputs: Inputs | None = None
    # Of its directory and its module files, by path. They tell if somebody has replaced it since.
    states: dict[Path, str] = field(default_factory=dict)
    undo: Undo | None = None
    id: int = 0

    @property
    def pull(self) -> PullRef | None:
        return self.origin if isinstance(self.origin, PullRef) else self.merged_pull

    def is_of(self, repo: str, branch: str) -> bool:
        """What is empty lets everything through, and so does a pull request for any branch."""
        is_of_repo = repo.lower() in ("", self.origin.repo.lower())
        return is_of_repo and branch in ("", getattr(self.origin, "branch", branch))


# With `unknown`, EasyBuild could not be asked about it.
StackState = Literal["installed", "missing", "outdated", "extra", "unknown"]
GAPS: tuple[StackState, ...] = ("missing", "outdated", "unknown")


@dataclass(frozen=True)
class StackRow:
    easyconfig: str
    # Empty if the easyconfig can't be read.
    module: str
    state: StackState
    # Plain text: why a sync would not build it.
    note: str = ""
    # It is an entry, or a dependency that no entry's own row accounts for.
    is_listed: bool = False
    is_to_be_built: bool = False


@dataclass
class StackView:
    """One comparison of a target's stack with a branch."""

    origin: BranchRef
    target: Target
    stack: Path
    commit: str
    at: float
    build_id: int
    id: int = 0

    @property
    def name(self) -> str:
        """A newer one of the same name takes its place."""
        return f"{self.origin} {self.target.node_type} {self.target.repo_id}"


@dataclass(frozen=True)
class FollowUp:
    """One change to a stack, as the site's `after_install` learns of it."""

    build_id: int
    target: Target
    installpath: Path
    # The directory that has every module.
    modulepath: Path
    modules: tuple[str, ...]
    tarball: str = ""
