"""Accounting's figures, corrected by the job's profile."""

from dataclasses import replace

from tools.profile.model import Profile
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord


def corrected(
    record: JobRecord, profile: Profile, ending: Ending | None, slurm_counts_cache: bool
) -> JobRecord:
    peak = max(record.peak_memory_bytes or 0, profile.peak_rss_bytes)
    if slurm_counts_cache and profile.source != "slurm" and ending is not Ending.OUT_OF_MEMORY:
        peak = profile.peak_rss_bytes
    elapsed_s = record.elapsed_s or round(profile.duration_s)
    cpu_used_s = record.cpu_used_s
    # Accounting loses the time of a killed job's children.
    if ending or record.exit_signal or not cpu_used_s:
        cpu_used_s = max(cpu_used_s or 0, profile.cpu_seconds)
    gpu_used_s = record.gpu_used_s
    if profile.gpu_busy is not None and record.gpus:
        gpu_used_s = profile.gpu_busy * record.gpus * elapsed_s
    return replace(
        record,
        elapsed_s=elapsed_s,
        cpu_used_s=cpu_used_s,
        peak_memory_bytes=peak,
        gpu_used_s=gpu_used_s,
        gpu_memory_bytes=profile.peak_gpu_memory_bytes or record.gpu_memory_bytes,
    )


def source_note(profile: Profile, slurm_counts_cache: bool) -> str:
    if profile.source != "slurm":
        return "Profiled by the bot's sampler."
    return "Profiled by Slurm." + " Its memory figures include page cache." * slurm_counts_cache
