"""A job's directory on the node's own disk."""

import contextlib
import fcntl
import glob
import os
import tempfile
import time
from typing import Iterator

from files import remove

LOCK = "in-use"
TRIES = 20


@contextlib.contextmanager
def directory(local_tmp: str) -> Iterator[str]:
    os.makedirs(local_tmp, exist_ok=True)
    # Nodes may share `local_tmp` without sharing their locks.
    lock = "%s-%s" % (LOCK, os.uname().nodename)
    for path in glob.glob(os.path.join(glob.escape(local_tmp), "eessi_job.*", glob.escape(lock))):
        remove_if_left(path)
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="eessi_job.", dir=local_tmp))
    with open(os.path.join(scratch, LOCK), "w") as held:
        with contextlib.suppress(OSError):  # without locks, nobody else will remove it
            fcntl.flock(held, fcntl.LOCK_EX)
            os.rename(held.name, os.path.join(scratch, lock))
        try:
            yield scratch
        finally:
            remove_when_quiet(scratch)


def remove_if_left(lock: str) -> None:
    """A job that was killed outright could not do that itself."""
    scratch = os.path.dirname(lock)
    with contextlib.suppress(OSError):
        if os.lstat(scratch).st_uid == os.geteuid() and not os.path.islink(scratch):
            with open(lock, "r+") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(scratch)


def remove_when_quiet(path: str) -> None:
    """A process that has just been killed may still finish a write there."""
    for _ in range(TRIES):
        with contextlib.suppress(OSError):
            remove(path)
            return
        time.sleep(0.1)
