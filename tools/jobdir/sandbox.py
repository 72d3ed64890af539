"""The program that runs a repository's own scripts in a sandbox on the node."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from tools.common import safe_files
from tools.common.bundled import JOB_SCRIPTS
from tools.model import JobFiles

PROGRAM = "_bot_sandbox.pyz"
WAYS_ON = (
    "An admin has to give the nodes bubblewrap, unprivileged user namespaces and Python 3.6 or "
    "later. Or the admin sets `[buildenv] job_sandbox = off`, which lets a pull request read the "
    "bot's keys."
)
_MODULES = {
    "__main__.py": "confine.py",
    "kept_logs.py": "kept_logs.py",
    "sandbox.py": "common/sandbox.py",
    "files.py": "common/files.py",
}


@dataclass(frozen=True)
class JobSandbox:
    """`$VAR` in a path gets its value on the node."""

    is_required: bool = True
    hidden: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    # Shown, and read-only even inside a writable directory.
    protected: tuple[str, ...] = ()
    local_tmp: str = ""
    # `container_cachedir` and `build_logs_dir`. A job gets a directory of its own in their place.
    cache: str = ""
    logs: str = ""
    # The images that the bot has fetched, which are read-only.
    images: str = ""
    # Automounted paths that these scripts mention are mounted before the sandbox starts.
    site_scripts: tuple[str, ...] = ()


def write_program(
    directory: Path, sandbox: JobSandbox, pinned: Sequence[str] = (), fetch: Sequence[str] = ()
) -> None:
    """`pinned` names the files of the job directory that the scripts must not change.

    `fetch` is a command that gets the job's image, and runs before the sandbox starts.
    """
    files = JobFiles(Path(), "${SLURM_JOB_ID}")
    settings = asdict(sandbox) | {
        "directory": str(directory),
        "pinned": [PROGRAM, *pinned],
        "fetch": list(fetch),
        "kept_logs": str(files.kept_logs),
        "refused": str(files.refused),
        "unconfined": str(files.unconfined),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("settings.py", f"SETTINGS = {settings!a}\n")
        for name, source in _MODULES.items():
            archive.writestr(name, (JOB_SCRIPTS / source).read_bytes())
    safe_files.write(directory / PROGRAM, content.getvalue())
