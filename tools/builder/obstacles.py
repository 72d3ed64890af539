"""What would stop an installation, found before anything in the live stack is changed."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from tools.builder import first_format
from tools.builder.staged import Staged, StagedBuild, StaleError, state_of
from tools.common import trees
from tools.common.errors import BotError
from tools.common.text import first_of
from tools.model import Staging

ASK_ADMIN = "An admin has to correct that. Then set the label again."
_MAX_NAMED = 5


def check(build: StagedBuild, wanted: Sequence[Staged]) -> None:
    for one in wanted:
        if one.changes.lock and os.path.lexists(one.changes.lock):
            raise locked(one.module, one.changes.lock)
    check_states(build, wanted)
    for one in wanted:
        _check_permissions(one)


def locked(module: str, lock: str) -> BotError:
    return BotError(
        f"Somebody's `eb` is installing `{module}`: it holds the lock `{lock}`.",
        "Try again after its end. If no `eb` runs, an admin has to remove the lock.",
    )


def check_states(build: StagedBuild, wanted: Sequence[Staged]) -> None:
    if build.staging.first_format:
        rests_on, own = first_format.changed_modules(build, wanted)
    else:
        seen = {pair for one in wanted for pair in one.changes.rests_on.items()}
        rests_on = [
            _name_of(build.staging, path) for path, state in seen if state_of(path) != state
        ]
        own = [
            one.module
            for one in wanted
            if any(state_of(path) != state for path, state in one.changes.before.items())
        ]
    if rests_on:
        what = f"What it was built against has changed since: {_named(rests_on)}."
        raise StaleError(what)
    if own:
        what = f"The live stack has changed since the build: {_named(own)}"
        raise StaleError(f"{what} was installed, replaced or removed there.")


def _name_of(staging: Staging, path: Path) -> str:
    """A module file and its installation usually have the same."""
    tops = (
        Path(staging.roots["modules"], staging.modules_suffix),
        *map(Path, staging.roots.values()),
    )
    top = max((each for each in tops if path.is_relative_to(each)), key=lambda p: len(p.parts))
    return re.sub(r"\.lua$", "", str(path.relative_to(top)))


def _named(modules: Iterable[str]) -> str:
    return first_of([f"`{each}`" for each in sorted(set(modules))], _MAX_NAMED)


def _check_permissions(one: Staged) -> None:
    changes = one.changes
    paths = [*(item.path for item in changes.items), *changes.removed]
    for path in (*paths, *([Path(changes.lock)] if changes.lock else [])):
        parent = trees.nearest_directory(path.parent)
        if not os.access(parent, os.W_OK | os.X_OK):
            raise BotError(f"The bot's account can't write in `{parent}`.", ASK_ADMIN)
    for path in filter(_is_foreign, paths):
        is_kept = path.parent.stat().st_mode & stat.S_ISVTX and _is_foreign(path.parent)
        if is_kept or not (path.is_symlink() or os.access(path, os.W_OK)):
            raise BotError(f"`{path}` belongs to another account.", ASK_ADMIN)
    for each in changes.directories:
        if each.is_changed and _is_foreign(each.path):
            status = each.path.stat()
            if (stat.S_IMODE(status.st_mode), status.st_gid) != (each.mode, each.gid):
                raise BotError(f"`{each.path}` belongs to another account.", ASK_ADMIN)
    for item in changes.items:
        is_written_in = item.how != "replace" and item.path.exists()
        if is_written_in and not os.access(item.path, os.W_OK):
            raise BotError(f"The bot's account can't write `{item.path}`.", ASK_ADMIN)
        if item.how == "replace" and os.path.ismount(item.path):
            raise BotError(f"`{item.path}` is a mount point, which can't be replaced.", ASK_ADMIN)


def _is_foreign(path: Path) -> bool:
    return os.path.lexists(path) and os.geteuid() not in (0, path.lstat().st_uid)
