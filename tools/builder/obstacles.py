"""What would stop an installation, found before anything in the live stack is changed."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from tools.builder import first_format
from tools.builder.journal import Journal
from tools.builder.staged import Staged, StagedBuild, StaleError, state_of
from tools.common import trees
from tools.common.errors import BotError
from tools.common.text import first_of
from tools.model import Staging

LABEL_AGAIN = "Then set the label again."
ASK_ADMIN = f"An admin has to correct that. {LABEL_AGAIN}"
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
        what = f"Its dependencies have changed since the build: {_named(rests_on)}."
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
    names = (str(path.relative_to(each)) for each in tops if path.is_relative_to(each))
    return re.sub(r"\.lua$", "", min(names, key=len, default=str(path)))


def _named(modules: Iterable[str]) -> str:
    return first_of([f"`{each}`" for each in sorted(set(modules))], _MAX_NAMED)


def check_rollback(journal: Journal) -> None:
    """A journal that is committed and can't be carried out would stop all installations."""
    _check_replaceable([each.path for each in journal.steps], journal.locks)
    for each in journal.changed_directories:
        if _is_foreign(each.path):
            raise BotError(f"`{each.path}` belongs to another account.", ASK_ADMIN)
    for step in journal.steps:
        if step.how == "trim" and step.path.exists() and not os.access(step.path, os.W_OK):
            raise BotError(f"The bot's account can't write `{step.path}`.", ASK_ADMIN)


def _check_replaceable(paths: Sequence[Path], locks: Sequence[Path]) -> None:
    for path in (*paths, *locks):
        parent = trees.nearest_directory(path.parent)
        if not os.access(parent, os.W_OK | os.X_OK):
            raise BotError(f"The bot's account can't write in `{parent}`.", ASK_ADMIN)
    for path in filter(_is_foreign, paths):
        is_kept = path.parent.stat().st_mode & stat.S_ISVTX and _is_foreign(path.parent)
        if is_kept or not (path.is_symlink() or os.access(path, os.W_OK)):
            raise BotError(f"`{path}` belongs to another account.", ASK_ADMIN)


def _check_permissions(one: Staged) -> None:
    changes = one.changes
    paths = [*(item.path for item in changes.items), *changes.removed]
    _check_replaceable(paths, [Path(changes.lock)] if changes.lock else [])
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
