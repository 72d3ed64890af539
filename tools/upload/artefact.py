"""The file that a build made. Its name and the file itself come from a pull request's code."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from tools.common import safe_files
from tools.common.errors import BotError
from tools.common.text import clipped

# Dashes become slashes in a key, so no part may start with a dot.
_NAME = re.compile(r"(?!.*-\.)(\w[\w.+-]*)-(\d{1,20})(?:\.[A-Za-z]\w*)+", re.ASCII)
# Leaves room for `.meta.txt.sig` in a file name.
_MAX_NAME = 240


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

    def open_in(self, directory: Path) -> BinaryIO:
        file = safe_files.open_regular(directory / self.name)
        if file is None:
            raise BotError("It is gone from the job directory, or is not a regular file.")
        if os.fstat(file.fileno()).st_size == 0:
            file.close()
            raise BotError("The file is empty.")
        return file
