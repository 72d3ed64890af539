"""What several jobs have wasted together, and which advice matters most. Plain text."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from tasks.analysis.explain import JobReport
from tools.common import units
from tools.model import Advice
from tools.runs.batch_script import SCRIPT
from tools.slurm.ending import Ending
from tools.slurm.record import LIVE_STATES, JobRecord

_MOST_ADVICE = 3
# Slurm's and our own default names say nothing about a job.
_NAMELESS = None, "wrap", "sbatch", "bash", "interactive", SCRIPT
# By option: what a job needs of it.
_NEEDS: dict[str, Callable[[JobRecord], float]] = {
    "--mem": lambda job: job.peak_memory_bytes or 0,
    "--time": lambda job: job.elapsed_s or 0,
    "--cpus-per-task": lambda job: (job.cpu_efficiency or 0) * (job.cpus or 0),
}
# About what a cluster has for each core.
_GIB_PER_CORE, _CORES_PER_GPU = 4, 16


class Advised(Protocol):
    @property
    def usage(self) -> JobRecord: ...
    @property
    def ending(self) -> Ending | None: ...
    @property
    def advice(self) -> Sequence[Advice]: ...


_Advised = TypeVar("_Advised", bound=Advised)


def waste(records: Sequence[JobRecord]) -> Iterator[str]:
    ended = [each for each in records if each.state not in LIVE_STATES and each.elapsed_s]
    amounts = []
    for unit in "core", "GiB", "GPU":
        hours = [_hours(each)[unit] for each in ended]
        if (granted := sum(held for held, _ in hours)) * 60 >= 0.01:
            unused = sum(idle for _, idle in hours)
            time, worth = ("hours", 1) if granted >= 1 else ("minutes", 60)
            of = f"{units.number(unused * worth)} of {units.number(granted * worth)}"
            amounts.append(f"{of} {unit}-{time} ({units.percent(unused / granted)})")
    if amounts:
        yield f"The measured jobs wasted {', '.join(amounts)}."
    if any(each.memory_includes_cache and each.peak_memory_bytes for each in ended):
        yield "Slurm's memory figure includes page cache here, so a job may need much less."


def best_advice(reports: Sequence[JobReport]) -> list[str]:
    """Jobs of one name are taken to share a request."""
    by_name = defaultdict(list)
    for each in reports:
        job = each.usage
        if each.advice or job.outcome == "completed":
            by_name[job.user, job.parent_id if job.name in _NAMELESS else job.name].append(each)
    ranked = []
    for alike in by_name.values():
        stopped = [each for each in alike if each.ending]
        # A later job that got through with more has shown that the advice was followed.
        stopped = [each for each in stopped if not any(_mends(b.usage, each.usage) for b in alike)]
        weight = bool(stopped), sum(cost(each.usage) for each in alike)
        others = f", the most demanding of {len(alike)}" if alike[1:] else ""
        for each, advice in shared_advice(stopped or [e for e in alike if not e.ending]):
            name = f"{each.usage.job_id} ({each.usage.name or 'no name'}{others})"
            ranked.append((weight, f"{name}: {advice.text}"))
    return [text for _, text in sorted(ranked, reverse=True)[:_MOST_ADVICE]]


def shared_advice(alike: Sequence[_Advised]) -> Iterator[tuple[_Advised, Advice]]:
    """One request has to suit them all: for each option, only the job that needs most has a say."""
    if len(alike) == 1:
        yield from ((alike[0], advice) for advice in alike[0].advice)
        return
    for option, need in _NEEDS.items():
        # A job that was stopped has advice only on what it ran out of.
        rivals = [each for each in alike if not each.ending or _on(option, each)]
        if neediest := max(rivals, key=lambda each: need(each.usage), default=None):
            yield from ((neediest, advice) for advice in _on(option, neediest))


def _on(option: str, report: Advised) -> list[Advice]:
    return [each for each in report.advice if each.option.partition("=")[0] == option]


def _mends(later: JobRecord, stopped: JobRecord) -> bool:
    size = "memory_bytes" if stopped.outcome == "out of memory" else "time_limit_s"
    has_more = (getattr(later, size) or 0) > (getattr(stopped, size) or 0)
    return later.outcome == "completed" and has_more and (later.submit or 0) > (stopped.submit or 0)


def _hours(job: JobRecord) -> dict[str, tuple[float, float]]:
    """By unit: those that were granted, and those that went unused. Zero if not measured."""
    resources = {
        "core": (job.cpus, job.cpu_efficiency),
        "GiB": ((job.memory_bytes or 0) / units.GIB, job.mem_efficiency),
        "GPU": (job.gpus, job.gpu_efficiency),
    }
    found = {}
    for unit, (amount, share) in resources.items():
        held = 0 if share is None else (amount or 0) * (job.elapsed_s or 0) / 3600
        found[unit] = held, held * max(0, 1 - (share or 0))
    return found


def cost(job: JobRecord) -> float:
    """Of all that it held and did not use, in core-hours."""
    hours = _hours(job)
    return hours["core"][1] + hours["GiB"][1] / _GIB_PER_CORE + hours["GPU"][1] * _CORES_PER_GPU
