"""Reads the file that `scripts/sampler.py` writes, and describes."""

from pathlib import Path

from tools import safe_files
from tools.profile.model import Profile, Sample
from tools.units import MIB

_FIRST_LINE = b"eessi-bot-samples 1"
# Several times what the sampler ever writes.
_MAX_BYTES = 2 * MIB

# Beyond these a figure is garbage, and would overflow dates and axes.
_MAX_EPOCH_S = 2**33
_MAX_DURATION_S = 2**27
_MAX_CORES = 2**20
_MAX_AMOUNT = 2**60


def read_samples(path: Path) -> Profile | None:
    """The readable part of the file, which may have no samples yet, or None."""
    file = safe_files.open_regular(path)
    if file is None:
        return None
    try:
        with file:
            # What follows the last line end was cut off by a kill, or by the limit.
            lines = file.read(_MAX_BYTES).split(b"\n")[:-1]
    except OSError:
        return None
    if not lines or lines[0] != _FIRST_LINE:
        return None

    started_at = None
    samples: list[Sample] = []
    for line in lines[1:]:
        try:
            tag, *fields = line.split(None, 9)
            if tag == b"start" and started_at is None:
                started_at = _number(fields[0], _MAX_EPOCH_S)
            elif tag == b"sample":
                samples.append(_sample(fields, samples[-1].at_s if samples else 0.0))
        except (ValueError, IndexError):
            continue
    return None if started_at is None else Profile("sampler", started_at, tuple(samples))


def _sample(fields: list[bytes], since_s: float) -> Sample:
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
    )


def _number(word: bytes, most: float) -> float:
    value = float(word)
    if not 0 <= value <= most:  # also NaN
        raise ValueError("out of range")
    return abs(value)  # -0 would be printed with its sign
