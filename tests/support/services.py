"""The outside programs that tests need, and the Slurm cluster that they share."""

import os
import random
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tools.common.bundled import SCRIPTS

LMOD = os.environ.get("LMOD_CMD", "/usr/share/lmod/lmod/libexec/lmod")
# After a failed download, `eb` tries public hosts by itself. Nothing listens on this port.
NO_DOWNLOADS = {
    "http_proxy": "http://127.0.0.1:9",
    "https_proxy": "http://127.0.0.1:9",
    "no_proxy": "127.0.0.1,localhost",
}

_LAB_PORTS = 5
_LAB_PROGRAMS = {
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "slurmdbd": "slurmdbd",
    "sbatch": "slurm-client",
    "sh5util": "slurm-wlm-hdf5-plugin",
    "munged": "munge",
    "mariadbd": "mariadb-server",
    "ps": "procps",
}


def require(program: str, package: str) -> str:
    """The path of a program. Without it the test is skipped, or fails in CI."""
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    if found is None:
        reason = f"needs {program}: install the Debian package {package}"
        if os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return found


@dataclass(frozen=True)
class Slurm:
    """A `scripts/dev/slurm-lab` cluster."""

    directory: Path

    @property
    def env(self) -> dict[str, str]:
        return {**os.environ, "SLURM_CONF": str(self.directory / "slurm.conf")}

    def run(self, *argv: str | Path) -> str:
        """The standard output of a command that must succeed."""
        done = subprocess.run(argv, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, f"{argv} exited with {done.returncode}: {done.stderr}"
        return done.stdout

    def start(self) -> None:
        """Bring the cluster up, unless another process has: slurm-lab locks its directory."""
        for program, package in _LAB_PROGRAMS.items():
            require(program, package)
        self._lab("up", str(free_ports(_LAB_PORTS)))
        # A temporary directory is private, and some tests use Slurm from another account.
        self.directory.chmod(0o755)

    def remove(self) -> None:
        if (self.directory / "lock").exists():
            self._lab("down")
        shutil.rmtree(self.directory, ignore_errors=True)

    def _lab(self, action: str, *arguments: str) -> None:
        # Its own session, and no pipe: after Ctrl-C an `up` runs to its end, so that `down`
        # finds every daemon's pid file.
        with tempfile.TemporaryFile("w+") as output:
            status = subprocess.Popen(
                [SCRIPTS / "dev" / "slurm-lab", action, self.directory, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ).wait()
            output.seek(0)
            assert status == 0, f"slurm-lab {action} failed:\n{output.read()}{self._log_tails()}"

    def _log_tails(self) -> str:
        return "\n".join(
            f"{log.name}: {line}"
            for log in sorted(self.directory.glob("log/*"))
            for line in log.read_text(errors="replace").splitlines()[-5:]
        )


def free_ports(count: int = 1) -> int:
    """The first of some consecutive free loopback ports."""
    # Below the range from which the kernel hands out ports to other tests' servers.
    for first in random.SystemRandom().sample(range(20000, 32000, count), 50):
        with ExitStack() as sockets:
            try:
                for port in range(first, first + count):
                    sockets.enter_context(socket.socket()).bind(("127.0.0.1", port))
            except OSError:
                continue
            return first
    raise RuntimeError(f"found no {count} consecutive free ports on 127.0.0.1")
