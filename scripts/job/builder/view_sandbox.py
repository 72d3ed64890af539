"""The sandbox in which an easyconfig is built: with its view of the stack, and with its group."""

import grp
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from typing import Any, List, Optional, Tuple

import sandbox
from files import remove, write_json

NODE = os.uname().nodename


class ViewSandbox(sandbox.Sandbox):
    """`work` must be shown in it. A user namespace has one group, so that is chosen before."""

    def __init__(self, work: str, group: str = "") -> None:
        super().__init__()
        self.work, self.group = work, group
        self.sources = os.path.join(work, "sources-of-mounts")
        self.binds: List[Tuple[str, str]] = []
        self.options += ["--cap-add", "CAP_SYS_ADMIN"]
        os.makedirs(os.path.join(self.sources, "root"))

    def offer(self, path: str, writable: bool = False) -> str:
        """Make the directory a source for enter.py's mounts, and return its path for them. The
        build itself does not see that path."""
        at = tempfile.mkdtemp(dir=self.sources, prefix="")
        self.show(path, at=at, writable=writable)
        return at

    def make_room(self, path: str) -> None:
        """Have a directory to mount on, although the node has none there or it is hidden."""
        if os.path.isdir(path) and self.is_shown(path):
            return
        parent = path
        while not os.path.isdir(parent):
            parent = os.path.dirname(parent)
        if self.is_shown(parent) and self.mounts[self.nearest(parent)][0] != "--bind":
            self.only(parent, os.listdir(parent))
        self.empty(path)

    def start(self, at: str, command: List[str], **popen: Any) -> "subprocess.Popen[bytes]":
        settings = {"sources": self.sources, "binds": self.binds, "environment": popen["env"]}
        write_json(os.path.join(self.sources, "settings.json"), settings)
        shutil.copy(os.path.join(os.path.dirname(__file__), "enter.py"), self.sources)
        if self.group and os.geteuid() == 0:
            popen["preexec_fn"] = lambda: os.setgid(grp.getgrnam(self.group).gr_gid)
        return super().start(at, command, **popen)

    def command(self, at: str, first_process: List[str]) -> List[str]:
        enter = [os.path.join(self.sources, name) for name in ("enter.py", "settings.json")]
        words = super().command(at, [sys.executable, "-IS", *enter, *first_process])
        if not self.group or os.geteuid() == 0 or grp.getgrnam(self.group).gr_gid == os.getegid():
            return words
        return [shutil.which("sg") or "sg", self.group, "exec " + " ".join(map(shlex.quote, words))]


def problem(scratch: str, group: str = "") -> str:
    """Why a build can't be started here, if it can't."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed on " + NODE
    work = tempfile.mkdtemp(dir=scratch, prefix="")
    box = ViewSandbox(work, group)
    box.show(work, writable=True)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        probe = box.start("/", ["true"], env=dict(os.environ), start_new_session=True, **streams)
        lines = probe.communicate()[0].decode(errors="replace").strip().splitlines()
        said = (lines[-1:] or ["no message"])[0] if probe.returncode else ""
    except OSError as error:
        said = str(error)
    remove(work)
    return said and "%s fails on %s (%s)" % ("`sg`" if group else "bubblewrap", NODE, said)


def group_id(name: str) -> Optional[int]:
    """None unless this account can give files that group."""
    try:
        found = grp.getgrnam(name).gr_gid
    except KeyError:
        return None
    return found if is_member(found) else None


def is_member(gid: int) -> bool:
    return os.geteuid() == 0 or gid in (os.getegid(), *os.getgroups())
