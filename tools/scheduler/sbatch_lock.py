"""Whether an sbatch is still under way for a directory.

One outlives a bot that is killed, and may keep trying for minutes. It inherits a lock, which the
next bot can see.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from tools.common.errors import BotError


@contextlib.contextmanager
def held(directory: Path) -> Iterator[int]:
    """Lock the directory, and yield the lock's descriptor for sbatch to inherit."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise BotError(f"`{directory}` can't be opened: {error.strerror}.") from error
    try:
        with contextlib.suppress(OSError):  # a file system without locks
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield descriptor
    finally:
        # Closing is not enough: a daemon that a site's wrapper started may share the descriptor.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def is_held(directory: Path) -> bool:
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False
