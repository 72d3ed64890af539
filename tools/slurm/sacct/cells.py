"""Single values as sacct prints them. Unknown gives None, and nonsense raises ValueError.

Requests and states repeat from job to job, so their readers are cached.
"""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

_UNKNOWN = frozenset({"", "Unknown", "None", "INVALID", "UNLIMITED", "Partition_Limit"})
_WORTH = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}

_AMOUNT = re.compile(r"([0-9]{1,20}(?:\.[0-9]+)?)([KMGTP]?)")
_DURATION = re.compile(r"(?:(?:([0-9]{1,9})-)?([0-9]{1,9}):)?([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)")
_STATE = re.compile(r"([A-Z_]+)\+?(?: by (-?[0-9]{1,10})| .*)?")
_DAY_NUMBER = re.compile(r"[0-9]{5}(?:[.,][0-9]+)?")
_EXIT_CODE = re.compile(r"([0-9]{1,9}):([0-9]{1,9})")


class Resources(NamedTuple):
    cpus: int | None = None
    nodes: int | None = None
    memory_bytes: int | None = None
    gpus: int | None = None
    gpu_type: str | None = None


def amount(text: str) -> int | None:
    """A size in bytes or a count: both may have a suffix, as in `62.50G` or `1K` nodes."""
    # Nearly all usage figures are whole KiB, or zero.
    if text == "0":
        return 0
    if text[-1:] == "K" and len(text) < 16 and (digits := text[:-1]).isdecimal():
        return int(digits) << 10
    if match := _AMOUNT.fullmatch(text):
        digits, suffix = match.groups()
        return round(float(digits) * _WORTH[suffix])
    # Before 23.02 a missing request can print as junk that ends in a question mark.
    if text in _UNKNOWN or text.endswith("?"):
        return None
    raise ValueError(f"{text[:40]!r} is not an amount")


count = lru_cache(maxsize=4096)(amount)


def duration(text: str) -> float | None:
    if match := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = match.groups("0")
        return int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + float(seconds)
    if text in _UNKNOWN:
        return None
    raise ValueError(f"{text[:40]!r} is not a duration")


def elapsed(raw: str, formatted: str) -> int | None:
    if raw.isdecimal() and len(raw) < 12:
        return int(raw)
    seconds = duration(formatted) if formatted else amount(raw)
    return None if seconds is None else int(seconds)


@lru_cache(maxsize=1024)
def time_limit(raw_minutes: str, formatted: str) -> int | None:
    return int(duration(formatted) or (amount(raw_minutes) or 0) * 60) or None


def timestamp(text: str, fold: int = 0) -> int | None:
    """Unix time, or local time; `fold=1` picks the second pass through autumn's repeated hour."""
    if text in _UNKNOWN:
        return None
    if text.isdecimal() and len(text) < 12 and len(text) not in (5, 8):  # 20260131 is a date
        return int(text) or None
    if _DAY_NUMBER.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is a spreadsheet's day number; save the column as text")
    try:
        moment = datetime.fromisoformat(text)
        return int((moment.replace(fold=1) if fold else moment).timestamp())
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text[:40]!r} is not a time; was SLURM_TIME_FORMAT set?") from None


@lru_cache(maxsize=4096)
def state(text: str) -> tuple[str | None, int | None]:
    """The state, and the uid in `CANCELLED by 1234`."""
    if match := _STATE.fullmatch(text):
        return match[1], int(match[2]) if match[2] else None
    if not text:
        return None, None
    raise ValueError(f"{text[:40]!r} is not a job state")


@lru_cache(maxsize=1024)
def exit_code(text: str) -> tuple[int | None, int | None]:
    """The status and the signal."""
    if match := _EXIT_CODE.fullmatch(text):
        return int(match[1]), int(match[2])
    if not text:
        return None, None
    raise ValueError(f"{text[:40]!r} is not an exit code")


def requested_memory(text: str, cpus: int | None, nodes: int | None) -> int | None:
    """Up to Slurm 20.11, ReqMem is per CPU (`4Gc`) or per node (`4Gn`); later it is the total."""
    if text.endswith("c"):
        return (count(text[:-1]) or 0) * (cpus or 0) or None
    if text.endswith("n") and text not in _UNKNOWN:
        return (count(text[:-1]) or 0) * (nodes or 1) or None
    return count(text) or None


@lru_cache(maxsize=4096)
def resources(tres: str) -> Resources:
    """AllocTRES or ReqTRES: `cpu=4,gres/gpu:a100=2,gres/gpu=2,mem=32G,node=1`."""
    if not tres:
        return Resources()
    if "=" not in tres:
        raise ValueError(f"{tres[:40]!r} is not a list of resources")
    values = dict(entry.partition("=")[::2] for entry in tres.split(","))
    typed = {
        key.removeprefix("gres/gpu:"): count(value) or 0
        for key, value in values.items()
        if key.startswith("gres/gpu:")
    }
    return Resources(
        cpus=count(values.get("cpu", "")),
        nodes=count(values.get("node", "")),
        memory_bytes=count(values.get("mem", "")),
        # The plain count already includes the typed ones.
        gpus=count(values.get("gres/gpu", "")) or sum(typed.values()),
        gpu_type=",".join(sorted(typed)) or None,
    )


def usage(tres: str, key: str) -> str:
    """One value of a TRESUsage list, or nothing. `mem` matches neither `vmem` nor `gres/gpumem`."""
    return f",{tres}".partition(f",{key}=")[2].partition(",")[0]
