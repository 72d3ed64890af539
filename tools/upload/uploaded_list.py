"""`uploaded.txt`, in each month's directory of a pull request: one `JOB ID/FILE NAME` a line."""

import threading
from pathlib import Path

from tools.common import safe_files
from tools.common.units import MIB

_NAME = "uploaded.txt"
_MAX_BYTES = 16 * MIB
# Pull requests of several repositories may share the file.
_appending = threading.Lock()


def record(pull_directory: Path, job_id: str, name: str) -> None:
    path, line = pull_directory / _NAME, f"{job_id}/{name}"
    with _appending:
        if line not in (lines := _lines(path)):
            _write(path, [*lines, line])


def prepend(pull_directory: Path, earlier_directory: Path) -> None:
    if earlier := _lines(earlier_directory / _NAME):
        path = pull_directory / _NAME
        _write(path, list(dict.fromkeys([*earlier, *_lines(path)])))


def recorded(pull_directory: Path) -> list[tuple[str, str]]:
    """Job id and file name. Pull requests of several repositories may share the directory."""
    return [line.partition("/")[::2] for line in _lines(pull_directory / _NAME)]


def _write(path: Path, lines: list[str]) -> None:
    safe_files.write(path, "".join(f"{each}\n" for each in lines).encode())


def _lines(path: Path) -> list[str]:
    content = safe_files.read_whole(path, _MAX_BYTES) or b""
    return [line.strip() for line in content.decode(errors="replace").splitlines()]
