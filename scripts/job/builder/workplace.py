"""Where a pull request's code runs: a scratch directory, an environment, and a sandbox."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from typing import IO, Dict, List, Optional, Sequence

import sandbox
from files import Json, remove
from stack import group_name
from view_sandbox import ViewSandbox

# With these variables, `mpirun` would start its ranks through srun, which does not work in the
# sandbox.
OF_THE_JOB = re.compile(r"SLURMD?_|SRUN_|(I_MPI_)?HYDRA_(BOOTSTRAP|LAUNCHER)|\w+_MCA_plm_slurm")
# These Slurm variables do not affect `mpirun`, and a site's hooks may read them.
KEPT = "SLURM_CONF", "SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION"
GROUPS = '#!/bin/sh\n[ $# = 0 ] || exec %s "$@"\necho %s\n'


class Workplace:
    def __init__(self, settings: Json, scratch: str) -> None:
        self.settings, self.scratch = settings, scratch
        self.work = tempfile.mkdtemp(dir=scratch, prefix="")
        self.box: Optional[sandbox.Sandbox] = None
        self.child: Optional[subprocess.Popen[bytes]] = None
        self.environment: Dict[str, str] = {
            name: value
            for name, value in os.environ.items()
            if name in KEPT or not OF_THE_JOB.match(name)
        }
        self.environment["TMPDIR"] = self.directory("tmp")
        # Empty if the site's `eb` is not found.
        self.program = shutil.which(settings["command"][0]) or ""
        python = python_for(self.program, settings["bot_programs"])
        if python:
            self.environment.setdefault("EB_PYTHON", python)
        names = ("checkout", "installpath", "staging")
        named = [*self.environment.values(), self.program, *settings["command"][1:]]
        self.needed = sandbox.paths_in(
            [*named, *settings["options"], *settings["robot_paths"], *map(settings.get, names)]
        )
        self.environment.update(each.split("=", 1) for each in settings["variables"])

    def directory(self, name: str) -> str:
        path = os.path.join(self.work, name)
        os.makedirs(path, exist_ok=True)
        return path

    def bring(self, directory: str, *names: str) -> str:
        """Copy files of this program to where the sandbox shows them. Returns the first."""
        here = os.path.dirname(__file__)
        for name in names:
            shutil.copy(os.path.join(here, name), directory)
        return os.path.join(directory, names[0])

    def confine(self, box: Optional[ViewSandbox] = None, roots: Sequence[str] = ()) -> None:
        """`roots` are the site's own directories of the stack, which may lie anywhere."""
        # As root, tar would try to keep the owners, which the sandbox does not allow.
        self.environment.setdefault("TAR_OPTIONS", "--no-same-owner")
        self.tell_real_groups()
        live = [self.settings["installpath"], *roots]
        needed = self.needed | sandbox.paths_in(roots)
        self.box = sandbox.confined(
            self.work, self.scratch, self.settings["hidden"], needed, protected=live, box=box
        )
        for path in (self.settings["checkout"], self.fetched, *live):
            if not self.box.is_shown(os.path.realpath(path)):
                self.box.show(path)

    def tell_real_groups(self) -> None:
        """Lmod runs `groups` before it loads licensed software, and a sandbox knows only one."""
        names = " ".join(map(group_name, sorted({os.getegid(), *os.getgroups()})))
        real, own = shutil.which("groups"), os.path.join(self.directory("bin"), "groups")
        if real:
            with open(own, "w") as file:
                file.write(GROUPS % (shlex.quote(real), shlex.quote(names)))
            os.chmod(own, 0o755)
            self.environment["PATH"] = "%s:%s" % (os.path.dirname(own), self.environment["PATH"])

    @property
    def fetched(self) -> str:
        """What the first job has brought from GitHub."""
        return os.path.join(self.settings["staging"], "fetched")

    def run(
        self, words: List[str], at: str, output: Optional[IO[bytes]]
    ) -> "subprocess.Popen[bytes]":
        """Without `output`, it has this program's own input and output."""
        streams: Json = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        streams = streams if output else {}
        env = dict(self.environment, PWD=at, PYTHONUNBUFFERED="1")
        if self.box:
            self.child = self.box.start(at, words, cwd=self.work, env=env, **streams)
        else:
            self.child = subprocess.Popen(words, cwd=at, env=env, **streams)
        return self.child

    def stop(self) -> None:
        """Also what it has started, which would go on writing in its directories."""
        if self.child and self.child.poll() is None:
            for pid in family_of(self.child.pid):
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            self.child.wait()

    def close(self) -> None:
        self.stop()
        remove(self.work)


def python_for(eb: str, bot_programs: str) -> Optional[str]:
    """`eb` takes the first Python on PATH that has any EasyBuild. That need not be the one of its
    own environment, and may be the bot's, whose EasyBuild is another version."""
    beside = os.path.join(os.path.dirname(os.path.realpath(eb)), "python")
    if eb and os.path.exists(beside):
        return beside
    directories = os.environ.get("PATH", "").split(":")
    others = [each for each in directories if os.path.realpath(each) != bot_programs]
    if others == directories or "EB_INSTALLPYTHON" in os.environ:
        return None
    return shutil.which("python3", path=":".join(others))


def family_of(pid: int) -> List[int]:
    children: Dict[int, List[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open("/proc/%s/stat" % name, "rb") as file:
            parent = int(file.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    family = [pid]
    for each in family:
        family += children.get(each, ())
    return family
