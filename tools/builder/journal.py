"""The steps of an installation, written down first, so that a crash leaves nothing half done.

Each file or tree is copied to a hidden draft beside its place. Until the journal is committed,
an interruption is undone. After that, only renames are left, and it is finished.
"""

import ctypes
import errno
import logging
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, Field

from tools.builder.staged import Directory, How, with_added_lines
from tools.common import trees
from tools.model import Undo

log = logging.getLogger(__name__)

_libc = ctypes.CDLL(None, use_errno=True)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_ACL = "system.posix_acl_access"


# `remove` takes a path away, and `trim` takes lines out of a `.modulerc`.
Undoing = Literal["remove", "trim"]


class Step(BaseModel):
    path: Path
    draft: Path
    how: How | Undoing
    base_bytes: int = 0
    lines: tuple[str, ...] = ()
    # The draft's. After a swap, it tells which of two directories is the new one.
    inode: int = 0


class Journal(BaseModel):
    build_id: int
    approved_by: str = ""
    started_at: float = Field(default_factory=time.time)
    token: str = Field(default_factory=lambda: secrets.token_hex(6))
    # Directories that were there at the start. While one is missing, the stack is not mounted.
    anchors: set[Path] = set()
    # Parents come first.
    new_directories: list[Directory] = []
    changed_directories: list[Directory] = []
    locks: list[Path] = []
    steps: list[Step] = []
    removed: list[Path] = []
    # These go if nothing is left in them.
    emptied: list[Path] = []
    # Of the build's, those that it installs, each with what it takes to undo that.
    modules: list[str] = []
    undos: dict[str, Undo] = {}
    # It has the copies of what is replaced, or of what a rollback brings back.
    kept: Path | None = None
    # For a rollback: the id of the entry in the stack's log.
    undoes: int = 0
    is_committed: bool = False
    was_interrupted: bool = False

    def hidden_name(self, suffix: object) -> str:
        """Neither modules tool lists such a name."""
        return f".eessi-bot-{self.token}-{suffix}~"

    def save(self, file: Path) -> None:
        draft = file.with_suffix(".draft")
        with draft.open("w") as opened:
            opened.write(self.model_dump_json())
            opened.flush()
            os.fsync(opened.fileno())
        draft.replace(file)
        descriptor = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def make_directories(self) -> None:
        for each in self.new_directories:
            with suppress(FileExistsError):
                each.path.mkdir()
                _set_permissions(each)

    def take_lock(self, lock: Path) -> None:
        """EasyBuild's is a directory. A link to one stops `eb` too, and says whose it is."""
        owner = lock.with_name(self.hidden_name("lock"))
        owner.mkdir(parents=True, exist_ok=True)
        lock.symlink_to(owner.name)

    def commit(self, file: Path) -> None:
        drafts = [each for each in self.steps if each.how not in get_args(Undoing)]
        for step in drafts:
            step.inode = step.draft.lstat().st_ino
        kept = [self.kept] if self.kept and self.kept.exists() else []
        _sync([*(step.draft.parent for step in drafts), *kept])
        self.is_committed = True
        self.save(file)

    def check_anchors(self) -> None:
        for each in sorted(self.anchors):
            each.stat()

    def carry_out(self) -> None:
        """It can be repeated."""
        for step in self.steps:
            if step.how == "remove":
                with suppress(FileNotFoundError):
                    step.path.rename(step.draft)
            elif step.how == "trim":
                _trim(step)
            elif not os.path.lexists(step.draft):
                step.path.lstat()  # otherwise, somebody has removed the draft
            elif step.how == "append":
                _append(step)
            elif step.how == "fill":
                _fill(step.draft, step.path)
            else:
                _replace(step)
        for path in self.removed:
            path.unlink(missing_ok=True)
        for each in self.changed_directories:
            _set_permissions(each)
        _sync(trees.nearest_directory(step.path.parent) for step in self.steps)

    def clean_up(self) -> None:
        for path in (each for step in self.steps for each in (step.draft, _old(step))):
            try:
                trees.remove(path)
            except OSError as error:
                # On NFS, a file that somebody still runs can't be removed.
                log.warning("%s is no longer needed, but can't be removed: %s", path, error)
        owner = self.hidden_name("lock")
        for lock in self.locks:
            if lock.is_symlink() and str(lock.readlink()) == owner:
                lock.unlink()
        for directory in {lock.parent for lock in self.locks}:
            trees.remove(directory / owner)
        if self.kept and self.is_committed == bool(self.undoes):
            with suppress(OSError):  # `clean` will try again
                trees.remove(self.kept)
        made = [each.path for each in self.new_directories]
        for directory in sorted(self.emptied if self.is_committed else made, reverse=True):
            with suppress(OSError):  # somebody else may use it by now
                directory.rmdir()


