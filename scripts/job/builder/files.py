"""JSON files, and trees that a build has left."""

import json
import os
import shutil
import stat
from typing import Any, Dict

Json = Dict[str, Any]
MAX_JSON_BYTES = 2**25
# With these options, EasyBuild goes on from the installation that is there.
IN_PLACE = {"--skip", "-k", "--module-only"}


class Problem(Exception):
    """Its text is for the pull request, and follows a colon there."""


def is_regular(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def read_text(path: str) -> str:
    if not is_regular(path):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(MAX_JSON_BYTES)


def read_json(path: str) -> Json:
    return json.loads(read_text(path) or "{}")


def write_json(path: str, content: Json) -> None:
    with open(path + ".draft", "w") as file:
        json.dump(content, file)
    os.replace(path + ".draft", path)


def make_plain(top: str) -> None:
    """Leave only what can be read and copied, and nothing that runs with the bot's rights."""
    status = os.lstat(top)
    if stat.S_ISDIR(status.st_mode):
        os.chmod(top, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        for name in os.listdir(top):
            make_plain(os.path.join(top, name))
        os.chmod(top, stat.S_IMODE(status.st_mode) | stat.S_IRUSR | stat.S_IXUSR)
    elif stat.S_ISREG(status.st_mode):
        os.chmod(top, (status.st_mode & 0o777) | stat.S_IRUSR)
    elif not stat.S_ISLNK(status.st_mode):
        os.unlink(top)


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


def lies_in(path: str, directory: str) -> bool:
    return (path + "/").startswith(directory.rstrip("/") + "/")
