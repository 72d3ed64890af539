"""Keep what an installation replaces, and put that back."""

import errno
import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from tools.builder import staged
from tools.builder.journal import Journal, Step, Undoing, drop_inherited_acl
from tools.builder.staged import Directory, Staged
from tools.common import trees
from tools.common.errors import BotError
from tools.model import Undo, Written

# Of a directory that has only got other permissions, a `Written` has the mode and the group.
_PERMISSIONS = "permissions "


def prepare(one: Staged, directory: Path, roots: Collection[Path]) -> Undo:
    """Copies go into `directory`, which is made only if something is replaced. The `roots` stay
    for good, since a stack without them counts as not mounted."""
    written, problem = [], ""
    try:
        written = list(_written(one, directory))
    except OSError as error:
        # These say that the bot's account can't read a file, or can't give its group.
        if error.errno not in (errno.EPERM, errno.EACCES, errno.EINVAL):
            raise
        problem = f"the bot's account could not copy what it replaced: {error.strerror}"
        trees.remove(directory)
    new = (each.path for each in one.changes.directories if not each.path.is_dir())
    own = [path for path in new if not any(root.is_relative_to(path) for root in roots)]
    return Undo(tuple(written), directory, tuple(own), one.changes.lock, problem)


def _written(one: Staged, directory: Path) -> Iterator[Written]:
    def keep(path: Path) -> str:
        if not os.path.lexists(path):
            return ""
        _refuse_foreign_setuid(path)
        # It may be licensed to one group.
        directory.mkdir(0o700, parents=True, exist_ok=True)
        return _copy(path, _copy_of(path, directory, is_made=True))

    for item in one.in_order():
        source = one.source_of(item.path)
        if item.how == "append":
            one.copy(item, None)
            present = item.path.read_bytes() if item.path.exists() else b""
            whole = staged.with_added_lines(present, source.read_bytes(), item.base_bytes)
            if added := whole[len(present) :].strip(b"\n"):
                yield Written(item.path, lines=tuple(os.fsdecode(added).split("\n")))
        # The versions of a dataset share what a `fill` brings.
        elif item.how == "replace":
            yield Written(item.path, _mark(source), keep(item.path))
    yield from (Written(path, "", keep(path)) for path in one.changes.removed)
    for each in (e for e in one.changes.directories if e.is_changed and e.path.is_dir()):
        gid = each.path.stat().st_gid if each.gid == -1 else each.gid
        yield Written(each.path, f"{_PERMISSIONS}{each.mode} {gid}", _permissions_of(each.path))


def _refuse_foreign_setuid(path: Path) -> None:
    """Its copy would let anyone act as the bot's account."""
    if path.is_symlink() or path.stat().st_uid == os.geteuid():
        return
    below = (Path(top, name) for top, _, names in os.walk(path) for name in names)
    for each in below if path.is_dir() else [path]:
        if each.lstat().st_mode & stat.S_ISUID:
            raise PermissionError(errno.EPERM, f"`{each}` is setuid")


def _copy(source: Path, destination: Path) -> str:
    digest = staged.copy(source, destination, inherits=False)
    drop_inherited_acl(destination, source)
    return digest


def _permissions_of(directory: Path) -> str:
    status = directory.stat()
    return f"{_PERMISSIONS}{stat.S_IMODE(status.st_mode)} {status.st_gid}"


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
    kept = (e.path for e in undo.written if e.kept and not e.kept.startswith(_PERMISSIONS))
    if not all(os.path.lexists(_copy_of(path, undo.directory)) for path in kept):
        raise BotError(
            f"What `{module}` replaced is gone, probably by `eessi-bot clean`.",
            "Revert the change in git, and run `eessi-bot stack sync`.",
        )


def describe(journal: Journal, undo: Undo, *, replaces: bool) -> None:
    """A link or a shared file that a later installation has changed stays."""
    ours = [each for each in undo.written if each.lines or _mark(each.path) == each.mark]
    back = {each.path: _copy_of(each.path, undo.directory) for each in ours if each.kept}
    back = {path: copy for path, copy in back.items() if not _is_dangling(path, copy, back)}
    # No link and no module may lead to nothing, not even for a moment.
    ordered = ours[::-1]
    if replaces:
        coming = sorted(
            (e for e in ours if e.path in back), key=lambda e: back[e.path].is_symlink()
        )
        ordered = coming + [each for each in ordered if each.path not in back]
    for number, each in enumerate(ordered):
        draft = each.path.with_name(journal.hidden_name(number))
        if each.path in back:
            journal.steps.append(Step(path=each.path, draft=draft, how="replace"))
        elif each.lines or each.mark:
            how: Undoing = "trim" if each.lines else "remove"
            journal.steps.append(Step(path=each.path, draft=draft, how=how, lines=each.lines))
    for each in (e for e in undo.written if e.kept.startswith(_PERMISSIONS) and e.path.is_dir()):
        if _permissions_of(each.path) == each.mark:
            mode, gid = map(int, each.kept.split()[1:])
            journal.changed_directories.append(Directory(path=each.path, mode=mode, gid=gid))
    parents = (parent for each in ours for parent in each.path.parents if parent.is_dir())
    journal.anchors = set(parents) - set(undo.new_directories)
    journal.locks = [Path(undo.lock)] if undo.lock else []
    journal.emptied, journal.kept = list(undo.new_directories), undo.directory


def _is_dangling(path: Path, copy: Path, back: Collection[Path]) -> bool:
    """An earlier `default` may name a version that has been rolled back since."""
    if not copy.is_symlink():
        return False
    target = Path(os.path.normpath(path.parent / copy.readlink()))
    return target not in back and not (path.parent / copy.readlink()).exists()


def copy_back(module: str, journal: Journal, undo: Undo) -> None:
    digests = {each.path: each.kept for each in undo.written}
    for step in (each for each in journal.steps if each.how == "replace"):
        copy = _copy_of(step.path, undo.directory)
        if _copy(copy, step.draft) != digests[step.path]:
            raise BotError(f"The copy of what `{module}` replaced has changed: `{copy}`.")
