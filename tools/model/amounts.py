"""What jobs held and used, in a form that can be added up."""

from dataclasses import dataclass, replace

from tools.model.job import Job
from tools.slurm.ending import Ending
from tools.slurm.options import Option, Requested, requested


@dataclass(frozen=True)
class Amounts:
    """Resources multiplied by the time that they were held, so that they can be added up."""

    # Those that have run.
    jobs: int = 0
    core_s: float = 0
    byte_s: float = 0
    # Of jobs that did not succeed.
    lost_core_s: float = 0
    # A grant counts towards efficiency only if its use was measured.
    measured_core_s: float = 0
    used_core_s: float = 0
    measured_byte_s: float = 0
    peak_byte_s: float = 0
    sized: int = 0
    # Negative where sizing asked for more than the site would have.
    saved_byte_s: float = 0
    # Attempts that died of what sizing had chosen.
    undersized: int = 0
    undersized_byte_s: float = 0
    undersized_core_s: float = 0
    # What suggestions that were not applied would have saved.
    forgone_byte_s: float = 0

    @property
    def cpu_efficiency(self) -> float | None:
        return self.used_core_s / self.measured_core_s if self.measured_core_s else None

    @property
    def mem_efficiency(self) -> float | None:
        return self.peak_byte_s / self.measured_byte_s if self.measured_byte_s else None

    @property
    def idle_core_s(self) -> float:
        return max(0, self.measured_core_s - self.used_core_s)

    @property
    def unused_byte_s(self) -> float:
        return max(0, self.measured_byte_s - self.peak_byte_s)

    @property
    def net_byte_s(self) -> float:
        return self.saved_byte_s - self.undersized_byte_s


def amounts_of(job: Job) -> Amounts:
    usage = job.report.usage if job.report else None
    if usage is None:
        return Amounts()
    elapsed_s, granted = usage.elapsed_s or 0, usage.memory_bytes or 0
    core_s, peak = (usage.cpus or 0) * elapsed_s, usage.peak_memory_bytes or 0
    has_cpu, has_memory = bool(core_s) and usage.cpu_used_s is not None, bool(granted and peak)
    found = Amounts(
        jobs=int(bool(usage.node_list or elapsed_s)),
        core_s=core_s,
        byte_s=granted * elapsed_s,
        lost_core_s=0 if job.succeeded else core_s,
        measured_core_s=core_s if has_cpu else 0,
        used_core_s=(usage.cpu_used_s or 0) if has_cpu else 0,
        measured_byte_s=granted * elapsed_s if has_memory else 0,
        peak_byte_s=peak * elapsed_s if has_memory else 0,
    )
    options, otherwise = _by_sizing(job)
    if not options:
        return replace(found, forgone_byte_s=_forgone_bytes(job, granted, peak) * elapsed_s)
    chosen = requested(options)
    ending = job.report.ending if job.report and not job.succeeded else None
    if (ending is Ending.OUT_OF_MEMORY and chosen.memory_bytes) or (
        ending is Ending.TIME_LIMIT and chosen.time_limit_s
    ):
        # All of it is charged, although the site's own request might have died too.
        byte_s = granted * elapsed_s
        return replace(
            found, sized=1, undersized=1, undersized_byte_s=byte_s, undersized_core_s=core_s
        )
    if not (chosen.memory_bytes and otherwise.memory_bytes and granted):
        return replace(found, sized=1)
    return replace(found, sized=1, saved_byte_s=(otherwise.memory_bytes - granted) * elapsed_s)


def _by_sizing(job: Job) -> tuple[list[Option], Requested]:
    """Sizing's options that took effect, and the request without them. A retry inherits both."""
    if job.attempt and job.attempt.unsized != Requested():
        return list(job.attempt.options), job.attempt.unsized
    if job.setup.sizing:
        in_effect = [each for each in job.setup.sizing.options if each in job.options]
        return in_effect, job.setup.sizing.otherwise
    return [], Requested()


def _forgone_bytes(job: Job, granted: int, peak: int) -> int:
    suggested = requested(job.setup.sizing.options).memory_bytes if job.setup.sizing else None
    if not (suggested and granted and peak):
        return 0
    # Too small a suggestion would have cost an attempt.
    return granted - suggested if peak <= suggested else -suggested
