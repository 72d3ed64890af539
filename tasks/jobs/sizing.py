"""Size a job from earlier ones, and learn from each that ends."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tasks.analysis.advice import usable_cpus
from tasks.analysis.usage import Measured
from tasks.bot import Bot
from tasks.jobs.cores import core_choices, sized_cores
from tasks.jobs.next_step import asked_cpus
from tools.easybuild.logs.reading import mentions
from tools.easybuild.software import software_of
from tools.model import Build, EasyconfigUsage, Estimate, Job, Sizing
from tools.sizing.cores import fewer_cores
from tools.sizing.measurements import Measurement
from tools.sizing.policy import Prediction, expected, predict
from tools.slurm.ending import Ending
from tools.slurm.options import Layer, Option, Requested, parse_options, requested, value_of
from tools.slurm.sinfo import Limits
from tools.slurm.values import format_memory, format_time_limit


def size(bot: Bot, build: Build, job: Job, context: Sequence[Option]) -> Sizing | None:
    """`context` is what the job would get otherwise. None where there is nothing to go by."""
    names, node_type = job.work.easyconfigs, build.target.node_type
    if bot.config().sizing.mode == "off" or not names or job.work.has_more:
        return None
    software = [software_of(job.work, name) for name in names]
    otherwise, is_complete = requested(context), job.work.estimate.is_complete
    cores, choices = otherwise.cpus or 1, core_choices(bot, build, job, software, context)
    with bot.store.measurements.history() as history:
        prediction = predict(history, software, node_type, cores, is_complete)
        fewer = fewer_cores(history, software, node_type, cores, [*choices.options], choices.slack)
        slower = fewer and predict(history, software, node_type, cores, is_complete, fewer.count)
    if prediction is None:
        return None
    # Easyconfigs that are built side by side need more than the largest of them.
    is_shared = job.work.is_parallel and len(names) > 1
    memory = None if takes_all_memory(context) or is_shared else prediction.memory_bytes
    most = limits(bot, context)
    if slower and _can_do_with_fewer_cores(slower, otherwise, most):
        prediction = slower
        # Memory that is given for each core would shrink with them.
        memory = memory or (otherwise.memory_bytes if value_of(context, "mem-per-cpu") else None)
    else:
        fewer = None
    options = sized_options(memory, prediction.time_s, most, Layer.SIZING)
    evidence = list(prediction.evidence)
    if options != sized_options(memory, prediction.time_s, Limits(), Layer.SIZING):
        evidence.append("The estimate is above this site's limit, so the limit is used.")
    options += choices.options[fewer.count] if fewer else []
    return Sizing(tuple(options), tuple(evidence), otherwise, fewer) if options else None


def _can_do_with_fewer_cores(slower: Prediction, otherwise: Requested, most: Limits) -> bool:
    # Without any amount, Slurm's default may be one for each core.
    has_memory = bool(slower.memory_bytes or otherwise.memory_bytes)
    return has_memory and (slower.time_s or 0) <= (most.time_s or math.inf)


def with_expectations(bot: Bot, job: Job, node_type: str, context: Sequence[Option]) -> Estimate:
    cores = requested(context).cpus or 1
    builds = []
    with bot.store.measurements.history() as history:
        for each in job.work.estimate.builds:
            time_s, peak = expected(
                history, software_of(job.work, each.easyconfig), node_type, cores
            )
            builds.append(replace(each, expected_s=time_s, expected_bytes=peak))
    return replace(job.work.estimate, builds=tuple(builds))


def takes_all_memory(options: Sequence[Option]) -> bool:
    """On a node of its own, a job gains nothing by asking for less."""
    is_exclusive = any(each.name == "exclusive" and not each.value for each in options)
    return value_of(options, "mem") == "0" or (is_exclusive and not requested(options).memory_bytes)


def limits(bot: Bot, options: Sequence[Option]) -> Limits:
    """The lowest of the site's, the partition's and the QOS's."""
    site = bot.config().sizing
    return bot.scheduler.limits(options).within(Limits(site.max_mem, site.max_time))


def sized_options(
    memory_bytes: int | None, time_s: int | None, most: Limits, source: str
) -> list[Option]:
    words = []
    if memory_bytes:
        words.append(f"--mem={format_memory(min(memory_bytes, most.memory_bytes or memory_bytes))}")
    if time_s:
        words.append(f"--time={format_time_limit(min(time_s, most.time_s or time_s))}")
    return parse_options(words, source)


def measurements_of(
    job: Job, node_type: str, measured: Measured, succeeded: bool, ending: Ending | None
) -> list[Measurement]:
    """In the order of `measured.easyconfigs`, if there are any."""
    usage, used = measured.usage, measured.easyconfigs

    cores = {each.easyconfig: each.cores for each in used}
    if not used and usage.cpu_used_s is not None and usage.elapsed_s:
        cores = dict.fromkeys(job.work.easyconfigs, usage.cpu_used_s / usage.elapsed_s)
    shapes = {each.easyconfig: each.slowdowns for each in used}
    had_fewer_cores = bool(sized_cores(job.options))
    is_shared = job.work.is_parallel and len(used) > 1
    # The sampler sees only the first node.
    has_shape = (usage.nodes or 1) == 1 and not is_shared

    def measurement(name: str, peak: int | None, duration_s: float, finished: bool) -> Measurement:
        return Measurement(
            software_of(job.work, name),
            node_type,
            usable_cpus(usage, asked_cpus(job)),
            peak,
            duration_s,
            finished=finished,
            killed_for_memory=ending is Ending.OUT_OF_MEMORY and not finished,
            includes_page_cache=bool(usage.memory_includes_cache),
            is_exact=measured.is_exact,
            limit_bytes=usage.memory_bytes,
            was_dependency=name not in job.work.named,
            job=job.id,
            used_cores=cores.get(name),
            slowdowns=shapes.get(name, measured.slowdowns) if has_shape else (),
            had_fewer_cores=had_fewer_cores,
            shared_cores=is_shared,
        )

    def needed(each: EasyconfigUsage) -> int | None:
        summed = each.summed_rss_bytes if measured.limited_bytes else 0
        return max(summed, each.peak_rss_bytes or 0) or None

    if not used:
        # Without EasyBuild's marks, the job's figures can only be those of a sole easyconfig.
        is_reliable = succeeded or ending in (Ending.OUT_OF_MEMORY, Ending.TIME_LIMIT)
        # Whatever has failed on fewer cores, the next build must get all of them.
        is_reliable |= had_fewer_cores
        if job.work.surveys:
            return []
        if len(job.work.easyconfigs) != 1 or not usage.elapsed_s or not is_reliable:
            return []
        # What was skipped took no time and no memory.
        if mentions(job.log_file(), b"is already installed (module found)"):
            return []
        peak = measured.limited_bytes or usage.peak_memory_bytes
        return [measurement(job.work.easyconfigs[0], peak, usage.elapsed_s, succeeded)]
    return [
        measurement(each.easyconfig, needed(each), each.duration_s, each.outcome == "completed")
        for each in used
    ]
