"""JSON files, and trees that a build has left."""

import contextlib
import hashlib
import json
import os
import shutil
import stat
import sys
from typing import Any, Dict, List

Json = Dict[str, Any]
MAX_JSON_BYTES = 2**28


class Problem(Exception):
    """Its text is for the pull request, and follows a colon there."""

    # For a problem that is not the pull request's fault: the name of a `Kind` in tools/model.
    kind = ""


class SiteProblem(Problem):
    """Its text says what an admin has to do."""

    kind = "SITE"


def say(text: str) -> None:
    sys.stdout.buffer.write(("eessi-bot: %s\n" % text.strip()).encode(errors="replace"))
    sys.stdout.buffer.flush()


def is_regular(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def read_text(path: str) -> str:
    if not is_regular(path):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(MAX_JSON_BYTES)


def sha256_of(path: str) -> str:
    checksum = hashlib.sha256()
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(2**20), b""):
            checksum.update(chunk)
    return checksum.hexdigest()


def read_json(path: str) -> Json:
    return json.loads(read_text(path) or "{}")


def read_untrusted_json(path: str) -> Json:
    """Empty unless it is a JSON object. A pull request's code may have written it."""
    try:
        found = read_json(path)
    except (ValueError, RecursionError, OSError):
        return {}
    return found if isinstance(found, dict) else {}


def write_json(path: str, content: Json, mode: int = 0o666) -> None:
    with open(path + ".draft", "w", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        json.dump(content, file)
    os.replace(path + ".draft", path)


def remove(top: str) -> None:
    if os.path.islink(top) or not os.path.isdir(top):
        if os.path.lexists(top):
            os.unlink(top)
        return
    os.chmod(top, 0o700)
    for directory, names, _ in os.walk(top):
        for path in (os.path.join(directory, name) for name in names):
            if not os.path.islink(path):
                os.chmod(path, 0o700)
    shutil.rmtree(top)


def open_up_below(top: str) -> None:
    """Undo a strict umask of the bot's, since EasyBuild installs copies with the same modes.

    The directory itself stays as closed as it is.
    """
    for directory, directories, names in os.walk(top):
        directories[:] = [each for each in directories if not each.startswith((".git", "_bot_"))]
        for path in (os.path.join(directory, name) for name in (*directories, *names)):
            with contextlib.suppress(OSError):
                mode = os.lstat(path).st_mode
                wanted = mode | (0o055 if mode & stat.S_IXUSR else 0o044)
                if wanted != mode:  # a link has all of them
                    os.chmod(path, stat.S_IMODE(wanted))


def files_by_name(checkout: str) -> Dict[str, List[str]]:
    found: Dict[str, List[str]] = {}
    for directory, directories, names in os.walk(checkout):
        directories[:] = [
            each for each in directories if each not in (".git", "_bot_jobs", "_bot_logs")
        ]
        for name in names:
            found.setdefault(name, []).append(os.path.join(directory, name))
    return found


def lies_in(path: str, directory: str) -> bool:
    return (path + "/").startswith(directory.rstrip("/") + "/")
