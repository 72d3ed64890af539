"""Files in a directory that a pull request's code can write to.

Any name there may be a symlink to the bot's key, a pipe or a huge file, so nothing here follows a
link in the last part of a path, blocks, or reads without a bound.
"""

import errno
import os
import shutil
import stat
import tempfile
from io import BufferedReader
from pathlib import Path


def open_regular(path: Path) -> BufferedReader | None:
    """The file opened for reading, or None if it is missing or not a regular file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        # A file system that fails says nothing about the file.
        if error.errno in (errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ESHUTDOWN):
            raise
        return None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        return None
    return os.fdopen(descriptor, "rb")


def read_whole(path: Path, max_bytes: int) -> bytes | None:
    """The content, or None if there is no regular file of at most `max_bytes`."""
    file = open_regular(path)
    if file is None:
        return None
    with file:
        content = file.read(max_bytes + 1)
    return content if len(content) <= max_bytes else None


def read_number(path: Path) -> int | None:
    """An exit status or a Unix time. Anything longer would overflow a date."""
    content = (read_whole(path, 20) or b"").strip()
    return int(content) if content.isdigit() and len(content) <= 10 else None


def read_tail(path: Path, max_bytes: int) -> str:
    file = open_regular(path)
    if file is None:
        return ""
    with file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - max_bytes))
        return file.read(max_bytes).decode(errors="replace")


def write(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Replace whatever has this name, all at once."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            os.fchmod(descriptor, mode)
        if not path.is_symlink() and path.is_dir():
            shutil.rmtree(path)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def make_directory(path: Path) -> None:
    """Have a real directory here, keeping one that exists and replacing anything else."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path.mkdir()
