"""Measure, move and remove what builds leave: trees with read-only parts, pipes and any links."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

_BLOCK_BYTES = 512


def disk_usage(top: Path) -> int:
    """In bytes, of the parts that can be read. A file with several names counts once."""
    total, seen = 0, set()
    for status in _entries(top, open_up=False):
        if status.st_ino not in seen:
            total += status.st_blocks * _BLOCK_BYTES
        if status.st_nlink > 1:
            seen.add(status.st_ino)
    return total


def nearest_directory(path: Path) -> Path:
    """The path itself, or the nearest of its parents that exists."""
    return next(each for each in (path, *path.parents) if each.is_dir())


def remove(top: Path) -> None:
    """Have nothing under this name. No link is followed."""
    if top.is_symlink() or not top.is_dir():
        top.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(top)
    except PermissionError:
        _open_up(top)
        # What belongs to another account must not keep the rest alive. The last call names it.
        shutil.rmtree(top, ignore_errors=True)
        if top.exists():
            shutil.rmtree(top)


def move(source: Path, destination: Path) -> None:
    """Replaces `destination`, which is never half there. Call it again to finish after a crash."""
    draft = destination.with_name(f".{destination.name}.draft")
    spent = source.with_name(f".{source.name}.moved")
    if os.path.lexists(source):
        destination.parent.mkdir(parents=True, exist_ok=True)
        remove(destination)
        remove(draft)
        try:
            source.rename(destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _copy(source, draft)
            source.rename(spent)
    if os.path.lexists(draft):
        draft.rename(destination)
    remove(spent)


def _copy(source: Path, destination: Path) -> None:
    if not source.is_symlink() and source.is_dir():
        _open_up(source)
        shutil.copytree(source, destination, symlinks=True, copy_function=_copy_file)
    else:
        _copy_file(source, destination)


def _copy_file(source: str | Path, destination: str | Path) -> None:
    mode = os.lstat(source).st_mode
    if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
        Path(source).chmod(stat.S_IMODE(mode) | stat.S_IRUSR)
    if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        shutil.copy2(source, destination, follow_symlinks=False)


def _open_up(top: Path) -> None:
    for _ in _entries(top, open_up=True):
        pass


def _entries(top: Path, *, open_up: bool) -> Iterator[os.stat_result]:
    waiting = [top]
    while waiting:
        path = waiting.pop()
        try:
            status = path.lstat()
            yield status
            if stat.S_ISDIR(status.st_mode):
                if open_up and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                    path.chmod(stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
                waiting.extend(path.iterdir())
        except OSError:
            continue
