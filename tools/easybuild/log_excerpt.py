"""The lines of a failed job's logs that matter. Memory use does not grow with a log."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tools.common import safe_files
from tools.common.scrub import scrubbed
from tools.common.text import clipped, visible
from tools.common.units import GIB, KIB, MIB
from tools.model import Excerpt

MAX_LINES = 25
_MAX_LINE_LENGTH = 240
_MAX_CHARACTERS = 3500
_SEARCHED_BYTES = GIB
_WINDOW_BYTES = 32 * KIB
_COMMAND_OUTPUT_BYTES = 2 * MIB

_EASYBUILD_FAILED = b"== FAILED: "
_BUILD_SCRIPT_ENDED = b"eessi-bot: bot/build.sh ended"
_FAILURE_SUMMARY = re.compile(r"^(== FAILED: |ERROR: Shell| +(full command|exit code) +->)")
# Rich, if installed, breaks EasyBuild's lines anywhere.
_NAMED_LOGS = (
    re.compile(
        r"(?:output \(stdout \+ stderr\)|error/warnings \(stderr\)) +-> *+"
        r"(.{0,1000}?(?:out|err)\.txt)"
    ),
    re.compile(r"found in the log file\(s\) *+(.{0,1000}?\.log)\b"),
)
_EASYBUILDS_OWN = re.compile(
    r"/eb-\w+/(run-shell-cmd-output/[^/]+/(out|err)\.txt|easybuild-[^/]+\.log)$"
)
# The likeliest causes first: a build gets past many a missing command.
_ERRORS = (
    re.compile(r":\d+\)?: (fatal )?error|undefined reference to|cannot find -l|Killed signal"),
    re.compile(r"(^|[\s:])error( #\d+|\[\w+\])?: |^\w*Error: |CMake Error", re.IGNORECASE),
    re.compile(r"Segmentation fault|command not found"),
)


def failure_excerpts(
    log: Path, job_directory: Path, kept_logs: Path | None, *, was_killed: bool
) -> list[Excerpt]:
    """`kept_logs` is where the repository's scripts copy this job's EasyBuild logs, if they do."""
    file = None if _is_led_out(log.parent, job_directory) else safe_files.open_regular(log)
    if file is None:
        return []
    with file:
        size = os.fstat(file.fileno()).st_size
        failed_at = None if was_killed else _last(file, size, _EASYBUILD_FAILED)
        if failed_at is None:
            end = None if was_killed else _last(file, size, _BUILD_SCRIPT_ENDED)
            lines = _lines(file, (end or size) - _WINDOW_BYTES, end or size)
            lines = [line for line in lines if not line.startswith("eessi-bot: ")]
            return _excerpts(job_directory, ("The end of the build's output", lines[-MAX_LINES:]))
        lines = _lines(file, failed_at - _WINDOW_BYTES, failed_at + 4 * KIB)
    # Earlier easyconfigs may have left failures of commands that were allowed to fail.
    starts = [index for index, line in enumerate(lines) if line.startswith("== building and inst")]
    lines = lines[starts[-1] :] if starts else lines
    found = [("EasyBuild's message", _summary(lines))]
    # Otherwise, as after a sanity check, the message says it all.
    if not any(line.startswith("ERROR: Shell") for line in lines):
        return _excerpts(job_directory, *found)
    for path in _named_logs("".join(lines), job_directory, kept_logs):
        if output := _errors_in(path):
            found.insert(0, ("The failed command's output", output))
            break
    return _excerpts(job_directory, *found)


def mentions(log: Path, words: bytes) -> bool:
    file = safe_files.open_regular(log)
    if file is None:
        return False
    with file:
        return _last(file, os.fstat(file.fileno()).st_size, words) is not None


def _last(file: BinaryIO, size: int, needle: bytes) -> int | None:
    for end in range(size, max(0, size - _SEARCHED_BYTES), -MIB):
        start = file.seek(max(0, end - MIB))
        index = file.read(end - start + len(needle)).rfind(needle)
        if index >= 0:
            return start + index
    return None


def _lines(file: BinaryIO, start: int, end: int) -> list[str]:
    start = file.seek(max(0, start))
    lines = file.read(end - start).decode(errors="replace").split("\n")
    # A line that is cut may begin in the middle of a token, which could then not be recognised.
    whole = lines[1:] if start else lines
    # Of a progress bar, only its last state was ever to be seen.
    seen = (visible(line.rstrip("\r").rpartition("\r")[2][: 4 * KIB]) for line in whole)
    return [line for line in seen if line.strip()]


def _summary(lines: list[str]) -> list[str]:
    kept, goes_on = [], False
    for line in lines:
        goes_on = line.startswith("== FAILED: ") or (goes_on and not line.startswith("== "))
        if goes_on or _FAILURE_SUMMARY.match(line):
            kept.append(line)
    return kept[:MAX_LINES]


def _named_logs(text: str, job_directory: Path, kept_logs: Path | None) -> Iterator[Path]:
    """The job chose these paths, so only those are read that can't hold anything else."""
    for pattern in _NAMED_LOGS:
        for name in reversed(pattern.findall(text)[-2:]):
            path = job_directory / name.strip()[:4000]
            real = Path(os.path.realpath(path))
            if path.is_relative_to(job_directory):
                if not _is_led_out(path, job_directory):
                    yield real
            elif _EASYBUILDS_OWN.search(str(real)):
                yield real
            if kept_logs and name.endswith(".log") and _is_real(kept_logs):
                # Built in a container, the log is only to be had as a copy.
                copies = itertools.islice(kept_logs.rglob("*.log"), 1000)
                yield from (copy for copy in copies if copy.name == path.name)


def _is_led_out(path: Path, top: Path) -> bool:
    """Whether it seems to lie in `top`, but does not."""
    real = Path(os.path.realpath(path))
    return path.is_relative_to(top) and not real.is_relative_to(os.path.realpath(top))


def _is_real(kept_logs: Path) -> bool:
    """Its last two levels, `jobs/ID`, are the job's to make."""
    return not (kept_logs.parent.is_symlink() or kept_logs.is_symlink())


def _errors_in(path: Path) -> list[str]:
    """The first error with what follows it, since later ones are mostly its consequences."""
    file = safe_files.open_regular(path)
    if file is None:
        return []
    with file:
        size = os.fstat(file.fileno()).st_size
        lines = _lines(file, size - _COMMAND_OUTPUT_BYTES, size)
    if path.suffix == ".log":
        commands = [index for index, line in enumerate(lines) if "Running shell command" in line]
        lines = lines[commands[-1] :] if commands else lines
    errors = (at for error in _ERRORS for at, line in enumerate(lines) if error.search(line))
    first = next(errors, len(lines))
    if first >= len(lines) - MAX_LINES + 2:
        return lines[-MAX_LINES:]
    return [*lines[max(0, first - 2) : first + MAX_LINES - 8], "…", *lines[-5:]]


def _excerpts(job_directory: Path, *found: tuple[str, list[str]]) -> list[Excerpt]:
    excerpts = []
    for title, lines in found:
        text = scrubbed("\n".join(lines)).replace(f"{job_directory}/", "")
        # Long lines are cut shorter until all fit: an error may be the first line or the last.
        for length in (_MAX_LINE_LENGTH, _MAX_CHARACTERS // MAX_LINES - 1):
            shown = "\n".join(clipped(line, length) for line in text.split("\n"))
            if len(shown) <= _MAX_CHARACTERS:
                break
        if shown:
            excerpts.append(Excerpt(title, shown))
    return excerpts
