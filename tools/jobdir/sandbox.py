"""The program that runs a repository's own scripts in a sandbox on the node."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from tools.common import safe_files
from tools.common.bundled import JOB_SCRIPTS

PROGRAM = "_bot_sandbox.pyz"
_MODULES = {
    "__main__.py": "confine.py",
    "sandbox.py": "builder/sandbox.py",
    "files.py": "builder/files.py",
}


@dataclass(frozen=True)
class JobSandbox:
    """`$VAR` in a path gets its value on the node."""

    is_required: bool
    hidden: tuple[str, ...]
    writable: tuple[str, ...]
    # Shown, and read-only even inside a writable directory.
    protected: tuple[str, ...]
    local_tmp: str


def write_program(directory: Path, sandbox: JobSandbox, pinned: Sequence[str]) -> None:
    """`pinned` names the files of the job directory that the scripts must not change."""
    settings = asdict(sandbox) | {"directory": str(directory), "pinned": [PROGRAM, *pinned]}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("settings.py", f"SETTINGS = {settings!a}\n")
        for name, source in _MODULES.items():
            archive.writestr(name, (JOB_SCRIPTS / source).read_bytes())
    safe_files.write(directory / PROGRAM, content.getvalue())
