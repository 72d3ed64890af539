"""What a build sees of its node, under bubblewrap.

Compilers, licences and the site's EasyBuild may lie anywhere, so it sees the node read-only, less
the bot's files and whatever leads out of the sandbox. It keeps the network and the GPUs.
"""

import contextlib
import functools
import glob
import itertools
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
from typing import Any, Dict, Iterable, List, Optional, Sequence, Set, Tuple

from files import lies_in, read_text

ISOLATION = "--unshare-pid --unshare-ipc --cap-drop ALL --new-session --die-with-parent"
DEVICES = ("nvidia*", "kfd", "dri", "accel", "infiniband", "cxi*", "hfi1*", "xpmem", "gdrdrv")
# Of the hidden files in a home, only those that hold programs or EasyBuild's settings.
KEPT_IN_HOME = (".config/easybuild", ".local/bin", ".local/lib", ".local/easybuild", ".pyenv")
KEPT_IN_HOME += (".local/share/uv", ".conda/envs")
# EasyBuild's IntelBase easyblock renames this directory, which fails for a mount point.
RENAMED_IN_HOME = "intel"
HARMLESS_SOCKETS = re.compile(r"/sss/pipes/|/nscd/|/nslcd/|/nvidia-|/winbind")
# The files that these variables name would let a build log in elsewhere as the bot.
TICKETS = ("KRB5CCNAME", "XAUTHORITY", "X509_USER_PROXY")
# CernVM-FS mounts each repository on its first use, and always read-only.
SAFE_AUTOMOUNTS = ("/cvmfs",)
MOUNT_TABLE = "/proc/self/mountinfo"
MAX_NEIGHBOURS = 100
BINDS = ("--ro-bind", "--ro-bind-try", "--bind", "--dev-bind")
TRIES = 5
# It writes to a pipe once the sandbox is made. It stays as the first process because nobody waits
# for bubblewrap's own, so the build's CPU time would be lost.
FIRST_PROCESS = 'echo >/proc/self/fd/%d && "$@"; exit'


