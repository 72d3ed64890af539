"""Put a build's staged files into the live stack, so that nobody can load half an installation.

All files are first copied to a hidden directory there, and checked. A journal then says that the
renames have begun, and from that point they are finished after any crash.
"""

import fcntl
import hashlib
import json
import os
import runpy
import secrets
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from tools.common import safe_files, trees
from tools.common.bundled import JOB_SCRIPTS
from tools.common.errors import BotError
from tools.model import Installation, Plan

_AGAIN = "Send `bot: build` again, and then set the label again."
_ASK_ADMIN = "An admin has to correct that. Then set the label again."
_MAX_NAMED = 5


@cache
def _checksums() -> dict[str, Any]:
    """The very code with which the jobs took them."""
    return runpy.run_path(str(JOB_SCRIPTS / "builder" / "checksums.py"))


def install(plan: Plan, locks: Path, tarball: tuple[Path, str] | None = None) -> str:
    """What is there already stays. `tarball` has a path, and the prefix of its members.

    Returns the tarball's SHA-256.
    """
    if plan.test_only:
        raise BotError(f"It was built as a test only, since {plan.test_only}.")
    with _locked(plan, locks):
        _finish(plan)
        wanted = [each for each in plan.installations if not _is_live(plan, each)]
        if wanted:
            _check_live_stack(plan, wanted)
        drafts = {}
        try:
            for number, each in enumerate(plan.installations if tarball else wanted):
                drafts[each.module] = _checked_copy(plan, each, _incoming(plan) / str(number))
            checksum = _pack(plan, list(drafts.values()), *tarball) if tarball else ""
            steps = [_step(plan, each, drafts[each.module]) for each in wanted]
            for step in steps:
                _check_room(plan, step)
            if steps:
                safe_files.write(_incoming(plan) / "journal.json", json.dumps(steps).encode())
        finally:
            _finish(plan)
    return checksum


def finish_interrupted(plan: Plan, locks: Path) -> None:
    if _incoming(plan).exists():
        with _locked(plan, locks):
            _finish(plan)


@contextmanager
def _locked(plan: Plan, locks: Path) -> Iterator[None]:
    with (locks / f"install-{_name_for(plan.installpath.resolve())}.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _incoming(plan: Plan) -> Path:
    """Beside the software, so that a rename can bring it there."""
    return plan.installpath / plan.software_dir / ".eessi-bot" / "incoming"


def _receipt(plan: Plan, module: str) -> Path:
    return _incoming(plan).with_name("installed") / _name_for(module)


def _name_for(thing: object) -> str:
    return hashlib.sha256(os.fsencode(str(thing))).hexdigest()[:32]


def _fingerprint(plan: Plan, paths: Sequence[str]) -> str:
    return str(_checksums()["fingerprint"](str(plan.installpath), paths))


def _is_live(plan: Plan, installation: Installation) -> bool:
    receipt = safe_files.read_tail(_receipt(plan, installation.module), 1000).split()
    paths = plan.against[installation.module].paths
    return receipt[:1] == [installation.digest] and receipt[1:] == _fingerprint(plan, paths).split()


def _check_live_stack(plan: Plan, wanted: Sequence[Installation]) -> None:
    own = {each.module for each in plan.installations}
    done = own - {each.module for each in wanted}
    changed = [
        module
        for module, seen in plan.against.items()
        if module not in done and _fingerprint(plan, seen.paths) != seen.fingerprint
    ]
    if rests_on := [each for each in changed if each not in own]:
        raise BotError(f"What it was built against has changed since: {_named(rests_on)}.", _AGAIN)
    if changed:
        what = f"The live stack has changed since the build: {_named(changed)}"
        raise BotError(f"{what} was installed, replaced or removed there.", _AGAIN)


def _named(modules: Sequence[str]) -> str:
    names = ", ".join(f"`{each}`" for each in modules[:_MAX_NAMED])
    return names + (f" and {len(modules) - _MAX_NAMED} more" if modules[_MAX_NAMED:] else "")


def _checked_copy(plan: Plan, installation: Installation, draft: Path) -> Path:
    """It is the copy that is checked, so that these bytes are the ones that are installed."""
    name = f"The staged files of `{installation.module}`"
    if not Path(installation.directory).is_dir():
        raise BotError(f"{name} are gone.", _AGAIN)
    _make_parents(Path(installation.directory, plan.software_dir, "any"), _incoming(plan).parent)
    shutil.copytree(installation.directory, draft, symlinks=True, copy_function=_copy_to_disk)
    if _checksums()["of_tree"](str(draft)) != installation.digest:
        raise BotError(f"{name} have changed since the build.", _AGAIN)
    return draft


def _copy_to_disk(source: str, destination: str) -> None:
    shutil.copy2(source, destination)
    with Path(destination).open("rb") as file:
        os.fsync(file.fileno())


def _pack(plan: Plan, drafts: Sequence[Path], tarball: Path, prefix: str) -> str:
    trees.remove(tarball)
    # Without a name until its checksum is known, so that no job can change it before.
    with tempfile.TemporaryFile(dir=_incoming(plan)) as file:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=6) as archive:
            for directory in plan.software_dir, plan.modules_dir:
                for draft in drafts:
                    archive.add(draft / directory, str(Path(prefix, directory)))
        file.seek(0)
        with tarball.open("xb") as named:
            shutil.copyfileobj(file, named)
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _step(plan: Plan, installation: Installation, draft: Path) -> dict[str, Any]:
    return {
        "draft": draft.name,
        "module": installation.module,
        "digest": installation.digest,
        "modules_dir": plan.modules_dir,
        # Its directory, and its module file in either syntax.
        "paths": plan.against[installation.module].paths,
    }


