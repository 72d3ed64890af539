"""Time limits and memory sizes as sbatch reads them."""

import math
import re

from tools.common.errors import BotError
from tools.common.units import GIB, KIB, MIB, TIB

_TIME = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")
_MEMORY = re.compile(r"([0-9]{1,15})(?:([KMGT])B?)?")
_WORTH = {"T": TIB, "G": GIB, "M": MIB, "K": KIB}


def parse_time_limit(text: str) -> int | None:
    """Seconds, or None for no limit. Slurm itself rounds a limit up to whole minutes."""
    text = text.strip()
    if text.upper() in ("UNLIMITED", "INFINITE", "-1"):
        return None
    match = _TIME.fullmatch(text)
    if not match:
        raise BotError(
            f"`{text}` is not a time limit.",
            "Write minutes, `MM:SS`, `HH:MM:SS`, `D-HH`, `D-HH:MM` or `D-HH:MM:SS`.",
        )
    days, clock = match[1], match[2].split(":")
    worths = (3600, 60, 1) if days or len(clock) == 3 else (60, 1)
    seconds = sum(int(part) * worth for part, worth in zip(clock, worths, strict=False))
    return int(days or 0) * 86400 + seconds or None


def format_time_limit(seconds: float) -> str:
    # To sbatch, zero means no limit at all.
    days, rest = divmod(max(1, math.ceil(seconds)), 86400)
    clock = f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
    return f"{days}-{clock}" if days else clock


def parse_memory(text: str) -> int:
    """Bytes, rounded up to whole MiB as Slurm does. Zero asks for all of a node's memory."""
    match = _MEMORY.fullmatch(text.strip().upper())
    if not match:
        raise BotError(
            f"`{text}` is not an amount of memory.",
            "Write a whole number and one of K, M, G or T, such as `1500M` or `32G`.",
        )
    return _whole_mib(int(match[1]) * _WORTH[match[2] or "M"])


def format_memory(size_bytes: float) -> str:
    """Rounded up to whole MiB, in the largest unit that needs no decimals."""
    whole = _whole_mib(math.ceil(size_bytes))
    if not whole:
        return "0"
    return next(f"{whole // worth}{unit}" for unit, worth in _WORTH.items() if not whole % worth)


def first_host(hostlist: str) -> str:
    return re.sub(r"\[([0-9]+)[^]]*\]", r"\1", hostlist).partition(",")[0]


def _whole_mib(size_bytes: int) -> int:
    return size_bytes + -size_bytes % MIB
