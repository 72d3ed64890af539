"""With `[sizing] mode = apply`, try again after a death that was not the build's own fault."""

from dataclasses import replace

from tasks.bot import Bot
from tasks.jobs.cores import sized_cores
from tasks.jobs.sizing import limits, sized_options, takes_all_memory
from tools.common import units
from tools.easybuild.logs.reading import mentions
from tools.easybuild.software import software_of
from tools.model import Attempt, FinalReport, Job, Kind
from tools.sizing.policy import more_memory, more_time
from tools.slurm.ending import Ending
from tools.slurm.options import Layer, Option, Requested, as_text, merge, parse_options, requested
from tools.slurm.record import JobRecord
from tools.slurm.rules import MEMORY_OPTIONS

_CURABLE = (Ending.OUT_OF_MEMORY, Ending.TIME_LIMIT, Ending.NODE_FAILURE)


def with_retry(bot: Bot, job: Job, node_type: str, report: FinalReport) -> FinalReport:
    """With the next attempt, or with a word on why there is none where people would expect one."""
    settings = bot.config().sizing
    lacked_cores = bool(sized_cores(job.options)) and _may_have_lacked_cores(job, report)
    is_curable = (report.ending in _CURABLE or lacked_cores) and report.verdict != "SUCCESS"
    # Nothing is known of the options of a job that the original bot has submitted.
    if settings.mode != "apply" or not is_curable or job.cancel or not job.setup.script:
        return report
    number = job.attempt.number + 1 if job.attempt else 2
    attempts = settings.max_retries + 1
    if number > attempts:
        told = f"That was the last of {attempts} attempts. {report.next_step}"
        return replace(report, next_step=told) if job.attempt else report
    usage = report.usage or JobRecord("")
    increase: list[Option] = []
    if report.ending in (Ending.OUT_OF_MEMORY, Ending.TIME_LIMIT):
        increase = _increase(bot, job, node_type, report, retries_left=attempts - number + 1)
        if not (increase or lacked_cores):
            return replace(report, next_step=f"It is not tried again. {report.next_step}")
    if lacked_cores or number == attempts:
        increase += _all_cores(job)
    # What the job had stays, whatever has been learned or pushed since.
    kept = [each for each in job.options if each.name in (*MEMORY_OPTIONS, "time")]
    kept += sized_cores(job.options)
    reason, options = f"job {job.name} {_cause(report, usage)}", tuple(merge(kept, increase))
    attempt = Attempt(number, attempts, reason, options, _unsized(job), as_text(increase))
    return replace(report, retry=attempt)


def _may_have_lacked_cores(job: Job, report: FinalReport) -> bool:
    """A test may need a slot for each MPI process, or have a time limit of its own."""
    if report.ending or report.verdict != "FAILURE":
        return report.ending is Ending.TIME_LIMIT
    kinds = Kind.TESTS, Kind.SANITY, Kind.MPI_SLOTS
    is_test = report.cause is not None and report.cause.kind in kinds
    return is_test or mentions(job.log_file(), b"not enough slots available")


def _all_cores(job: Job) -> list[Option]:
    """Nothing, if it has them already."""
    sized = sized_cores(job.options)
    times = (_unsized(job).cpus or 1) / (requested(job.options).cpus or 1)
    words = [f"--{each.name}={round(int(each.value or 1) * times)}" for each in sized]
    return parse_options(words, Layer.RETRY)


def _increase(
    bot: Bot, job: Job, node_type: str, report: FinalReport, retries_left: int
) -> list[Option]:
    """Nothing, if the job can't get more of what it lacked."""
    usage = report.usage or JobRecord("")
    had_memory = (usage.memory_bytes or 0) // (usage.nodes or 1)
    had_s = usage.time_limit_s or usage.elapsed_s or 0
    lacks_time = report.ending is Ending.TIME_LIMIT
    memory_bytes, time_s = had_memory, more_time(had_s, retries_left) if lacks_time else had_s
    if not lacks_time and had_memory and not takes_all_memory(job.options):
        software = (
            software_of(job.work, report.stopped_at.easyconfig) if report.stopped_at else None
        )
        with bot.store.measurements.history() as history:
            memory_bytes = more_memory(history, software, node_type, had_memory, retries_left)
    if retries_left == 1:
        # Sizing must not fail a build that the site's own request would have got through.
        memory_bytes = max(memory_bytes, _unsized(job).memory_bytes or 0)
        time_s = max(time_s, _unsized(job).time_limit_s or 0)
    most = limits(bot, job.options)
    memory_bytes = min(memory_bytes, most.memory_bytes or memory_bytes)
    time_s = min(time_s, most.time_s or time_s)
    if time_s <= had_s if lacks_time else memory_bytes <= had_memory:
        return []
    more = memory_bytes if memory_bytes > had_memory else None, time_s if time_s > had_s else None
    return sized_options(*more, most, Layer.RETRY)


def _unsized(job: Job) -> Requested:
    if job.attempt:
        return job.attempt.unsized
    was_sized = any(option.source == Layer.SIZING for option in job.options)
    return job.setup.sizing.otherwise if job.setup.sizing and was_sized else Requested()


def _cause(report: FinalReport, usage: JobRecord) -> str:
    if report.ending is Ending.OUT_OF_MEMORY:
        return f"ran out of its {units.size(usage.memory_bytes or 0)} of memory"
    if report.ending is Ending.TIME_LIMIT:
        return f"reached its time limit of {units.duration(usage.time_limit_s or 0)}"
    if report.ending is None:
        return f"failed a test on {units.count(usage.cpus or 1, 'core')}, which may be too few"
    return "lost its node"
