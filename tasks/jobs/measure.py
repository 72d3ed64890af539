"""Find and read a job's profile, and have it analysed. Nothing is drawn here."""

import logging
from dataclasses import replace
from functools import partial

from tasks.analysis.usage import Measured, analyse
from tasks.bot import Bot
from tools.builder import staging
from tools.common.errors import BotError
from tools.common.isolated import call_in_child
from tools.config.model import Config
from tools.model import Job
from tools.profile import phases
from tools.profile.model import Granted, Profile
from tools.profile.sources import ProfileFiles, side_by_side
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord

log = logging.getLogger(__name__)


def measure(bot: Bot, job: Job, record: JobRecord, ending: Ending | None) -> Measured:
    gathering = bot.scheduler.gathering(job.ref.cluster if job.ref else "")
    of_profile = partial(analyse, record, ending, gathering=gathering)
    if job.setup.profiler == "off":
        return of_profile(None, without_profile="Profiling was off.")
    if job.setup.profiler in ("slurm", "both") and job.ref and not job.setup.merge_job:
        try:
            bot.scheduler.merge_profile(job.ref, job.files.hdf5)
        except (BotError, OSError) as error:
            log.warning("Slurm's profile could not be merged: %s", error)
    files = profile_files(bot.config(), job, record)
    profile = files.read() or Profile("sampler", 0, ())
    if not (profile.samples or files.is_brief):
        return of_profile(
            None, without_profile="There are no plots, since the job left no profile."
        )
    measured, used = of_profile(profile), tuple(phases.by_easyconfig(profile))
    if not profile.too_short:
        # Where accounting saw more than the profile, that belongs with the profile's highest.
        peak, sampled = measured.usage.peak_memory_bytes, profile.peak_rss_bytes
        used = tuple(
            replace(each, peak_rss_bytes=peak) if each.peak_rss_bytes == sampled else each
            for each in used
        )
    if job.work.is_parallel:
        # A thousand files would keep the other threads waiting.
        used = call_in_child(
            side_by_side, sorted(job.directory.glob(f"{staging.LOGS}/*/profile.txt"))
        )
    return replace(measured, easyconfigs=used, serial=phases.longest_serial_stretch(profile))


def profile_files(config: Config, job: Job, record: JobRecord | None = None) -> ProfileFiles:
    """By default with the job's best record so far."""
    record = record or (job.report and job.report.usage) or job.record or JobRecord("")
    return ProfileFiles(
        job.files.samples,
        job.files.hdf5,
        Granted(record.cpus, record.memory_bytes),
        # The sampler sees only the first node.
        slurm_first=job.setup.profiler == "slurm" or (record.nodes or 1) > 1,
        is_brief=(record.elapsed_s or 0) < 3 * config.profiling.interval + 2,
    )
