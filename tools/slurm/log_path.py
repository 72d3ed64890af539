"""Where a job's standard output and error go."""

import os
import re
import shlex
from itertools import chain, pairwise
from pathlib import Path

from tools.common import safe_files
from tools.slurm.job_status import Part
from tools.slurm.record import JobRecord
from tools.slurm.values import first_host

_PATTERN = re.compile(r"%([0-9]{0,2})([%AabjJNnstux])")
_NO_TASK = str(2**32 - 2)
_DEFAULT = re.compile(r"slurm-[0-9]+\.out")
# They tell where a job's output went, in the versions of Slurm that have them.
LOG_FIELDS = "StdOut", "StdErr", "SubmitLine"
_OPTIONS = {
    "output": re.compile(r"(?:-o|--out(?:p|pu|put)?(?:=|$))(.*)"),
    "error": re.compile(r"(?:-e|--err(?:o|or)?(?:=|$))(.*)"),
}
_MAX_SCRIPT_BYTES = 2**20


def log_path(part: Part) -> Path | None:
    """The file with the job's output. Before Slurm 24.05 accounting does not store it, so for an
    old job it is guessed, and returned only if that file exists."""
    record = part.record
    if not record.work_dir or "[" in record.job_id:
        return None
    if known := part.output or record.extra.get("StdOut"):
        return _known(known, record)
    default = "slurm-%A_%a.out" if record.kind == "array" else "slurm-%j.out"
    return _existing(_asked_for("output", record), record) or _existing(default, record)


def error_path(part: Part) -> Path | None:
    """That of standard output, unless the job has a file of its own for errors."""
    record = part.record
    if not record.work_dir or "[" in record.job_id:
        return None
    known = part.error or record.extra.get("StdErr")
    # Without one, squeue may show the default name although the output has another.
    if known and not _DEFAULT.fullmatch(Path(known).name):
        return expanded(known, record)
    is_said = part.output or record.extra.get("StdOut")
    return (None if is_said else _existing(_asked_for("error", record), record)) or log_path(part)


def _known(pattern: str, record: JobRecord) -> Path | None:
    # For an array, squeue shows the default with the wrong id.
    is_wrong = record.kind == "array" and _DEFAULT.fullmatch(Path(pattern).name)
    return expanded("slurm-%A_%a.out" if is_wrong else pattern, record)


def _existing(pattern: str, record: JobRecord) -> Path | None:
    guess = expanded(pattern, record) if pattern else None
    return guess if guess and os.path.exists(guess) else None  # noqa: PTH110 (never raises)


def _asked_for(option: str, record: JobRecord) -> str:
    """On the command line, or else in the batch script as it is now."""
    words = _split(record.extra.get("SubmitLine", ""))
    for at, word in enumerate(words[1:], start=1):
        script = safe_files.read_whole(Path(record.work_dir or "", word), _MAX_SCRIPT_BYTES) or b""
        if script.startswith(b"#!"):
            # What follows its name are its own arguments.
            directives = map(os.fsdecode, re.findall(rb"(?m)^#SBATCH(.*)", script))
            words = [*words[:at], *chain(*map(_split, directives))]
            break
    for word, following in pairwise([*words, ""]):
        if match := _OPTIONS[option].fullmatch(word):
            return match[1] or following
    return ""


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line, comments=True)
    except ValueError:
        return line.split()


def expanded(pattern: str, record: JobRecord) -> Path | None:
    """An `--output` pattern as Slurm fills it in; None if the record lacks one of its values."""
    raw_id = record.job_id_raw or (record.job_id if record.kind == "regular" else "")
    task = record.array_task
    values = {
        "%": "%",
        "A": record.parent_id if record.kind == "array" else raw_id,
        "a": _NO_TASK if task is None else str(task),
        "b": str((task or 0) % 10),
        **dict.fromkeys("jJ", raw_id),
        # The batch script runs on the first node.
        "N": first_host(record.node_list or ""),
        **dict.fromkeys("nt", "0"),
        "s": "batch",
        "u": record.user or "",
        "x": record.name or "",
    }
    if not all(values[match[2]] for match in _PATTERN.finditer(pattern)):
        return None

    def value(match: re.Match[str]) -> str:
        width = min(int(match[1] or 0), 10) if match[2] not in "%Nsux" else 0
        return values[match[2]].zfill(width)

    name = pattern.replace("\\", "") if "\\" in pattern else _PATTERN.sub(value, pattern)
    return Path(record.work_dir or "", name)
