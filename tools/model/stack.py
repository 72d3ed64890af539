"""What the bot has done to a live stack."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tools.model.build import Target
from tools.model.refs import Origin


@dataclass(frozen=True)
class Inputs:
    """What an installation was made from. scripts/job/builder/outdated.py compares it."""

    # The SHA-256 of the easyconfig, and of patches, easyblocks and so on, by name.
    checksums: dict[str, str] = field(default_factory=dict)
    # The names of those that came from the repository.
    own: tuple[str, ...] = ()
    # Of its entry. None if it was built as a dependency.
    options: tuple[str, ...] | None = None


@dataclass
class LogEntry:
    """One module that went into a stack. With `pack`, it was handed to the site as a tarball."""

    at: float
    action: Literal["install", "pack"]
    stack: Path
    module: str
    easyconfig: str
    target: Target
    origin: Origin
    commit: str
    build_id: int
    requested_by: str
    approved_by: str
    # None for what releases before 1.3 staged.
    inputs: Inputs | None = None
    # Of its directory and its module files, by path. They tell if somebody has replaced it since.
    states: dict[Path, str] = field(default_factory=dict)
    id: int = 0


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
