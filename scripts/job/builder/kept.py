"""What a failed build leaves for `eessi-bot shell`: its directories, and the failed command.

    KEPT/BUILD-N.BYTES.tar     its build directory, its temporary files and what it had installed
    KEPT/BUILD-N.BYTES.draft   while that is written
    STAGING/N.failed           where those lay, and the command with its environment

All builds of a site share KEPT and its size. Each takes its room with a draft before it looks at
the others', so the limit holds without a lock. tools/builder/kept.py removes what is too old.
"""

import contextlib
import glob
import os
import re
import resource
import shutil
import subprocess
import time
from typing import Iterator, List, Tuple

from files import Json, Problem, is_regular, read_untrusted_json, remove, write_json
from logs import tail
from stack import Places
from staged import Staged

SHARE_OF_ONE = 4
# The report of the failure waits meanwhile.
MAX_S = 120
MAX_COMMANDS_BYTES = 2**24
# Enough for tar's headers with a long name, and for its padding.
BYTES_FOR_EACH_FILE, BYTES_FOR_THE_END = 2560, 2**15
FILE_NAME = re.compile(r".+\.(\d+)\.(tar|draft)\Z")
FAILURE = re.compile(r"^(?:\x1b\[[\d;]*m)?(?:ERROR|== FAILED)", re.MULTILINE)


def keep(settings: Json, staged: Staged, places: Places, work: str, output: str) -> None:
    """It never fails, since the build's own failure is what people need to hear of."""
    # The compilers' wrappers lie among the temporary files, so the command needs those.
    least = [(work, "tmp"), (work, "bin")]
    whole = [*least, (work, "build"), (staged.directory, "root" + places.installation)]
    with contextlib.suppress(OSError):
        is_whole = archive(settings, name_of(staged), whole)
        if not is_whole:
            archive(settings, name_of(staged), least)
        record = dict(failed_command(work, output), work=work, is_whole=is_whole)
        # The environment may have a licence's key, or a proxy's password.
        write_json(staged.directory + ".failed", record, mode=0o600)


def restore(settings: Json, staged: Staged, work: str, installed: str) -> bool:
    """`installed` gets the `root` of its staging directory. False if nothing is kept."""
    for path in glob.glob(os.path.join(glob.escape(settings["kept"]), name_of(staged) + ".*.tar")):
        if subprocess.run(["tar", "-xpf", path, "--no-same-owner", "-C", work]).returncode:
            raise Problem("`%s` can't be unpacked in `%s`" % (path, work))
        top = os.path.join(work, "root")
        if os.path.isdir(top):
            os.makedirs(installed, exist_ok=True)
            subprocess.run(["cp", "-a", top, installed])
            remove(top)
        return True
    return False


def name_of(staged: Staged) -> str:
    return "-".join(staged.directory.split("/")[-2:])


def failed_command(work: str, output: str) -> Json:
    """The latest that EasyBuild's error names. The first is there for its environment alone."""
    path = os.path.join(work, "observer", "commands.json")
    is_small = is_regular(path) and os.path.getsize(path) < MAX_COMMANDS_BYTES
    noted = read_untrusted_json(path).get("commands") if is_small else None
    commands = [e for e in noted if isinstance(e, dict)] if isinstance(noted, list) else []
    said = tail(output, 2**16).decode(errors="replace")
    error = "".join("".join(FAILURE.split(said, maxsplit=1)[1:]).split())
    named = (e for e in reversed(commands) if "".join(str(e.get("command")).split())[:60] in error)
    return next(named, {})


def archive(settings: Json, name: str, trees: List[Tuple[str, str]]) -> bool:
    """Each tree is a directory, and a path below it. False if there is no room or no time."""
    trees = [(top, path) for top, path in trees if os.path.lexists(os.path.join(top, path))]
    deadline, size = time.monotonic() + MAX_S, BYTES_FOR_THE_END
    for each in sizes_in([os.path.join(*tree) for tree in trees]):
        size += each + BYTES_FOR_EACH_FILE
        if size > settings["kept_bytes"] // SHARE_OF_ONE or time.monotonic() > deadline:
            return False
    os.makedirs(settings["kept"], exist_ok=True)
    stem = os.path.join(settings["kept"], name)
    for earlier in glob.glob(glob.escape(stem) + ".*"):
        remove(earlier)
    draft = "%s.%d.draft" % (stem, size)
    # The software may be licensed to one group.
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        try:
            if not has_room(settings):
                return False
            subprocess.run(
                ["tar", "-cf", "-", "--ignore-failed-read"]
                + [word for top, path in trees for word in ("-C", top, path)],
                stdout=file,
                stderr=subprocess.DEVNULL,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
                timeout=deadline - time.monotonic(),
                check=True,
            )
            os.rename(draft, "%s.%d.tar" % (stem, os.path.getsize(draft)))
        except subprocess.SubprocessError:
            return False
        finally:
            remove(draft)
    return True


def sizes_in(tops: List[str]) -> Iterator[int]:
    for top in tops:
        yield 0
        for directory, directories, names in () if os.path.islink(top) else os.walk(top):
            for name in (*directories, *names):
                yield os.lstat(os.path.join(directory, name)).st_size


def has_room(settings: Json) -> bool:
    """For all drafts. The oldest archives make way, but the disk's last space is for builds."""
    drafts, archives = 0, []
    for entry in os.scandir(settings["kept"]):
        named = FILE_NAME.match(entry.name)
        with contextlib.suppress(FileNotFoundError):
            if named and named.group(2) == "tar":
                archives.append((entry.stat().st_mtime, int(named.group(1)), entry.path))
            elif named and time.time() - entry.stat().st_mtime > 10 * MAX_S:
                os.unlink(entry.path)  # its job was killed
            elif named:
                drafts += int(named.group(1))
    room = settings["kept_bytes"] - drafts
    if room < 0:
        return False
    for _, size, path in sorted(archives, reverse=True):
        room -= size
        if room < 0:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
    return shutil.disk_usage(settings["kept"]).free - 2 * drafts >= settings["min_free_bytes"]