@functools.lru_cache(maxsize=None)
def problem() -> str:
    """Why bubblewrap does not work here, if it does not."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed on " + os.uname().nodename
    probe = Sandbox().start("/", ["true"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    said = probe.communicate()[0].decode(errors="replace").strip()
    return "bubblewrap fails on %s (%s)" % (os.uname().nodename, said) if probe.returncode else ""


class Sandbox:
    """The rule for the longest path decides, and for one path the last rule."""

    def __init__(self) -> None:
        self.mounts: Dict[str, Tuple[str, ...]] = {"/": ("--ro-bind", "/")}
        self.mounts.update({"/proc": ("--proc",), "/dev": ("--dev",)})
        for device in (path for name in DEVICES for path in glob.glob("/dev/" + name)):
            self.mounts[device] = ("--dev-bind", device)
        self.options = ISOLATION.split()
        # Other processes' sockets and their directories, which may disappear at any time.
        self.temporary: Set[str] = set()

    def show(self, path: str, at: str = "", writable: bool = False) -> None:
        if os.path.exists(path):
            real = os.path.realpath(path)
            self.mounts[os.path.realpath(at or path)] = (
                "--bind" if writable else "--ro-bind-try",
                real,
            )

    def place(self, path: str, at: str, writable: bool = False) -> None:
        """Like `show`, but without resolving `at`, whose links lay in an emptied directory."""
        if os.path.exists(path):
            self.mounts[at] = ("--bind" if writable else "--ro-bind", os.path.realpath(path))

    def empty(self, path: str) -> None:
        self.mounts[os.path.realpath(path)] = ("--tmpfs",)

    def only(self, directory: str, names: Iterable[str]) -> None:
        """Show a directory with just these of its entries."""
        self.empty(directory)
        for path in (os.path.join(os.path.realpath(directory), name) for name in names):
            if os.path.islink(path):
                with contextlib.suppress(FileNotFoundError):
                    self.mounts.setdefault(path, ("--symlink", os.readlink(path)))
            elif os.path.exists(path):
                self.mounts.setdefault(path, ("--ro-bind-try", path))

    def hide(self, paths: Iterable[str]) -> None:
        for path in sorted(map(os.path.realpath, paths)):
            if not (os.path.exists(path) and self.is_shown(path)):
                continue
            directory, name = os.path.split(path)
            names: List[str] = []
            with contextlib.suppress(PermissionError, FileNotFoundError):
                names = os.listdir(directory)
            if os.path.isdir(path):
                self.empty(path)
            elif path in self.mounts:
                del self.mounts[path]
            elif (
                self.mounts[self.nearest(path)][0] == "--bind"
            ):  # its neighbours are to stay writable
                self.mounts[path] = ("--ro-bind", os.devnull)
            elif directory != "/" and 0 < len(names) <= MAX_NEIGHBOURS:
                # A mount on the file itself would end when an editor replaces the file.
                self.only(directory, set(names) - {name})
            elif directory != "/" and not os.path.isfile(path):
                # Other jobs' sockets come and go, and a mount on one that has gone would fail.
                self.empty(directory)
            else:
                self.mounts[path] = ("--ro-bind", os.devnull)

    def is_shown(self, path: str) -> bool:
        nearest = self.nearest(path)
        return self.mounts[nearest] in [(option, nearest) for option in BINDS]

    def nearest(self, path: str) -> str:
        return max((place for place in self.mounts if lies_in(path, place)), key=len)

    def cover(self, directory: str, scratch: str, kept: Iterable[str]) -> None:
        """Put a writable directory in its place, with only these of its entries."""
        directory = os.path.realpath(directory)
        if directory == "/" or not os.path.isdir(directory):
            return
        os.makedirs(scratch, exist_ok=True)
        self.show(scratch, at=directory, writable=True)
        for name in sorted(set(kept)):
            path = os.path.join(directory, name)
            is_linked = os.path.exists(path) and os.path.realpath(path) != path
            if is_linked and not os.path.lexists(os.path.join(scratch, name)):
                os.makedirs(os.path.dirname(os.path.join(scratch, name)), exist_ok=True)
                os.symlink(os.path.realpath(path), os.path.join(scratch, name))
            if not self.is_shown(os.path.realpath(path)):
                self.show(path)

    def automount(self, paths: Set[str]) -> None:
        """Have an automounter bring those of these paths that it is responsible for."""
        waiting, mounted = automounts()
        for path, place in itertools.product(paths, waiting | mounted):
            if lies_in(path, place):
                keep_mounted(path)
        for place in waiting:
            # For a local directory, it may have made a link instead of a mount.
            for entry in (os.path.join(place, name) for name in first_names(paths, place)):
                if os.path.islink(entry):
                    self.mounts[entry] = ("--symlink", os.readlink(entry))

    def without_automounters(self) -> Dict[str, Tuple[str, ...]]:
        """The rules, with each automounter's directory replaced by what it has mounted by now.

        Bubblewrap can't make read-only what is mounted later, and passes it on as it is.
        """
        mounts = dict(self.mounts)
        waiting, mounted = automounts()
        for path in waiting | mounted:
            is_read_only = self.is_shown(path) and self.mounts[self.nearest(path)][0] != "--bind"
            if is_read_only and os.path.isdir(path):
                mounts[path] = ("--tmpfs",) if path in waiting else ("--ro-bind-try", path)
        return mounts

    def layout(self) -> List[str]:
        mounts = self.without_automounters()
        gone = [path for path in self.temporary if not os.path.exists(path)]
        paths = [path for path in mounts if not any(lies_in(path, each) for each in gone)]
        words: List[str] = []
        for path in sorted(paths, key=lambda path: path.split("/")):
            words += [*mounts[path], path]
        for path in paths:
            words += ["--remount-ro", path] if mounts[path] == ("--tmpfs",) else []
        return words

    def command(self, at: str, first_process: List[str]) -> List[str]:
        words = [shutil.which("bwrap") or "bwrap", *self.options, *self.layout()]
        return [*words, "--chdir", at, "--as-pid-1", "--", *first_process]

    def start(self, at: str, command: List[str], **popen: Any) -> "subprocess.Popen[bytes]":
        """Bubblewrap fails on a file that is replaced while it mounts it, so this tries again.

        Slurmd does that to a file beside its sockets, each time that it starts a job.
        """
        for _ in range(TRIES):
            ours, theirs = os.pipe()
            words = self.command(at, ["/bin/sh", "-c", FIRST_PROCESS % theirs, "sh", *command])
            with open(ours, "rb") as started:
                with open(theirs, "wb"):
                    bwrap = subprocess.Popen(words, pass_fds=[theirs], **popen)
                if started.read(1) or bwrap.wait() != 1:
                    break
        return bwrap


def confined(
    work: str,
    scratch: str,
    hidden: Sequence[str],
    needed: Set[str],
    writable: Sequence[str] = (),
    protected: Sequence[str] = (),
    box: Optional[Sandbox] = None,
    replaced: Optional[Dict[str, str]] = None,
) -> Sandbox:
    """`work`, in `scratch`, is the build's own. `needed` has the paths that the site has named.

    `protected` paths stay read-only, also where they lie in a `writable` one. In place of each
    key of `replaced`, the build gets the directory that is its value. The rules are added to
    `box`, or to a new sandbox.
    """
    box, home = box or Sandbox(), os.path.expanduser("~")
    protected = list(map(os.path.realpath, protected))
    replaced = {os.path.realpath(path): own for path, own in (replaced or {}).items()}
    for path in (home, *protected, *map(os.path.dirname, hidden)):
        keep_mounted(path)
    box.automount(needed)
    names = os.listdir(home) if os.path.isdir(home) else []
    plain = [name for name in names if name[0] != "." and os.path.isdir(os.path.join(home, name))]
    dotted = [
        os.path.relpath(path, home)
        for path in needed
        if lies_in(path, home) and path != home and not holds_settings(path, home)
    ]
    places = {"/tmp", "/var/tmp", "/run", os.path.dirname(scratch), tempfile.gettempdir()}
    for number, place in enumerate(sorted({os.path.realpath(each) for each in places})):
        used = first_names(needed, place) if place != "/run" else kept_in_run()
        box.cover(place, os.path.join(work, "cover-%d" % number), used)
    kept = {*plain, *KEPT_IN_HOME, *map(prefix_of, dotted)} - {RENAMED_IN_HOME}
    box.cover(home, os.path.join(work, "home"), kept)
    for place in sorted(places):
        hide_other_jobs(box, place, needed)
    shared = set(map(os.path.realpath, writable)) - {"/", os.path.realpath(home), *places}
    for path in shared:
        box.show(path, writable=True)
    for path in set(protected) - {os.path.realpath(home)}:
        if any(lies_in(path, each) for each in shared):
            box.show(path)
    for place in sorted(set(replaced) - shared - {os.path.realpath(home), *places}):
        inside = (os.path.relpath(path, place) for path in protected if lies_in(path, place))
        box.cover(place, replaced[place], set(inside) - {"."})
    # A mount point can't be renamed. So nothing else can take the place of these paths.
    for path in {os.path.realpath(each) for each in (*protected, *hidden, *replaced)}:
        for parent in map(str, pathlib.PurePath(path).parents):
            if box.is_shown(parent) and box.mounts[box.nearest(parent)][0] == "--bind":
                box.show(parent, writable=True)
    tickets = paths_in(os.environ.get(name, "") for name in TICKETS)
    listening = {os.path.realpath(path) for path in sockets() if os.path.exists(path)}
    box.hide([*hidden, *tickets, *listening])
    box.temporary = listening | set(map(os.path.dirname, listening))
    box.show(work, writable=True)
    return box


def hide_other_jobs(box: Sandbox, scratch: str, needed: Set[str]) -> None:
    """Where scratch space is named after the job, that of other jobs lies beside it."""
    job_id = os.environ.get("SLURM_JOB_ID", "")
    named = job_id and re.match(r"(.+)/([^/\d]*)%s([^/\d]*)(/|$)" % re.escape(job_id), scratch)
    if not named or not box.is_shown(named.group(1)):
        return
    directory, names = named.group(1), set()
    of_a_job = re.compile(r"%s\d+%s$" % (re.escape(named.group(2)), re.escape(named.group(3))))
    with contextlib.suppress(OSError):
        names = {name for name in os.listdir(directory) if not of_a_job.match(name)}
    box.only(directory, names if len(names) <= MAX_NEIGHBOURS else first_names(needed, directory))


@functools.lru_cache(maxsize=None)
def keep_mounted(path: str) -> None:
    """A sandbox gets nothing that an automounter brings after its start."""
    with contextlib.suppress(OSError):
        os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def automounts() -> Tuple[Set[str], Set[str]]:
    """The directories where an automounter waits for an access, and those that it has mounted."""
    rows = [line.split(" ") for line in read_text(MOUNT_TABLE).splitlines()]
    for row in rows:
        row[4] = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code.group(1), 8)), row[4])
    automounters = {
        row[0]: row[4]
        for row in rows
        if row[row.index("-") + 1] == "autofs" and row[4] not in SAFE_AUTOMOUNTS
    }
    mounted = {row[4] for row in rows if row[1] in automounters and row[0] not in automounters}
    return set(automounters.values()) - mounted, mounted


def holds_settings(path: str, home: str) -> bool:
    """Whether the path is a home's directory for all programs' settings, and so credentials."""
    return os.path.relpath(path, home) in (".config", ".local", ".local/share", ".cache")


def prefix_of(path: str) -> str:
    """A program needs what lies beside its `bin`."""
    prefix = re.sub(r"/bin(/[^/]+)?$", "", path)
    return path if prefix in (".local", RENAMED_IN_HOME) else prefix


def first_names(paths: Iterable[str], directory: str, depth: int = 1) -> Set[str]:
    inside = (os.path.relpath(path, directory) for path in paths if lies_in(path, directory))
    return {"/".join(path.split("/")[:depth]) for path in inside} - {"."}


def kept_in_run() -> List[str]:
    resolver = os.path.realpath("/etc/resolv.conf")
    names = [os.path.relpath(resolver, "/run")] if lies_in(resolver, "/run") else []
    return [*names, "nscd", "nslcd", "nvidia", "nvidia-persistenced"]


def sockets() -> List[str]:
    """A read-only socket still works. Munge's would submit jobs, and tmux's would run anything."""
    paths = re.findall(r"^(?:\S+ +){7}(/.*)$", read_text("/proc/net/unix"), re.MULTILINE)
    return [path for path in set(paths) if not HARMLESS_SOCKETS.search(path)]


def paths_in(texts: Iterable[str]) -> Set[str]:
    """The absolute paths in these values, both as written and with their links resolved."""
    words = [word for text in texts for word in (text, *re.split(r"[:=,;\s]", text))]
    paths = {os.path.normpath(word) for word in words if word.startswith("/")}
    return paths | {os.path.realpath(path) for path in paths}
