"""Find and read a build's profile, and have it analysed."""

import logging
from dataclasses import replace
from functools import partial

from tasks.analysis.usage import Measured, analyse
from tasks.bot import Bot
from tools.builder import staging
from tools.common.errors import BotError
from tools.common.isolated import call_in_child
from tools.model import Build
from tools.profile.digest import Digest, digest, side_by_side
from tools.profile.model import Granted, Profile
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord

log = logging.getLogger(__name__)


def measure(bot: Bot, build: Build, record: JobRecord, ending: Ending | None) -> Measured:
    """A failure to read the profile is only a note."""
    gathering = bot.scheduler.gathering(build.job.cluster if build.job else "")
    of_profile = partial(analyse, record, ending, gathering=gathering)
    if build.profiler == "off":
        return of_profile(None, without_profile="Profiling was off.")
    if build.profiler in ("slurm", "both") and build.job and not build.merge_job:
        try:
            bot.scheduler.merge_profile(build.job, build.files.hdf5)
        except (BotError, OSError) as error:
            log.warning("%s: Slurm's profile could not be merged: %s", build, error)
    try:
        digested = digest_of(build, record, ending) or Digest(Profile("sampler", 0, ()))
    except BotError as error:
        log.warning("%s: its profile could not be read: %s", build, error)
        note = "There are no plots, since the job's profile could not be read."
        return of_profile(None, without_profile=note)
    profile, used = digested.profile, digested.easyconfigs
    if not profile.samples and (record.elapsed_s or 0) >= 3 * bot.config().profiling.interval + 2:
        return of_profile(
            None, without_profile="There are no plots, since the job left no profile."
        )
    measured = of_profile(profile)
    if not profile.too_short:
        # Where accounting saw more than the profile, that belongs with the profile's highest.
        peak, sampled = measured.usage.peak_memory_bytes, profile.peak_rss_bytes
        used = tuple(
            replace(each, peak_rss_bytes=peak) if each.peak_rss_bytes == sampled else each
            for each in used
        )
    if build.part and build.part.is_parallel:
        profiles = (build.directory / staging.LOGS).glob("*/profile.txt")
        used = call_in_child(side_by_side, sorted(profiles))
    return replace(measured, easyconfigs=used, serial=digested.serial, charts=digested.charts)


def digest_of(build: Build, record: JobRecord, ending: Ending | None = None) -> Digest | None:
    # The sampler sees only the first node.
    slurm_first = build.profiler == "slurm" or (record.nodes or 1) > 1
    granted = Granted(record.cpus, record.memory_bytes)
    title = f"Job {build.job_name}: {build.target}"
    stopped_by = ending.value if ending else None
    return call_in_child(digest, build.files, slurm_first, granted, title, stopped_by)
