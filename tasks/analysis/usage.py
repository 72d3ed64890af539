"""What a job used: accounting's record, corrected by the job's profile."""

from dataclasses import dataclass, replace

from tools.common import units
from tools.model import EasyconfigUsage
from tools.model.cores import Slowdowns
from tools.profile.model import Profile
from tools.profile.phases import SerialStretch
from tools.profile.slowdowns import slowdowns
from tools.slurm.ending import Ending, had_memory_kill
from tools.slurm.gathering import Gathering
from tools.slurm.record import JobRecord
from tools.slurm.states import is_final

# Below this, whole seconds and a sample or two say nothing about a job.
_BRIEF_S = 10
_CACHE = " Its memory includes page cache, so the job may need much less."


@dataclass(frozen=True)
class Measured:
    usage: JobRecord
    # Plain text: where the figures come from, or why some are missing.
    note: str = ""
    peak_cores: float | None = None
    # Its memory is from a profile that counts each page once, and no page cache.
    is_exact: bool = False
    # Where Slurm holds a larger figure against the job's limit, that figure.
    limited_bytes: int | None = None
    slowdowns: Slowdowns = ()
    # The rest is known only for builds.
    easyconfigs: tuple[EasyconfigUsage, ...] = ()
    serial: SerialStretch | None = None


def analyse(
    record: JobRecord,
    ending: Ending | None,
    profile: Profile | None,
    gathering: Gathering,
    without_profile: str = "There is no profile.",
) -> Measured:
    met_limit = ending is Ending.OUT_OF_MEMORY or had_memory_kill(record, None)
    if met_limit:
        # The kernel gives up the page cache before it kills.
        record = replace(record, memory_includes_cache=False)
    elif record.memory_includes_cache is None:
        record = replace(record, memory_includes_cache=gathering.includes_cache)
    # Without cgroups, accounting loses the time of a killed job's children.
    lost_cpu = bool(ending or record.exit_signal) and not gathering.uses_cgroups
    if profile and not profile.too_short:
        return _corrected(record, profile, met_limit, lost_cpu, gathering)
    if record.state == "RUNNING":
        return Measured(record, "Slurm adds up a job's usage when it ends.")
    if record.state and not (is_final(record.state) and record.node_list):
        return Measured(record)
    note = "The job was too short to be sampled." if profile else without_profile
    if profile and (record.elapsed_s or 0) < _BRIEF_S:
        record = replace(record, cpu_used_s=None)
        # A figure at the limit is what the job was killed for, however soon that came.
        if not (met_limit and record.is_near_memory_limit):
            record = replace(record, peak_memory_bytes=None, max_rss_bytes=None)
    elif lost_cpu and record.cpu_used_s is not None:
        record = replace(record, cpu_used_s=None)
        note += " Its CPU time is left out, since accounting loses that of a killed job."
    if record.peak_memory_bytes and record.memory_includes_cache:
        note += _CACHE
    elif record.peak_memory_bytes and not gathering.is_kernel_peak:
        note += " Accounting may have missed a peak."
    return Measured(record, note)


def _corrected(
    record: JobRecord, profile: Profile, met_limit: bool, lost_cpu: bool, gathering: Gathering
) -> Measured:
    by_slurm = profile.source == "slurm"
    summed = max(sample.summed_rss_bytes for sample in profile.samples)
    peak = _peak(record.peak_memory_bytes or 0, profile, summed, met_limit, gathering)
    elapsed_s = record.elapsed_s or round(profile.duration_s)
    cpu_used_s = record.cpu_used_s
    if lost_cpu or not cpu_used_s:
        cpu_used_s = max(cpu_used_s or 0, profile.cpu_seconds)
    # If nvidia-smi gave the sampler no load, as for MIG, then Slurm's zero is no measurement.
    gpu_used_s = record.gpu_used_s if by_slurm else record.gpu_used_s or None
    if profile.gpu_busy is not None and record.gpus:
        gpu_used_s = profile.gpu_busy * record.gpus * elapsed_s
    usage = replace(
        record,
        elapsed_s=elapsed_s,
        cpu_used_s=cpu_used_s,
        peak_memory_bytes=peak,
        memory_includes_cache=by_slurm and record.memory_includes_cache,
        gpu_used_s=gpu_used_s,
        gpu_memory_bytes=profile.peak_gpu_memory_bytes or record.gpu_memory_bytes,
    )
    note = "Profiled by Slurm." if by_slurm else "Profiled by the bot's sampler."
    note += _CACHE if usage.memory_includes_cache else ""
    limited = max(summed, record.peak_memory_bytes or 0) if gathering.limits_summed_rss else None
    if limited and limited > max(1.2 * peak, peak + 64 * units.MIB):
        note += (
            " This cluster counts shared memory for each process. It compares the result,"
            f" {units.size(limited)}, with the job's limit."
        )
    shape = slowdowns(profile, profile.spans)
    return Measured(usage, note, profile.peak_cores, bool(profile.memory_from), limited, shape)


def _peak(
    accounted: int, profile: Profile, summed: int, met_limit: bool, gathering: Gathering
) -> int:
    sampled = profile.peak_rss_bytes
    if met_limit:
        # What counts now is the figure that it was killed for.
        sampled = max(sampled, summed if gathering.limits_summed_rss else 0)
        return accounted if accounted and gathering.is_kernel_peak else max(accounted, sampled)
    if profile.source == "slurm":
        return max(accounted, sampled)
    if gathering.is_kernel_peak and accounted and profile.memory_from != "cgroup":
        return min(accounted, sampled)
    if gathering.includes_cache:
        return sampled
    # Accounting may have caught a peak between two samples. Without cgroups it adds up RSS.
    comparable = summed if summed and not gathering.uses_cgroups else sampled
    return sampled + max(0, accounted - comparable)
