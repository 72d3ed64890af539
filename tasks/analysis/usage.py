"""What a job used: accounting's record, corrected by the job's profile."""

from dataclasses import dataclass, replace

from tools.model import EasyconfigUsage
from tools.profile.model import Profile
from tools.profile.phases import SerialStretch
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord
from tools.slurm.states import is_final

# Below this, whole seconds and a sample or two say nothing about a job.
_BRIEF_S = 10
NO_PROFILE = "There is no profile, so a peak may have been missed."


@dataclass(frozen=True)
class Measured:
    usage: JobRecord
    # Plain text: where the figures come from, or why some are missing.
    note: str = ""
    includes_page_cache: bool = False
    peak_cores: float | None = None
    # The rest is known only for builds.
    easyconfigs: tuple[EasyconfigUsage, ...] = ()
    serial: SerialStretch | None = None
    charts: str = ""


def analyse(
    record: JobRecord,
    ending: Ending | None,
    profile: Profile | None,
    slurm_counts_cache: bool,
    without_profile: str = NO_PROFILE,
) -> Measured:
    was_killed = bool(ending or record.exit_signal)
    if profile and not profile.too_short:
        return _corrected(record, profile, ending, was_killed, slurm_counts_cache)
    if record.state == "RUNNING":
        return Measured(record, "Slurm adds up a job's usage when it ends.")
    if record.state and not (is_final(record.state) and record.node_list):
        return Measured(record)
    note = "The job was too short to be sampled." if profile else without_profile
    if profile and (record.elapsed_s or 0) < _BRIEF_S:
        record = replace(record, cpu_used_s=None, peak_memory_bytes=None, max_rss_bytes=None)
    elif was_killed and record.cpu_used_s is not None:
        record = replace(record, cpu_used_s=None)
        note += " Its CPU time is left out, since accounting loses that of a killed job."
    return Measured(record, note, slurm_counts_cache)


def _corrected(
    record: JobRecord,
    profile: Profile,
    ending: Ending | None,
    was_killed: bool,
    slurm_counts_cache: bool,
) -> Measured:
    by_slurm = profile.source == "slurm"
    peak = max(record.peak_memory_bytes or 0, profile.peak_rss_bytes)
    if slurm_counts_cache and not by_slurm and ending is not Ending.OUT_OF_MEMORY:
        peak = profile.peak_rss_bytes
    elapsed_s = record.elapsed_s or round(profile.duration_s)
    cpu_used_s = record.cpu_used_s
    # Accounting loses the time of a killed job's children.
    if was_killed or not cpu_used_s:
        cpu_used_s = max(cpu_used_s or 0, profile.cpu_seconds)
    gpu_used_s = record.gpu_used_s
    if profile.gpu_busy is not None and record.gpus:
        gpu_used_s = profile.gpu_busy * record.gpus * elapsed_s
    usage = replace(
        record,
        elapsed_s=elapsed_s,
        cpu_used_s=cpu_used_s,
        peak_memory_bytes=peak,
        gpu_used_s=gpu_used_s,
        gpu_memory_bytes=profile.peak_gpu_memory_bytes or record.gpu_memory_bytes,
    )
    has_cache = by_slurm and slurm_counts_cache
    note = "Profiled by Slurm." if by_slurm else "Profiled by the bot's sampler."
    note += " Its memory figures include page cache." if has_cache else ""
    return Measured(usage, note, has_cache, profile.peak_cores)
