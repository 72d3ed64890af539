"""Run a repository's own scripts under bubblewrap. The standard library, Python 3.6.

    python3 -IS _bot_sandbox.pyz COMMAND...
    python3 -IS _bot_sandbox.pyz --check      prints why the sandbox does not work, if it does not

tools/jobdir/sandbox.py makes that archive from this file, `settings` and the builder's modules.
"""

import contextlib
import os
import signal
import sys
import tempfile
from typing import List

import sandbox
from files import is_regular, lies_in, read_text, remove
from settings import SETTINGS

NOT_STARTED = 125
NAMES = "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "URG"
SIGNALS = [getattr(signal, "SIG" + name) for name in NAMES]
# Slurm signals all of a job's processes. Bubblewrap ignores that, or it would kill the script
# before its trap has run. A shell can't stop ignoring a signal, so this does it.
INSIDE = """import os, signal, sys
for number in %s:
    signal.signal(number, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
""" % [int(each) for each in (*SIGNALS, signal.SIGPIPE, signal.SIGXFSZ)]


def expanded(paths: List[str]) -> List[str]:
    return [path for path in map(os.path.expandvars, paths) if path.startswith("/")]


def sandbox_for(scratch: str) -> sandbox.Sandbox:
    here, work = os.path.realpath("."), tempfile.mkdtemp(dir=scratch, prefix="")
    writable, protected = expanded(SETTINGS["writable"]), expanded(SETTINGS["protected"])
    for path in writable:
        with contextlib.suppress(OSError):  # the script will say so, if it needs it
            os.makedirs(path, exist_ok=True)
    named = [*os.environ.values(), *writable, *protected, SETTINGS["directory"], sys.executable]
    box = sandbox.confined(
        work, scratch, SETTINGS["hidden"], sandbox.paths_in(named), writable, protected
    )
    box.show(here, writable=True)
    # Apptainer and CernVM-FS mount with it.
    if os.path.exists("/dev/fuse"):
        box.mounts["/dev/fuse"] = ("--dev-bind", "/dev/fuse")
    # These are run or opened outside, also after a requeue. What is mounted can't be replaced.
    for name in map(os.path.expandvars, SETTINGS["pinned"]):
        if not is_regular(name):
            remove(name)
            os.mkdir(name)
        box.show(name)
    for log in (os.path.realpath("/proc/self/fd/%d" % number) for number in (1, 2)):
        if is_regular(log) and lies_in(log, here):
            box.show(log, writable=True)
    return box


def ignore_signals() -> None:
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def run(command: List[str], scratch: str) -> int:
    box = sandbox_for(scratch)
    if os.geteuid() == 0:  # without this, root alone can't make the namespace for a container
        box.options += ["--unshare-user", "--cap-add", "CAP_SETFCAP"]
    os.environ.pop("SLURM_JWT", None)
    # As root, tar would try to keep the owners, which the sandbox does not allow.
    os.environ.setdefault("TAR_OPTIONS", "--no-same-owner")
    words = [sys.executable, "-ISc", INSIDE, *command]
    bwrap = box.start(SETTINGS["directory"], words, preexec_fn=ignore_signals)

    def forward(number: int, _: object) -> None:
        with contextlib.suppress(OSError, IndexError):
            os.kill(first_child(first_child(bwrap.pid)), number)

    for number in SIGNALS:
        signal.signal(number, forward)
    status = bwrap.wait()
    return status if status >= 0 else 128 - status


def first_child(pid: int) -> int:
    return int(read_text("/proc/%d/task/%d/children" % (pid, pid)).split()[0])


def main(command: List[str]) -> int:
    if command == ["--check"]:
        print(sandbox.problem())
        return 0
    local_tmp = "".join(expanded([SETTINGS["local_tmp"]])) or tempfile.gettempdir()
    try:
        os.makedirs(local_tmp, exist_ok=True)
        scratch = os.path.realpath(tempfile.mkdtemp(prefix="eessi_job.", dir=local_tmp))
    except OSError as error:
        print("eessi-bot error: the sandbox has no scratch space: %s" % error, file=sys.stderr)
        return NOT_STARTED
    try:
        return run(command, scratch)
    finally:
        with contextlib.suppress(OSError):
            remove(scratch)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
