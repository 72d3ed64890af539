"""Who may use a store: one host, and on it one process for each role."""

import contextlib
import fcntl
import os
import socket
import time
from pathlib import Path

from tools.common import safe_files
from tools.common.errors import BotError

LEASE_S = 120


class HostLease:
    """A file that names the host and is renewed while it runs. Locks can't be trusted between
    hosts, since Lustre and NFS are often mounted to keep them local."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / "host"
        self._host = socket.gethostname()

    def check(self) -> None:
        try:
            holder = self._path.read_text().strip()
            age_s = time.time() - self._path.stat().st_mtime
        except FileNotFoundError:
            return
        if holder != self._host and age_s < LEASE_S:
            raise BotError(
                f"The store in `{self._path.parent}` is in use on the host `{holder}`.",
                f"Run this there, or stop the bot there and wait {LEASE_S} seconds.",
            )

    def renew(self) -> None:
        self.check()
        safe_files.write(self._path, f"{self._host}\n".encode())


class RoleLock:
    """Held until the process ends, however it ends."""

    def __init__(self, directory: Path, role: str) -> None:
        self._role = role
        self._path = directory / f"{role}.lock"
        self._descriptor: int | None = None

    def try_to_take(self) -> bool:
        if self._descriptor is None:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                os.close(descriptor)
                if isinstance(error, BlockingIOError):
                    return False
                raise BotError(
                    f"`{self._path}` can't be locked: {error.strerror}.",
                    "Set `[buildenv] state_dir` to a directory on a file system with locks.",
                ) from error
            os.ftruncate(descriptor, 0)
            os.write(descriptor, f"{os.getpid()}\n".encode())
            self._descriptor = descriptor
        return True

    def is_held(self) -> bool:
        """By another process. It takes the lock for a moment, so ask only before an upgrade."""
        if not self.try_to_take():
            return True
        assert self._descriptor is not None
        os.ftruncate(self._descriptor, 0)
        os.close(self._descriptor)
        self._descriptor = None
        return False

    def take(self) -> None:
        if not self.try_to_take():
            raise BotError(
                f"Another {self._role} (process {self._path.read_text().strip()}) is using the "
                f"store in `{self._path.parent}`.",
                "Stop it first, or give this one a `jobs_base_dir` of its own.",
            )


def is_running(directory: Path, role: str) -> bool:
    """Without touching its lock, which a bot that starts just then would take for a rival."""
    try:
        host, pid = (
            (directory / "host").read_text().strip(),
            (directory / f"{role}.lock").read_text(),
        )
        if host == socket.gethostname():
            with contextlib.suppress(PermissionError):  # it is another account's
                os.kill(int(pid), 0)
        return time.time() - (directory / "host").stat().st_mtime < LEASE_S
    except (OSError, ValueError):
        return False
