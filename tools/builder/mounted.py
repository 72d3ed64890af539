"""Tell a stack that is not mounted from one that is still to be made."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from tools.common import safe_files, trees
from tools.common.errors import BotError
from tools.common.units import MIB

STACKS = "stacks"
FSTAB = Path("/etc/fstab")


class Seen(BaseModel):
    """Of a stack, the last time that it was there."""

    directories: list[str] = []
    mount_point: str = "/"
    # Of the last target with one that was installed there.
    accelerator: str = ""


def file_for(state_dir: Path, installpath: Path) -> Path:
    return state_dir / STACKS / f"{hashlib.sha256(bytes(installpath)).hexdigest()[:32]}.json"


def check(state_dir: Path, installpath: Path, expected: Iterable[str] = ()) -> None:
    last, software = seen(state_dir, installpath), installpath / "software"
    known = [*expected, *last.directories]
    for path in known:
        if not Path(path).is_dir():
            raise _not_mounted(f"`{path}` was there, and is missing now", path)
    real = installpath.resolve()
    for path in () if known or software.is_dir() else (last.mount_point, *_in_fstab()):
        if real.is_relative_to(path) and not os.path.ismount(path):
            raise _not_mounted(f"nothing is mounted on `{path}`", str(software))


def remember(
    state_dir: Path, installpath: Path, directories: Iterable[str] = (), accelerator: str = ""
) -> list[str]:
    """Returns the directories that the stack is now known to have."""
    last, usual = seen(state_dir, installpath), (installpath / "software", installpath / "modules")
    named = {*last.directories, *directories, *map(str, usual)}
    nearest = trees.nearest_directory(installpath.resolve())
    now = Seen(
        directories=sorted(each for each in named if Path(each).is_dir()),
        mount_point=str(next(filter(os.path.ismount, (nearest, *nearest.parents)))),
        accelerator=accelerator or last.accelerator,
    )
    file = file_for(state_dir, installpath)
    file.parent.mkdir(exist_ok=True)
    safe_files.write(file, now.model_dump_json().encode())
    return now.directories


def seen(state_dir: Path, installpath: Path) -> Seen:
    content = safe_files.read_whole(file_for(state_dir, installpath), MIB)
    return Seen.model_validate_json(content or "{}")


def _in_fstab() -> list[str]:
    rows = (line.split() for line in safe_files.read_tail(FSTAB, MIB).splitlines())
    return [row[1] for row in rows if len(row) > 1 and row[0][0] != "#" and row[1][0] == "/"]


def _not_mounted(sign: str, directory: str) -> BotError:
    return BotError(
        f"The stack is not mounted on the bot's host: {sign}.",
        f"An admin has to mount it, or to begin a new stack by making `{directory}`.",
    )
