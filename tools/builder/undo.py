"""Keep what an installation replaces, and put that back."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

from tools.builder import staged
from tools.builder.journal import Journal, Step, Undoing
from tools.builder.staged import Staged
from tools.common import trees
from tools.common.errors import BotError
from tools.model import Undo, Written


def prepare(one: Staged, directory: Path) -> Undo:
    """Copies go into `directory`, which is made only if something is replaced."""
    written, problem = [], ""
    try:
        written = list(_written(one, directory))
    except OSError as error:
        # These say that the bot's account can't read a file, or can't give its group.
        if error.errno not in (errno.EPERM, errno.EACCES, errno.EINVAL):
            raise
        problem = f"the bot's account could not copy what it replaced: {error.strerror}"
        trees.remove(directory)
    own = [each.path for each in one.changes.directories if not each.path.is_dir()]
    return Undo(tuple(written), directory, tuple(own), one.changes.lock, problem)


def _written(one: Staged, directory: Path) -> Iterator[Written]:
    def keep(path: Path) -> str:
        if not os.path.lexists(path):
            return ""
        # It may be licensed to one group.
        directory.mkdir(0o700, parents=True, exist_ok=True)
        return staged.copy(path, _copy_of(path, directory, is_made=True), inherits=False)

    for item in one.in_order():
        source = one.source_of(item.path)
        if item.how == "append":
            present = item.path.read_bytes().splitlines() if item.path.exists() else []
            added = source.read_bytes()[item.base_bytes :].splitlines()
            lines = (os.fsdecode(each) for each in added if each and each not in present)
            yield Written(item.path, lines=tuple(lines))
        # The versions of a dataset share what a `fill` brings.
        elif item.how == "replace":
            yield Written(item.path, _mark(source), keep(item.path))
    yield from (Written(path, "", keep(path)) for path in one.changes.removed)


def _copy_of(path: Path, directory: Path, *, is_made: bool = False) -> Path:
    copy = directory / path.relative_to("/")
    if is_made:
        copy.parent.mkdir(parents=True, exist_ok=True)
    return copy


def _mark(path: Path) -> str:
    return f"link to {path.readlink()}" if path.is_symlink() else staged.state_of(path)


def check(module: str, undo: Undo, states: dict[Path, str]) -> None:
    """`states` are those in which the installation has left its own directory and module files."""
    if undo.problem:
        raise BotError(f"`{module}` can't be rolled back, since {undo.problem}.")
    if any(staged.state_of(path) != state for path, state in states.items()):
        raise BotError(
            f"`{module}` has been changed or replaced since the bot installed it.",
            "The bot does not undo that. `eessi-bot stack sync --force` builds it from git.",
        )
    kept = (each.path for each in undo.written if each.kept)
    if not all(os.path.lexists(_copy_of(path, undo.directory)) for path in kept):
        raise BotError(
            f"What `{module}` replaced is gone, probably by `eessi-bot clean`.",
            "Revert the change in git, and run `eessi-bot stack sync`.",
        )


def describe(journal: Journal, undo: Undo) -> None:
    """What comes back does so in the order of installing, and the rest goes in the opposite one.
    A link or a shared file that a later installation has changed stays."""
    ours = [each for each in undo.written if each.lines or _mark(each.path) == each.mark]
    ordered = [e for e in ours if e.kept] + [e for e in reversed(ours) if not e.kept]
    for number, each in enumerate(ordered):
        draft = each.path.with_name(journal.hidden_name(number))
        if each.kept:
            journal.steps.append(Step(path=each.path, draft=draft, how="replace"))
        elif each.lines or each.mark:
            how: Undoing = "trim" if each.lines else "remove"
            journal.steps.append(Step(path=each.path, draft=draft, how=how, lines=each.lines))
    parents = (parent for each in ours for parent in each.path.parents if parent.is_dir())
    journal.anchors = set(parents) - set(undo.new_directories)
    journal.locks = [Path(undo.lock)] if undo.lock else []
    journal.emptied = list(undo.new_directories)


def copy_back(module: str, journal: Journal, undo: Undo) -> None:
    digests = {each.path: each.kept for each in undo.written}
    for step in (each for each in journal.steps if each.how == "replace"):
        copy = _copy_of(step.path, undo.directory)
        if staged.copy(copy, step.draft, inherits=False) != digests[step.path]:
            raise BotError(f"The copy of what `{module}` replaced has changed: `{copy}`.")
