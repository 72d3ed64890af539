"""Bubblewrap: whether it works here, and the view of the machine that it gives confined code."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tools.common.mounts import mount_table
from tools.sandbox import environment

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent")
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "cvmfs", "nix/store", "gnu/store")
# Not all of /etc: services keep their secrets there.
_ETC = (
    "alternatives",
    "group",
    "ld.so.cache",
    "localtime",
    "nsswitch.conf",
    "os-release",
    "passwd",
)
_PREFIX = ("bin", "lib", "lib64", "libexec", "pyvenv.cfg")
_PACKAGES = ("eessi_bot", "tasks", "tools")
_BINDS = ("--ro-bind", "--bind")


@cache
def sandbox_problem() -> str | None:
    """Why bubblewrap does not work on this machine, or None if it does."""
    if not shutil.which("bwrap"):
        return "bubblewrap (`bwrap`) is not installed"
    command = [*sandbox_command(Path("/")), *environment.PYTHON, "-c", "import ctypes"]
    try:
        probe = subprocess.run(
            command,
            env=environment.variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start: {getattr(error, 'strerror', 'it hangs')}"
    if probe.returncode:
        said = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"bubblewrap does not work: {said or f'exit status {probe.returncode}'}"
    return None


def sandbox_command(
    cwd: Path,
    readable: Sequence[Path] = (),
    writable: Sequence[Path] = (),
    hidden: Sequence[Path] = (),
) -> list[str]:
    """What to put before a command so that it sees the system, Python and the given paths.

    The rule for the longest path decides. Everything is mounted under its real path alone, with
    the symlinks that lead there made again, so a hidden file has no second name.
    """
    links: dict[Path, Path] = {}
    mounts: dict[Path, tuple[str, ...]] = {}
    for option, paths in (("--ro-bind", [*_installation(), *readable]), ("--bind", writable)):
        for path in paths:
            if os.access(path, os.F_OK):
                real = _follow(path.absolute(), links)
                mounts[real] = (option, str(real))
    mounts |= {Path("/proc"): ("--proc",), Path("/dev"): ("--dev",)}
    mounts[_follow(Path("/tmp"), links)] = ("--tmpfs",)
    for real in sorted(Path(os.path.realpath(path)) for path in hidden):
        if os.access(real, os.F_OK) and _is_shown(real, mounts):
            mounts[real] = ("--tmpfs",) if real.is_dir() else ("--ro-bind", os.devnull)
    # A site's own hook sees everything, and is trusted.
    if Path("/") not in mounts:
        mounts |= _without_automounters(mounts)
    for link, target in links.items():
        if not _is_shown(link, mounts):
            mounts[link] = ("--symlink", str(target))
    layout = [word for path in sorted(mounts) for word in (*mounts[path], str(path))]
    return [shutil.which("bwrap") or "bwrap", *_ISOLATION, *layout, "--chdir", str(cwd), "--"]


def _without_automounters(mounts: dict[Path, tuple[str, ...]]) -> dict[Path, tuple[str, ...]]:
    """Mount rules that show only what automounters have mounted by now, since a later mount would
    be writable."""
    shown = {
        point: kind
        for point, kind in mount_table().items()
        # CernVM-FS is always read-only.
        if _is_shown(point, mounts) and point != Path("/cvmfs") and os.access(point, os.F_OK)
    }
    waiting = {point for point, kind in shown.items() if kind == "autofs"}
    mounted = {point for point in shown if waiting.intersection(point.parents)} - mounts.keys()
    kept: dict[Path, tuple[str, ...]] = {point: ("--ro-bind", str(point)) for point in mounted}
    return kept | dict.fromkeys(waiting, ("--tmpfs",))


def _installation() -> list[Path]:
    prefixes = [Path(sys.prefix), Path(sys.base_prefix)]
    libraries = [*environment.python_path(), *environment.search_path("LD_LIBRARY_PATH")]
    return [
        *(Path("/", name) for name in _SYSTEM),
        *(Path("/etc", name) for name in _ETC),
        *(prefix / name for prefix in prefixes for name in _PREFIX),
        *(environment.PACKAGES_DIR / name for name in _PACKAGES),
        *(path for path in libraries if not _holds_more_than_code(path)),
        *(Path(program) for program in (sys.executable, shutil.which("git")) if program),
    ]


def _holds_more_than_code(directory: Path) -> bool:
    """A home, the bot's current directory or its checkout may be on a search path too."""
    real = Path(os.path.realpath(directory))
    if real == environment.PACKAGES_DIR and (real / "pyproject.toml").exists():
        return True
    return any(place.resolve().is_relative_to(real) for place in (Path.home(), Path.cwd()))


def _is_shown(path: Path, mounts: dict[Path, tuple[str, ...]]) -> bool:
    nearest = next((mounts[place] for place in (path, *path.parents) if place in mounts), None)
    return nearest is not None and nearest[0] in _BINDS


def _follow(path: Path, links: dict[Path, Path]) -> Path:
    """The real path of something that exists; notes every symlink on the way in `links`."""
    real = Path("/")
    for part in path.parts[1:]:
        real = real.parent if part == ".." else real / part
        if real.is_symlink():
            links[real] = real.readlink()
            real = _follow(real.parent / links[real], links)
    return real
