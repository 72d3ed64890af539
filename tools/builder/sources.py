"""Put what a build has downloaded into the site's source path, where plain `eb` leaves it."""

import hashlib
import os
import secrets
import shutil
from pathlib import Path

from tools.builder.staged import Source, Staged, changed
from tools.common import safe_files


def keep(one: Staged) -> None:
    """A file that is there stays as it is."""
    for number, source in enumerate(one.changes.sources):
        if not os.path.lexists(source.path):
            _make_directory(source.path.parent, source.directory_mode)
            _copy(one, one.top.with_name("sources") / str(number), source)


def _make_directory(path: Path, mode: int) -> None:
    if not path.is_dir():
        _make_directory(path.parent, mode)
        path.mkdir(exist_ok=True)
        path.chmod(mode | path.stat().st_mode & 0o2000)


def _copy(one: Staged, staged: Path, source: Source) -> None:
    original = safe_files.open_regular(staged)
    if original is None:
        raise changed(one.module)
    draft = source.path.with_name(f".eessi-bot-{secrets.token_hex(6)}~")
    try:
        draft.touch(0o600, exist_ok=False)
        with original, draft.open("r+b") as file:
            shutil.copyfileobj(original, file)
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() != source.sha256:
                raise changed(one.module)
            os.fsync(file.fileno())
        os.chown(draft, -1, source.gid)
        draft.chmod(source.directory_mode & (0o666 if source.gid == -1 else 0o660))
        draft.rename(source.path)
    finally:
        draft.unlink(missing_ok=True)
