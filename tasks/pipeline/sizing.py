"""Size a build from earlier ones, and learn from each that ends."""

import logging
from collections.abc import Sequence

from tasks.analysis.usage import Measured
from tasks.bot import Bot
from tools.common.errors import BotError
from tools.easybuild.log_excerpt import mentions
from tools.easybuild.software import split
from tools.model import Build, Sizing
from tools.sizing.measurements import Measurement
from tools.sizing.policy import predict
from tools.slurm.ending import Ending
from tools.slurm.options import Layer, Option, parse_options, requested, value_of
from tools.slurm.sinfo import Limits
from tools.slurm.values import format_memory, format_time_limit

log = logging.getLogger(__name__)


def size(bot: Bot, build: Build, context: Sequence[Option]) -> Sizing | None:
    """`context` is what the job would get otherwise. None where there is nothing to go by."""
    if bot.config().sizing.mode == "off" or not build.easyconfigs or build.more_easyconfigs:
        return None
    software = [split(name) for name in build.easyconfigs]
    with bot.store.measurements.history() as history:
        prediction = predict(
            history, software, build.target.node_type, requested(context).cpus or 1
        )
    if prediction is None:
        return None
    memory = None if takes_all_memory(context) else prediction.memory_bytes
    most = limits(bot, context)
    options = sized_options(memory, prediction.time_s, most, Layer.SIZING)
    evidence = list(prediction.evidence)
    if options != sized_options(memory, prediction.time_s, Limits(), Layer.SIZING):
        evidence.append("More would be needed than this site allows, so that is its limit.")
    return Sizing(tuple(options), tuple(evidence), requested(context)) if options else None


def takes_all_memory(options: Sequence[Option]) -> bool:
    """On a node of its own, a job gains nothing by asking for less."""
    is_exclusive = any(each.name == "exclusive" and not each.value for each in options)
    return value_of(options, "mem") == "0" or (is_exclusive and not requested(options).memory_bytes)


def limits(bot: Bot, options: Sequence[Option]) -> Limits:
    """The lower of the site's and the partition's."""
    site = bot.config().sizing
    try:
        partition = bot.scheduler.limits(options)
    except BotError as error:
        log.warning("the partition's limits are unknown: %s", error)
        partition = Limits()
    return Limits(
        min(filter(None, (site.max_mem, partition.memory_bytes)), default=None),
        min(filter(None, (site.max_time, partition.time_s)), default=None),
    )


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
    build: Build, measured: Measured, succeeded: bool, ending: Ending | None
) -> list[Measurement]:
    """In the order of `measured.easyconfigs`, if there are any."""
    usage, used = measured.usage, measured.easyconfigs

    def measurement(name: str, peak: int | None, duration_s: float, finished: bool) -> Measurement:
        return Measurement(
            split(name),
            build.target.node_type,
            usage.cpus,
            peak,
            duration_s,
            finished=finished,
            killed_for_memory=ending is Ending.OUT_OF_MEMORY and not finished,
            includes_page_cache=measured.includes_page_cache,
            limit_bytes=usage.memory_bytes,
            was_dependency=name not in build.easyconfigs,
            job=build.id,
        )

    if not used:
        # Without EasyBuild's marks, the job's figures can only be those of a sole easyconfig.
        is_reliable = succeeded or ending in (Ending.OUT_OF_MEMORY, Ending.TIME_LIMIT)
        if len(build.easyconfigs) != 1 or not usage.elapsed_s or not is_reliable:
            return []
        # What was skipped took no time and no memory.
        if mentions(build.log_file(), b"is already installed (module found)"):
            return []
        return [
            measurement(build.easyconfigs[0], usage.peak_memory_bytes, usage.elapsed_s, succeeded)
        ]
    return [
        measurement(
            each.easyconfig, each.peak_rss_bytes, each.duration_s, each.outcome == "completed"
        )
        for each in used
    ]
