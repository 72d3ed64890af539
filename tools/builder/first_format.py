"""Staged builds, receipts and journals as version 1.1 stored them, read in today's terms.

There, `N/` is a copy of the install path that holds one installation, with one digest of the whole.
The store has a fingerprint of every file that the build rests on or replaces.
"""

import hashlib
import json
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.builder import staged
from tools.builder.journal import Journal, Step
from tools.builder.staged import Changes, Directory, Item, Staged, StagedBuild
from tools.common import safe_files
from tools.model import FirstFormat, Installation


class _Installed(Staged):
    """Its receipt says so."""

    def is_live(self) -> bool:
        return True


def read(build: StagedBuild, *, with_live_ones: bool) -> list[Staged]:
    found = []
    for each in build.installations:
        top, has_receipt = Path(each.directory), _has_receipt(build, each)
        if has_receipt and not with_live_ones:
            continue
        if not top.is_dir():
            raise staged.gone(each.module)
        changes = _changes(build, top, _of(build).against[each.module].paths)
        if _digest(top) != each.digest:
            raise staged.changed(each.module)
        kind = _Installed if has_receipt else Staged
        found.append(kind(each.module, changes, top, build.staging.installpath))
    return found


def changed_modules(build: StagedBuild, wanted: Sequence[Staged]) -> tuple[list[str], list[str]]:
    """Among those that it rests on, and among its own."""
    own = {each.module for each in build.installations}
    done = own - {each.module for each in wanted}
    changed = [
        module
        for module, seen in _of(build).against.items()
        if module not in done and _fingerprint(build, seen.paths) != seen.fingerprint
    ]
    return [each for each in changed if each not in own], [each for each in changed if each in own]


def journal(build: StagedBuild) -> Journal | None:
    """The rest of this build's installation, if that was interrupted."""
    if not build.staging.first_format:
        return None
    file = _records(build) / "incoming" / "journal.json"
    entries = json.loads(file.read_bytes()) if file.exists() else []
    if not entries or {e["digest"] for e in entries} - {e.digest for e in build.installations}:
        return None
    found = Journal(build_id=build.id)
    for entry in entries:
        top = file.parent / entry["draft"]
        changes = _changes(build, top, entry["paths"])
        found.new_directories = changes.directories
        found.make_directories()
        for item in changes.items:
            draft = top / item.path.relative_to(build.staging.installpath)
            if draft.is_dir() and not draft.is_symlink():
                # A read-only directory can't move to another parent.
                staged.copy(draft, beside := item.path.with_name(found.hidden_name(entry["draft"])))
                draft = beside
            found.steps.append(Step(path=item.path, draft=draft, how=item.how))
    return found


def forget_journal(build: StagedBuild) -> None:
    (_records(build) / "incoming" / "journal.json").unlink()


def _changes(build: StagedBuild, top: Path, own: Sequence[str]) -> Changes:
    """`own` has its directory, and its module file in either syntax."""
    in_modules = (path for path in (top / _of(build).modules_dir).rglob("*"))
    files = sorted((p for p in in_modules if p.is_symlink() or p.is_file()), key=Path.is_symlink)
    sources = [path for path in (top / own[0], *files) if os.path.lexists(path)]

    def live(path: Path) -> Path:
        return build.staging.installpath / path.relative_to(top)

    parents = sorted(
        {each for path in sources for each in path.parents if each.is_relative_to(top)}
    )
    modes = {live(each): stat.S_IMODE(each.stat().st_mode) | stat.S_IRWXU for each in parents}
    return Changes(
        directories=[Directory(path=path, mode=modes[path], gid=-1) for path in modes],
        items=[
            Item(
                path=live(path),
                how="append" if path.name.startswith(".modulerc") else "replace",
                digest=staged.copy(path),
            )
            for path in sources
        ],
        removed=[build.staging.installpath / each for each in own[1:] if not (top / each).exists()],
        after={build.staging.installpath / each: staged.state_of(top / each) for each in own},
    )


def _of(build: StagedBuild) -> FirstFormat:
    assert build.staging.first_format
    return build.staging.first_format


def _records(build: StagedBuild) -> Path:
    return build.staging.installpath / _of(build).software_dir / ".eessi-bot"


def _has_receipt(build: StagedBuild, installation: Installation) -> bool:
    name = hashlib.sha256(os.fsencode(installation.module)).hexdigest()[:32]
    receipt = safe_files.read_tail(_records(build) / "installed" / name, 1000).split()
    paths = _of(build).against[installation.module].paths
    return (
        receipt[:1] == [installation.digest] and receipt[1:] == _fingerprint(build, paths).split()
    )


def _entries(top: Path, first: str = "") -> Iterator[tuple[str, os.stat_result]]:
    waiting = [first]
    while waiting:
        name = waiting.pop()
        if os.path.lexists(top / name):
            status = (top / name).lstat()
            yield name, status
            if stat.S_ISDIR(status.st_mode):
                names = sorted(each.name for each in (top / name).iterdir())
                waiting += [f"{name}/{each}" if name else each for each in names]


def _digest(top: Path) -> str:
    checksum = hashlib.sha256()
    for name, status in _entries(top):
        content = ""
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(top / name)  # noqa: PTH115, since a Path would lose a last slash
        elif stat.S_ISREG(status.st_mode):
            with (top / name).open("rb") as file:
                of_bytes = hashlib.file_digest(file, "sha256").hexdigest()
            content = f"{stat.S_IMODE(status.st_mode):o} {of_bytes}"
        checksum.update(ascii((name, stat.S_IFMT(status.st_mode), content)).encode())
    return checksum.hexdigest()


def _fingerprint(build: StagedBuild, paths: Sequence[str]) -> str:
    files = [
        ascii((name, status.st_size, int(status.st_mtime)))
        for path in paths
        for name, status in _entries(build.staging.installpath, path)
        if not stat.S_ISDIR(status.st_mode) and "__pycache__" not in name.split("/")
    ]
    return hashlib.sha256("".join(files).encode()).hexdigest() if files else ""
