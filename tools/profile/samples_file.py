"""Reads the file that `scripts/job/sampler/record.py` writes, and describes."""

import re
from itertools import islice
from pathlib import Path
from typing import Literal, cast

from tools.common import safe_files
from tools.common.units import MIB
from tools.profile.model import STEPS, Mark, MarkKind, Profile, Sample

_FIRST_LINE = b"eessi-bot-samples 1\n"
# Twice what the sampler ever writes.
_MAX_BYTES = 2 * MIB

# Beyond these a figure is garbage, and would overflow dates and axes.
_MAX_EPOCH_S = 2**33
_MAX_DURATION_S = 2**27
_MAX_CORES = 2**20
_MAX_AMOUNT = 2**60

# The job can write to the file, so a mark's text is checked here whatever the sampler did.
_MARK_TEXTS = {
    "easyconfig": re.compile(r"[A-Za-z0-9._+-]{1,120}\.eb"),
    "step": re.compile("|".join(STEPS)),
    "end": re.compile("completed|failed|unfinished"),
}
_MARK = re.compile(rb"\n(easyconfig|step|end) (\S+) (.+)(?=\n)")
_METHOD = re.compile(rb"\nmemory (cgroup|processes)\n")
_START = re.compile(rb"\nstart (\S+).*\n")
# Twice what the sampler ever writes.
_MAX_MARKS = 12_000


def read_samples(path: Path) -> Profile | None:
    """The readable part of the file, which may have no samples yet, or None."""
    content, started_at = _read(path)
    if started_at is None:
        return None
    samples: list[Sample] = []
    found = _METHOD.search(content)
    method = cast(Literal["cgroup", "processes", ""], found[1].decode() if found else "")
    # What follows the last line end was cut off by a kill, or by the limit.
    for line in content.split(b"\n")[:-1]:
        try:
            tag, *fields = line.split(None, 10)
            if tag == b"sample":
                samples.append(_sample(fields, samples[-1].at_s if samples else 0.0, method))
        except ValueError:
            continue
    return Profile("sampler", started_at, tuple(samples), _marks(content), method)


def read_latest_marks(path: Path) -> Profile | None:
    """Only the marks of the latest easyconfig, at a fraction of the cost."""
    content, started_at = _read(path)
    latest = content.rfind(b"\neasyconfig ")
    if started_at is None or latest < 0:
        return None
    return Profile("sampler", started_at, (), _marks(content[latest:]))


def _read(path: Path) -> tuple[bytes, float | None]:
    """The content, and the job's start unless it is no such file."""
    file = safe_files.open_regular(path)
    if file is None:
        return b"", None
    try:
        with file:
            content = file.read(_MAX_BYTES)
        start = _START.search(content) if content.startswith(_FIRST_LINE) else None
        return content, _number(start[1], _MAX_EPOCH_S) if start else None
    except (OSError, ValueError):
        return b"", None


def _marks(content: bytes) -> tuple[Mark, ...]:
    marks: list[Mark] = []
    for match in islice(_MARK.finditer(content), _MAX_MARKS):
        kind, text = match[1].decode(), match[3].decode("latin-1")
        try:
            at_s = _number(match[2], _MAX_DURATION_S)
        except ValueError:
            continue
        if _MARK_TEXTS[kind].fullmatch(text) and (not marks or at_s >= marks[-1].at_s):
            marks.append(Mark(at_s, cast(MarkKind, kind), text))
    return tuple(marks)


def _sample(fields: list[bytes], since_s: float, method: str) -> Sample:
    at, cpu, peak_cores, rss, read, written, gpu_busy, gpu_memory = fields[:8]
    at_s = round(_number(at, _MAX_DURATION_S), 3)
    if at_s <= since_s:
        raise ValueError("out of order")
    span_s = at_s - since_s
    return Sample(
        at_s=at_s,
        cores=_number(cpu, _MAX_CORES * span_s) / span_s,
        rss_bytes=int(_number(rss, _MAX_AMOUNT)),
        read_bytes=int(_number(read, _MAX_AMOUNT)),
        written_bytes=int(_number(written, _MAX_AMOUNT)),
        gpu_busy=None if gpu_busy == b"-" else _number(gpu_busy, 1),
        gpu_memory_bytes=None if gpu_memory == b"-" else int(_number(gpu_memory, _MAX_AMOUNT)),
        peak_cores=_number(peak_cores, _MAX_CORES),
        summed_rss_bytes=int(_number(fields[8], _MAX_AMOUNT)) if method and fields[8:] else 0,
    )


def _number(word: bytes, most: float) -> float:
    value = float(word)
    if not 0 <= value <= most:  # also NaN
        raise ValueError("out of range")
    return abs(value)  # -0 would be printed with its sign
