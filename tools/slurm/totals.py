"""Usage and efficiency of a job, over all its tasks or components."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tools.slurm.record import JobRecord


@dataclass(frozen=True)
class Usage:
    """Times are sums over the parts, and memory is the highest of any. Unknown is None."""

    cpu_s: float | None
    gpu_s: float | None
    peak_memory_bytes: int | None
    max_rss_bytes: int | None
    gpu_memory_bytes: int | None


@dataclass(frozen=True)
class Efficiency:
    """Used over granted, which may exceed 1. Parts count by what they held, and how long."""

    cpu: float | None
    memory: float | None
    gpu: float | None
    time: float | None


def usage_of(records: Sequence[JobRecord]) -> Usage:
    return Usage(
        _sum(each.cpu_used_s for each in records),
        _sum(each.gpu_used_s for each in records),
        highest(each.peak_memory_bytes for each in records),
        highest(each.max_rss_bytes for each in records),
        highest(each.gpu_memory_bytes for each in records),
    )


def efficiency_of(records: Sequence[JobRecord]) -> Efficiency:
    def held(record: JobRecord, amount: int | None) -> int:
        return (amount or 0) * (record.elapsed_s or 1)

    return Efficiency(
        _mean((each.cpu_efficiency, held(each, each.cpus)) for each in records),
        _mean((each.mem_efficiency, held(each, each.memory_bytes)) for each in records),
        _mean((each.gpu_efficiency, held(each, each.gpus)) for each in records),
        _mean((each.time_efficiency, each.time_limit_s or 0) for each in records if each.start),
    )


def highest(values: Iterable[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def _sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _mean(weighted: Iterable[tuple[float | None, int]]) -> float | None:
    known = [(value, weight) for value, weight in weighted if value is not None]
    total = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / total if total else None
