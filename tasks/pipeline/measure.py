"""What a job used: the scheduler's record, corrected by the job's profile."""

import logging
from dataclasses import dataclass, replace

from tasks.analysis.correction import corrected, source_note
from tasks.bot import Bot
from tools.common.errors import BotError
from tools.common.isolated import call_in_child
from tools.model import Build, EasyconfigUsage
from tools.profile.digest import Digest, digest
from tools.profile.model import Granted
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord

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
    slurm_counts_cache = bot.scheduler.counts_page_cache()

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
    note = source_note(profile, slurm_counts_cache)
    usage = corrected(record, profile, ending, slurm_counts_cache)
    easyconfigs = _with_peak(
        digested.easyconfigs, profile.peak_rss_bytes, usage.peak_memory_bytes or 0
    )
    return Measured(usage, note, digested, easyconfigs, by_slurm and slurm_counts_cache)


def digest_of(build: Build, record: JobRecord, ending: Ending | None = None) -> Digest | None:
    # The sampler sees only the first node.
    slurm_first = build.profiler == "slurm" or (record.nodes or 1) > 1
    granted = Granted(record.cpus, record.memory_bytes)
    title = f"Job {build.job_name}: {build.target}"
    stopped_by = ending.value if ending else None
    return call_in_child(digest, build.files, slurm_first, granted, title, stopped_by)


def _with_peak(
    easyconfigs: tuple[EasyconfigUsage, ...], sampled: int, peak: int
) -> tuple[EasyconfigUsage, ...]:
    """Where accounting saw more than the profile, that belongs with the profile's highest."""
    return tuple(
        replace(each, peak_rss_bytes=peak) if each.peak_rss_bytes == sampled else each
        for each in easyconfigs
    )
