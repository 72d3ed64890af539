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
    """The descriptor to hand down."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise BotError(f"`{directory}` can't be opened: {error.strerror}.") from error
    try:
        with contextlib.suppress(OSError):  # a file system without locks
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield descriptor
    finally:
        # Outright, since a site's wrapper may have left a daemon behind that has it too.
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
