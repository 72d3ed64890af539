"""What a job used: the scheduler's record, corrected by the job's profile."""

import logging
from dataclasses import dataclass, replace

from tasks.bot import Bot
from tools.accounting.record import JobRecord
from tools.errors import BotError
from tools.isolated import call_in_child
from tools.profile.digest import Digest, digest
from tools.profile.model import Granted, Profile
from tools.profile.phases import EasyconfigUsage
from tools.store.model import Build, Ending

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Measured:
    usage: JobRecord
    # Plain text: where the figures come from, or why some are missing.
    note: str = ""
    digest: Digest | None = None
    easyconfigs: tuple[EasyconfigUsage, ...] = ()
    includes_page_cache: bool = False


def measure(bot: Bot, build: Build, record: JobRecord, ending: Ending | None) -> Measured:
    """A failure to read the profile is only a note."""
    slurm_counts_cache = _counts_page_cache(bot)

    def unprofiled(note: str) -> Measured:
        return Measured(record, note, includes_page_cache=slurm_counts_cache)

    if build.profiler == "off":
        return unprofiled("Profiling was off, so a peak may have been missed.")
    if build.profiler in ("slurm", "both") and build.job and not build.merge_job:
        try:
            bot.scheduler.merge_profile(build.job, build.files.hdf5)
        except (BotError, OSError) as error:
            log.warning("%s: Slurm's profile could not be merged: %s", build, error)
    try:
        digested = digest_of(build, record, ending)
    except BotError as error:
        log.warning("%s: its profile could not be read: %s", build, error)
        return unprofiled("There are no plots, since the job's profile could not be read.")
    if digested is None or digested.profile.too_short:
        was_sampled = digested is not None and bool(digested.profile.samples)
        if not was_sampled and (record.elapsed_s or 0) >= 3 * bot.config().profiling.interval + 2:
            return unprofiled("There are no plots, since the job left no profile.")
        unsampled = replace(record, cpu_used_s=None, peak_memory_bytes=None, max_rss_bytes=None)
        easyconfigs = digested.easyconfigs if digested else ()
        return Measured(unsampled, "The job was too short to be sampled.", digested, easyconfigs)

    profile = digested.profile
    by_slurm = profile.source == "slurm"
    peak = max(record.peak_memory_bytes or 0, profile.peak_rss_bytes)
    if slurm_counts_cache and not by_slurm and ending is not Ending.OUT_OF_MEMORY:
        peak = profile.peak_rss_bytes
    note = "Profiled by Slurm." if by_slurm else "Profiled by the bot's sampler."
    if by_slurm and slurm_counts_cache:
        note += " Its memory figures include page cache."
    usage = replace(_corrected(record, profile, ending), peak_memory_bytes=peak)
    easyconfigs = _with_peak(digested.easyconfigs, profile.peak_rss_bytes, peak)
    return Measured(usage, note, digested, easyconfigs, by_slurm and slurm_counts_cache)


def digest_of(build: Build, record: JobRecord, ending: Ending | None = None) -> Digest | None:
    # The sampler sees only the first node.
    slurm_first = build.profiler == "slurm" or (record.nodes or 1) > 1
    granted = Granted(record.cpus, record.memory_bytes)
    title = f"Job {build.files.job_id}: {build.target}"
    stopped_by = ending.value if ending else None
    return call_in_child(digest, build.files, slurm_first, granted, title, stopped_by)


def _counts_page_cache(bot: Bot) -> bool:
    try:
        return bot.scheduler.counts_page_cache()
    except BotError:
        return True


def _corrected(record: JobRecord, profile: Profile, ending: Ending | None) -> JobRecord:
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
        gpu_used_s=gpu_used_s,
        gpu_memory_bytes=profile.peak_gpu_memory_bytes or record.gpu_memory_bytes,
    )


def _with_peak(
    easyconfigs: tuple[EasyconfigUsage, ...], sampled: int, peak: int
) -> tuple[EasyconfigUsage, ...]:
    """Where accounting saw more than the profile, that belongs with the profile's highest."""
    return tuple(
        replace(each, peak_rss_bytes=peak) if each.peak_rss_bytes == sampled else each
        for each in easyconfigs
    )