def _set_permissions(directory: Directory) -> None:
    if directory.gid not in (-1, directory.path.stat().st_gid):
        os.chown(directory.path, -1, directory.gid)
    if stat.S_IMODE(directory.path.stat().st_mode) != directory.mode:
        directory.path.chmod(directory.mode)


def _old(step: Step) -> Path:
    return step.draft.with_name(f"{step.draft.name}old~")


def _replace(step: Step) -> None:
    if os.path.lexists(step.path) and stat.S_ISDIR(step.path.lstat().st_mode):
        if step.path.lstat().st_ino == step.inode or _swap(step.draft, step.path):
            return
        step.path.rename(_old(step))
    step.draft.replace(step.path)


def _swap(one: Path, other: Path) -> bool:
    """At once. False where the file system can't, as most network file systems."""
    if not hasattr(_libc, "renameat2"):
        return False
    if not _libc.renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE):
        return True
    number = ctypes.get_errno()
    if number not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(number, os.strerror(number), str(other))
    return False


def _fill(draft: Path, path: Path) -> None:
    if not os.path.lexists(path):
        draft.rename(path)
    elif draft.is_dir() and not draft.is_symlink():
        for each in list(draft.iterdir()):
            _fill(each, path / each.name)


def _append(step: Step) -> None:
    """In place, as EasyBuild does it, so that the file keeps its owner and permissions."""
    written = step.draft.read_bytes()
    if step.path.exists() or step.base_bytes:
        with step.path.open("a+b") as file:
            file.seek(0)
            present = file.read()
            file.write(with_added_lines(present, written, step.base_bytes)[len(present) :])
    else:
        step.draft.replace(step.path)


def _trim(step: Step) -> None:
    """The lines go as one block, since Tcl has some, such as `}`, that others need too."""
    if not step.path.exists():
        return
    present, ours = step.path.read_bytes(), [os.fsencode(each) for each in step.lines]
    # Other lines need the header that came with these.
    header = ours.pop(0) if ours[0].startswith(b"#%Module") else b""
    block = b"\n%s\n" % b"\n".join(ours)
    left = (b"\n%s\n" % present).replace(block, b"\n")[1:-1]
    if left.strip() in (b"", header):
        step.path.unlink()
    elif present.startswith(left):
        os.truncate(step.path, len(left))
    else:
        # Not in place, since a crash must not cost other modules their lines.
        trees.remove(step.draft)
        with step.draft.open("wb") as file:
            file.write(left)
            file.flush()
            os.fsync(file.fileno())
        with suppress(PermissionError):  # the bot's account may not be in that group
            os.chown(step.draft, -1, step.path.stat().st_gid)
        drop_inherited_acl(step.draft, step.path)
        shutil.copystat(step.path, step.draft)
        os.utime(step.draft)
        step.draft.replace(step.path)


def drop_inherited_acl(copy: Path, original: Path) -> None:
    """A new file gets the default ACL of its directory, which the original may not have."""
    if _has_acl(copy) and not _has_acl(original):
        os.removexattr(copy, _ACL)


def _has_acl(path: Path) -> bool:
    try:
        return _ACL in os.listxattr(path, follow_symlinks=False)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return False


def _sync(directories: Iterable[Path]) -> None:
    """Once for each file system, since an fsync for each file takes many times longer."""
    for directory in {each.stat().st_dev: each for each in set(directories)}.values():
        descriptor = os.open(directory, os.O_RDONLY)
        failed, number = _libc.syncfs(descriptor), ctypes.get_errno()
        os.close(descriptor)
        if failed:
            raise OSError(number, os.strerror(number), str(directory))
