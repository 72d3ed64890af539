"""What one easyconfig's build has written into its view of the stack.

    N/changes.json   a `Changes`. Its SHA-256 is the installation's digest in the store
    N/root/PATH      each item, below the absolute path that it has in the live stack
    N/sources/M      what it has downloaded, in the order of `Changes.sources`

scripts/job/builder/changes.py writes them.
"""

import hashlib
import runpy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from tools.common import safe_files
from tools.common.bundled import JOB_SCRIPTS
from tools.common.errors import BotError
from tools.common.units import MIB
from tools.model import Inputs, Installation, Staging

_MAX_CHANGES_BYTES = 32 * MIB

# `fill` adds what a directory lacks, and `append` adds lines to a `.modulerc`.
How = Literal["replace", "fill", "append"]


class StaleError(BotError):
    """What a build has staged can never be installed, since it or the stack has changed."""


@dataclass(frozen=True)
class StagedBuild:
    id: int
    staging: Staging
    # Dependencies come first.
    installations: Sequence[Installation]


class Directory(BaseModel):
    path: Path
    mode: int
    # With -1, it gets the group that is usual there.
    gid: int
    # Otherwise, one that is there already keeps its permissions.
    is_changed: bool = False


class Item(BaseModel):
    """A file, a link, or a whole tree."""

    path: Path
    how: How
    digest: str
    # For `append`: how much of the file was there before.
    base_bytes: int = 0
    # From the default ACL in the live stack. A directory that EasyBuild has kept does not.
    inherits: bool = True


class Source(BaseModel):
    """A download, and its place in the site's source path."""

    path: Path
    sha256: str
    directory_mode: int
    # With any other than -1, only that group may read it.
    gid: int


class Changes(BaseModel):
    directories: list[Directory]
    items: list[Item]
    removed: list[Path] = []
    # States by path: of what it has loaded, and of its own directory and module files.
    rests_on: dict[Path, str] = {}
    before: dict[Path, str] = {}
    after: dict[Path, str] = {}
    # EasyBuild's lock. Empty if the site ignores locks.
    lock: str = ""
    inputs: Inputs | None = None
    sources: list[Source] = []


class Staged:
    """`top` is the staged stand-in for the live directory `live_top`."""

    def __init__(self, module: str, changes: Changes, top: Path, live_top: Path = Path("/")):
        self.module, self.changes = module, changes
        self.top, self._live_top = top, live_top

    def source_of(self, path: Path) -> Path:
        return self.top / path.relative_to(self._live_top)

    def in_order(self) -> list[Item]:
        """The software comes before its module, and that before the links and aliases to it."""

        def rank(item: Item) -> tuple[bool, bool, bool]:
            source = self.source_of(item.path)
            return item.how == "append", source.is_symlink(), not source.is_dir()

        return sorted(self.changes.items, key=rank)

    def is_live(self) -> bool:
        return all(state_of(path) == state for path, state in self.changes.after.items())

    def copy(self, item: Item, destination: Path | None) -> None:
        """What is checked is what is copied. Without a destination, it is only checked."""
        try:
            digest = copy(self.source_of(item.path), destination, item.inherits)
        except FileNotFoundError as error:
            if not Path(error.filename).is_relative_to(self.top):
                raise
            digest = ""
        if digest != item.digest:
            raise changed(self.module)


def read(installation: Installation) -> Staged:
    directory = Path(installation.directory)
    content = safe_files.read_whole(directory / "changes.json", _MAX_CHANGES_BYTES)
    if content is None:
        raise gone(installation.module)
    if hashlib.sha256(content).hexdigest() != installation.digest:
        raise changed(installation.module)
    return Staged(installation.module, Changes.model_validate_json(content), directory / "root")


def gone(module: str) -> BotError:
    return StaleError(f"The staged files of `{module}` are gone.")


def changed(module: str) -> BotError:
    return StaleError(f"The staged files of `{module}` have changed since the build.")


def copy(source: Path, destination: Path | None = None, inherits: bool = True) -> str:
    paths = str(source), destination and str(destination)
    return str(_job_code("copying")["copy"](*paths, inherits=inherits))


def state_of(path: Path) -> str:
    return str(_job_code("live")["state_of"](str(path)))


def with_added_lines(present: bytes, written: bytes, base_bytes: int) -> bytes:
    return bytes(_job_code("live")["with_added_lines"](present, written, base_bytes))


def modules_needing(modulepath: Path, module: str) -> list[str]:
    return list(_job_code("dependents")["Modules"](str(modulepath)).needing(module))


@cache
def _job_code(name: str) -> dict[str, Any]:
    """The very code with which the jobs take their digests and states."""
    return runpy.run_path(str(JOB_SCRIPTS / "builder" / f"{name}.py"))
