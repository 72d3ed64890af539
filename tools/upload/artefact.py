"""The file that a build made. Its name and the file itself come from a pull request's code."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tools.common import safe_files
from tools.common.errors import BotError
from tools.common.text import clipped
from tools.common.units import GIB, size

# Dashes become slashes in a key, so no part may start with a dot.
_NAME = re.compile(r"(?!.*-\.)(\w[\w.+-]*)-(\d{1,20})(?:\.[A-Za-z]\w*)+", re.ASCII)
# Leaves room for `.meta.txt.sig` in a file name.
_MAX_NAME = 240
_MAX_RECORDED, _MAX_BYTES = 10, 256 * GIB


@dataclass(frozen=True)
class Artefact:
    name: str
    payload: str
    timestamp: str

    @classmethod
    def named(cls, name: str) -> Self:
        parts = _NAME.fullmatch(name) if len(name) <= _MAX_NAME else None
        if parts is None:
            raise BotError(
                f"The name `{clipped(name, _MAX_NAME)}` is not of the form `PAYLOAD-TIME.tar.gz`.",
                "It may hold letters, digits and `_.+-`, and another suffix.",
            )
        return cls(name, parts[1], parts[2])

    @property
    def legacy_aws_path(self) -> str:
        return f"{self.payload.removeprefix('eessi-')}-{self.timestamp}".replace("-", "/")

    def copy(self, directory: Path, to: Path, checksum: str | None) -> Path:
        """It is the copy that is checked, so that these bytes are the ones that are sent."""
        original, path = safe_files.open_regular(directory / self.name), to / self.name
        if original is None:
            raise BotError("It is gone from the job directory, or is not a regular file.")
        with original, path.open("xb") as copy:
            status = os.fstat(original.fileno())
            if not 0 < status.st_size <= _MAX_BYTES:
                raise BotError(f"The file is empty, or larger than {size(_MAX_BYTES)}.")
            shutil.copyfileobj(original, copy)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        if checksum is not None and (found := _checksum(path)) != checksum:
            then = f"it was `{checksum}`" if checksum else "there was no such file"
            raise BotError(
                f"It has changed since the build: its SHA-256 is `{found}`, and {then}.",
                "Tell an admin, since something has written in this job's directory. Then build "
                "it again.",
            )
        return path


def checksums_in(directory: Path, names: Sequence[str]) -> dict[str, str]:
    """Each name's checksum, which is empty unless it names a file directly in the directory."""
    is_plain = {name: "/" not in name and "\0" not in name for name in names[:_MAX_RECORDED]}
    return {name: _checksum(directory / name) if is_plain[name] else "" for name in is_plain}


def _checksum(path: Path) -> str:
    file = safe_files.open_regular(path)
    if file is None:
        return ""
    with file:
        is_too_large = os.fstat(file.fileno()).st_size > _MAX_BYTES
        return "" if is_too_large else hashlib.file_digest(file, "sha256").hexdigest()
