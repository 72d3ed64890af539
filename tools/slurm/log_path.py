"""Where a job's standard output goes."""

import re
import shlex
from pathlib import Path

from tools.slurm.job_status import Part
from tools.slurm.record import JobRecord
from tools.slurm.values import first_host

_PATTERN = re.compile(r"%([0-9]{0,2})([%AabjJNnstux])")
_NO_TASK = str(2**32 - 2)


def log_path(part: Part) -> Path | None:
    """Before Slurm 24.05 only the controller knows. After it forgets, a guess has to exist."""
    record = part.record
    if not record.work_dir or "[" in record.job_id:
        return None
    if known := part.output or record.extra.get("StdOut"):
        # For an array, squeue shows the default with the wrong id.
        if record.kind != "array" or not re.fullmatch(r"slurm-[0-9]+\.out", Path(known).name):
            return expanded(known, record)
        return expanded("slurm-%A_%a.out", record)
    default = "slurm-%A_%a.out" if record.kind == "array" else "slurm-%j.out"
    guess = expanded(_asked_for(record.extra.get("SubmitLine", "")) or default, record)
    try:
        return guess if guess and guess.exists() else None
    except OSError:
        return None


def _asked_for(submit_line: str) -> str:
    try:
        words = shlex.split(submit_line)
    except ValueError:
        words = submit_line.split()
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if match := re.fullmatch(r"(?:-o|--out(?:p|pu|put)?(?:=|$))(.*)", word):
            return match[1] or following
    return ""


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
