"""Run a repository's own scripts under bubblewrap. The standard library, Python 3.6.

    python3 -IS _bot_sandbox.pyz COMMAND...
    python3 -IS _bot_sandbox.pyz --check      prints why the sandbox does not work, if it does not

tools/jobdir/sandbox.py makes that archive from this file, `settings`, `kept_logs` and the
modules in common/.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from typing import List

import kept_logs
import sandbox
from files import is_regular, lies_in, read_text, remove
from settings import SETTINGS

NOT_STARTED = 125
NAMES = "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "URG"
SIGNALS = [getattr(signal, "SIG" + name) for name in NAMES]
RUNTIME_DIRECTORIES = ["APPTAINER_TMPDIR", "APPTAINER_CACHEDIR"]
RUNTIME_DIRECTORIES += ["SINGULARITY_TMPDIR", "SINGULARITY_CACHEDIR"]
# Slurm signals all of a job's processes. Bubblewrap ignores that, or it would kill the script
# before its trap has run. A shell can't stop ignoring a signal, so this does it.
INSIDE = """import os, signal, sys
for number in %s:
    signal.signal(number, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
""" % [int(each) for each in (*SIGNALS, signal.SIGPIPE, signal.SIGXFSZ)]


def expanded(paths: List[str]) -> List[str]:
    """The paths with their variables expanded, except those with a variable that is not set."""
    return [path for path in map(os.path.expandvars, paths) if re.match(r"/[^$]*$", path)]


def on_node(key: str) -> str:
    """The path that a setting names, or nothing."""
    return "".join(expanded([SETTINGS[key]]))


def own_file(key: str) -> str:
    return os.path.realpath(".") + "/" + os.path.expandvars(SETTINGS[key])


def make_directories(paths: List[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # the script will say so, if it needs it
            os.makedirs(path, exist_ok=True)


def named_in_scripts() -> List[str]:
    """The site's scripts run inside, when it is too late to mount what they need."""
    texts = (read_text(os.path.realpath(path)) for path in expanded(SETTINGS["site_scripts"]))
    return re.findall(r"(?<![\w/])/[\w.+@/-]+", os.path.expandvars("\n".join(texts)))


def images_in(cache: str) -> List[str]:
    """The container images that an admin has put into the cache directory."""
    paths = (os.path.join(cache, name) for name in os.listdir(cache)) if cache else ()
    return list(filter(is_regular, paths))


def allow_containers(box: sandbox.Sandbox, work: str) -> None:
    # Apptainer and CernVM-FS mount with it.
    if os.path.exists("/dev/fuse"):
        box.mounts["/dev/fuse"] = ("--dev-bind", "/dev/fuse")
    # The directories that these variables name would be read-only in the sandbox.
    for name in set(RUNTIME_DIRECTORIES) & set(os.environ):
        os.environ[name] = tempfile.mkdtemp(dir=work, prefix="")
    # For an account that is listed there, `--fakeroot` would need a setuid program.
    nobody = os.path.join(work, "no-subordinate-ids")
    open(nobody, "w").close()
    for path in filter(os.path.exists, ("/etc/subuid", "/etc/subgid")):
        box.show(nobody, at=path)


def sandbox_for(scratch: str) -> sandbox.Sandbox:
    here, work = os.path.realpath("."), tempfile.mkdtemp(dir=scratch, prefix="")
    writable, protected = expanded(SETTINGS["writable"]), expanded(SETTINGS["protected"])
    cache, logs, images = on_node("cache"), on_node("logs"), on_node("images")
    # Only what exists can be made read-only.
    make_directories([*writable, cache, cache and images, logs])
    with contextlib.suppress(OSError):
        protected += images_in(cache)
    own = {cache: os.path.join(work, "cache"), logs: kept_logs.written(own_file("kept_logs"))}
    own.pop("", None)
    box = sandbox.Sandbox()
    box.automount(sandbox.paths_in(named_in_scripts()))
    named = [*os.environ.values(), *writable, *protected, *own, SETTINGS["directory"]]
    needed = sandbox.paths_in([*named, sys.executable])
    sandbox.confined(work, scratch, SETTINGS["hidden"], needed, writable, protected, box, own)
    if images:
        box.show(images)
    box.show(here, writable=True)
    allow_containers(box, work)
    # These are run or opened outside, also after a requeue. What is mounted can't be replaced.
    for name in map(os.path.expandvars, SETTINGS["pinned"]):
        if not is_regular(name):
            remove(name)
            os.mkdir(name)
        box.show(name)
    box.show(own_file("kept_logs"))
    for log in (os.path.realpath("/proc/self/fd/%d" % number) for number in (1, 2)):
        if is_regular(log) and lies_in(log, here):
            box.show(log, writable=True)
    return box


def ignore_signals() -> None:
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def run(command: List[str], scratch: str) -> int:
    kept = own_file("kept_logs")
    remove(kept)
    os.mkdir(kept)
    box = sandbox_for(scratch)
    if os.geteuid() == 0:  # without this, root alone can't make the namespace for a container
        box.options += ["--unshare-user", "--cap-add", "CAP_SETFCAP"]
    os.environ.pop("SLURM_JWT", None)
    # As root, tar would try to keep the owners, which the sandbox does not allow.
    os.environ.setdefault("TAR_OPTIONS", "--no-same-owner")
    words = [sys.executable, "-ISc", INSIDE, *command]
    bwrap = box.start(SETTINGS["directory"], words, preexec_fn=ignore_signals)
    if bwrap.returncode is not None:
        return refuse("bubblewrap could not make the sandbox on " + os.uname().nodename)

    def forward(number: int, _: object) -> None:
        with contextlib.suppress(OSError, IndexError):
            os.kill(first_child(first_child(bwrap.pid)), number)

    for number in SIGNALS:
        signal.signal(number, forward)
    status = bwrap.wait()
    # The report trusts these marker files, so remove any that a script has created.
    for key in "refused", "unconfined":
        remove(own_file(key))
    kept_logs.collect(kept, scratch, on_node("logs"))
    return status if status >= 0 else 128 - status


def refuse(cause: str) -> int:
    print("eessi-bot error: " + cause, file=sys.stderr)
    remove(own_file("refused"))
    with open(own_file("refused"), "x") as file:
        file.write(cause)
    return NOT_STARTED


def first_child(pid: int) -> int:
    return int(read_text("/proc/%d/task/%d/children" % (pid, pid)).split()[0])


def new_scratch() -> str:
    """If `local_tmp` can't be used, the batch script says so and goes on."""
    local_tmp = on_node("local_tmp")
    with contextlib.suppress(OSError):
        os.makedirs(local_tmp, exist_ok=True)
        return tempfile.mkdtemp(prefix="eessi_job.", dir=local_tmp)
    return tempfile.mkdtemp(prefix="eessi_job.")


def main(command: List[str]) -> int:
    if command == ["--check"]:
        print(sandbox.problem())
        return 0
    # Only here can the image cache be written. No file of the pull request is in reach of `/`.
    if SETTINGS["fetch"] and subprocess.call(SETTINGS["fetch"], cwd="/"):
        return NOT_STARTED
    try:
        scratch = os.path.realpath(new_scratch())
    except OSError as error:
        return refuse("the sandbox has no scratch space (%s)" % error)
    try:
        return run(command, scratch)
    finally:
        with contextlib.suppress(OSError):
            remove(scratch)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