def _check_room(plan: Plan, step: dict[str, Any]) -> None:
    """Once the first module file is gone, nothing may stand in the way."""
    draft, top = _incoming(plan) / step["draft"], plan.installpath
    software = top / step["paths"][0]
    modules = (top / path.relative_to(draft) for path in _files(draft / plan.modules_dir))
    for path in software, *modules:
        parent = next(each for each in path.parents if each.exists())
        if not os.access(parent, os.W_OK | os.X_OK):
            raise BotError(f"The bot's account can't write in `{parent}`.", _ASK_ADMIN)
        if path is software and parent.stat().st_dev != draft.stat().st_dev:
            raise BotError(f"`{parent}` lies on another file system than the stack.", _ASK_ADMIN)
    is_foreign = os.path.lexists(software) and software.lstat().st_uid != os.geteuid()
    if is_foreign and not os.access(software, os.W_OK):
        raise BotError(f"`{software}` belongs to another account.", _ASK_ADMIN)


def _finish(plan: Plan) -> None:
    """Carry out the journal, if there is one. It may be another build's."""
    try:
        _carry_out(plan)
    except OSError as error:
        what = f"An installation stopped before its end, at `{error.filename}`: {error.strerror}"
        raise BotError(f"{what}. Some modules are missing until it goes on.", _ASK_ADMIN) from error
    incoming = _incoming(plan)
    if incoming.exists():
        # What was replaced may hold another account's files, which must not block the next time.
        incoming.rename(incoming.with_name(f"spent-{secrets.token_hex(4)}"))
    for spent in incoming.parent.glob("spent-*"):
        with suppress(OSError):
            trees.remove(spent)
    # A refusal leaves nothing behind.
    for directory in incoming.parents[:2]:
        if directory.is_dir() and not any(directory.iterdir()):
            directory.rmdir()


def _carry_out(plan: Plan) -> None:
    incoming, top = _incoming(plan), plan.installpath
    journal = incoming / "journal.json"
    steps = json.loads(journal.read_bytes()) if journal.exists() else []
    unmoved = [each for each in steps if (incoming / each["draft"] / each["paths"][0]).exists()]
    for step in reversed(unmoved):
        for module_file in step["paths"][1:]:
            (top / module_file).unlink(missing_ok=True)
    for step in unmoved:
        software = step["paths"][0]
        if os.path.lexists(top / software):
            _rename(top / software, incoming / f"{step['draft']}.old")
        _rename(incoming / step["draft"] / software, top / software)
    for step in steps:
        _add_module(incoming / step["draft"] / step["modules_dir"], top / step["modules_dir"])
        receipt = _receipt(plan, step["module"])
        receipt.parent.mkdir(exist_ok=True)
        safe_files.write(receipt, f"{step['digest']} {_fingerprint(plan, step['paths'])}".encode())
    journal.unlink(missing_ok=True)


def _make_parents(source: Path, destination: Path) -> None:
    """With the permissions that EasyBuild gave them, whatever the bot's umask is."""
    for model, directory in reversed(list(zip(source.parents, destination.parents, strict=False))):
        if not directory.exists():
            directory.mkdir()
            directory.chmod(stat.S_IMODE(model.stat().st_mode) | stat.S_IRWXU)


def _files(top: Path) -> list[Path]:
    """A file comes before the links to it."""
    found = (path for path in top.rglob("*") if path.is_symlink() or path.is_file())
    return sorted(found, key=Path.is_symlink)


def _rename(source: Path, destination: Path) -> None:
    """A directory can move only while it is writable, and a site may install read-only."""
    mode = source.lstat().st_mode
    is_read_only = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR
    if is_read_only:
        source.chmod(mode | stat.S_IWUSR)
    _make_parents(source, destination)
    source.rename(destination)
    if is_read_only:
        destination.chmod(mode)


def _add_module(draft: Path, live: Path) -> None:
    for source in _files(draft):
        path = live / source.relative_to(draft)
        _make_parents(source, path)
        if source.is_symlink():
            path.unlink(missing_ok=True)
            path.symlink_to(source.readlink())
            continue
        content = source.read_bytes()
        if path.name.startswith(".modulerc") and path.exists():
            # Other installations have their aliases there too.
            lines = dict.fromkeys([*path.read_bytes().splitlines(), *content.splitlines()])
            content = b"\n".join([*lines, b""])
        safe_files.write(path, content, stat.S_IMODE(source.stat().st_mode))
