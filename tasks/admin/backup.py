"""Copy the store and the history while the bot runs."""

import os
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tools.common import sqlite
from tools.common.errors import BotError
from tools.config.model import HISTORY_FILE as HISTORY

_STORE = "bot.sqlite"
_TIMEOUT_S = 60


def back_up(state_dir: Path, destination: Path) -> list[Path]:
    """The files that were written: all of them, checked, or none."""
    # The store first: the history's copy then has every build that the store's takes it to have.
    copies = {state_dir / _STORE: destination}
    try:
        if destination.is_dir():
            name = time.strftime("bot-%Y%m%dT%H%M%SZ.sqlite", time.gmtime())
            destination = copies[state_dir / _STORE] = destination / name
        if (state_dir / HISTORY).exists():
            copies[state_dir / HISTORY] = destination.with_stem(f"{destination.stem}-history")
        if taken := [path for path in copies.values() if os.path.lexists(path)]:
            raise BotError(
                f"`{taken[0]}` exists already.", "Remove it, or name another file or a directory."
            )
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".backup-") as drafts:
            for source in copies:
                _copy(source, Path(drafts, source.name))
            with ExitStack() as undo:
                for source, path in copies.items():
                    # Create the file first, since a rename would replace one that has appeared
                    # meanwhile.
                    path.touch(0o600, exist_ok=False)
                    undo.callback(path.unlink)
                    Path(drafts, source.name).replace(path)
                undo.pop_all()
    except OSError as error:
        raise BotError(
            f"The backup `{destination}` can't be written: {error.strerror}.",
            "Name a file in a directory that exists and that this account can write in.",
        ) from error
    return list(copies.values())


def _copy(source: Path, draft: Path) -> None:
    deadline = time.monotonic() + _TIMEOUT_S

    def give_up_in_time(status: int, *_: int) -> None:
        if status == sqlite3.SQLITE_BUSY and time.monotonic() > deadline:
            raise sqlite3.OperationalError("another program keeps it locked")

    draft.touch(0o600)
    try:
        with (
            closing(sqlite.connect(source, "ro")) as original,
            closing(sqlite.connect(draft, "rw")) as copy,
        ):
            # In one step, since each write between two steps would make it start again.
            original.backup(copy, progress=give_up_in_time)
            # So that it is one file, which can be read on any file system.
            copy.execute("PRAGMA journal_mode = DELETE")
            if source.name == _STORE:
                # With the poll's cursors, a restored bot would build and upload everything again.
                copy.execute("DELETE FROM cursors")
            (verdict,) = copy.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(f"the copy fails its check ({verdict})")
    except sqlite3.DatabaseError as error:
        raise BotError(
            f"`{source}` could not be backed up: {error}.",
            "No backup was written, so keep your earlier ones. Check the free space and try again.",
        ) from error
