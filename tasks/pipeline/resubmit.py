"""With `[sizing] mode = apply`, try again after a death that was not the build's own fault."""

import re
from dataclasses import dataclass
from pathlib import Path

from tasks.bot import Bot
from tasks.pipeline.graph import software_of
from tasks.pipeline.sizing import limits, sized_options, takes_all_memory
from tools.common import units
from tools.jobdir.job_links import pull_directory
from tools.model import Attempt, Build, Report
from tools.sizing.policy import more_memory, more_time
from tools.slurm.ending import Ending
from tools.slurm.options import Layer, Option, Requested, as_text, merge
from tools.slurm.record import JobRecord
from tools.slurm.rules import MEMORY_OPTIONS

_CURABLE = (Ending.OUT_OF_MEMORY, Ending.TIME_LIMIT, Ending.NODE_FAILURE)


@dataclass(frozen=True)
class Decision:
    # Plain text, for the comment of the job that died.
    text: str
    attempt: Attempt | None = None


def decide_on_retry(bot: Bot, build: Build, report: Report) -> Decision | None:
    """None where the bot doesn't retry by itself."""
    settings = bot.config().sizing
    is_curable = report.ending in _CURABLE and report.verdict != "SUCCESS"
    if settings.mode != "apply" or not is_curable or build.cancelled_by or not build.source:
        return None
    number = build.attempt.number + 1 if build.attempt else 2
    attempts = settings.max_retries + 1
    if number > attempts:
        return Decision(f"That was the last of {attempts} attempts.") if build.attempt else None
    usage = report.usage or JobRecord("")
    increase: list[Option] = []
    if report.ending is not Ending.NODE_FAILURE:
        increase = _increase(bot, build, report, usage, retries_left=attempts - number + 1)
        if not increase:
            return Decision("It is not tried again.")
    # What the job had stays, whatever has been learned or pushed since.
    kept = [each for each in build.options if each.name in (*MEMORY_OPTIONS, "time")]
    reason = f"job {build.job_name} {_cause(report, usage)}"
    attempt = Attempt(number, attempts, reason, tuple(merge(kept, increase)), _unsized(build))
    how = f"with `{as_text(increase)}`" if increase else "as it was"
    return Decision(f"It is submitted again {how}, as attempt {number} of {attempts}.", attempt)


def next_attempt(build: Build, attempt: Attempt) -> Build:
    return Build(
        build.pr,
        build.owner,
        build.target,
        _directory_of_attempt(build, attempt.number),
        build.source,
        build.wishes,
        easyconfigs=build.easyconfigs,
        more_easyconfigs=build.more_easyconfigs,
        graph=build.graph,
        asked_at=build.asked_at,
        attempt=attempt,
        unconcerned=build.unconcerned,
        is_outdated=build.is_outdated,
        new_base=build.new_base,
    )


def _increase(
    bot: Bot, build: Build, report: Report, usage: JobRecord, retries_left: int
) -> list[Option]:
    """Nothing, if the job can't get more of what it lacked."""
    had_memory = (usage.memory_bytes or 0) // (usage.nodes or 1)
    had_s = usage.time_limit_s or usage.elapsed_s or 0
    lacks_time = report.ending is Ending.TIME_LIMIT
    memory_bytes, time_s = had_memory, more_time(had_s, retries_left) if lacks_time else had_s
    if not lacks_time and had_memory and not takes_all_memory(build.options):
        software = software_of(build, report.stopped_at.easyconfig) if report.stopped_at else None
        with bot.store.measurements.history() as history:
            node_type = build.target.node_type
            memory_bytes = more_memory(history, software, node_type, had_memory, retries_left)
    if retries_left == 1:
        # Sizing must not fail a build that the site's own request would have got through.
        memory_bytes = max(memory_bytes, _unsized(build).memory_bytes or 0)
        time_s = max(time_s, _unsized(build).time_limit_s or 0)
    most = limits(bot, build.options)
    memory_bytes = min(memory_bytes, most.memory_bytes or memory_bytes)
    time_s = min(time_s, most.time_s or time_s)
    if time_s <= had_s if lacks_time else memory_bytes <= had_memory:
        return []
    more = memory_bytes if memory_bytes > had_memory else None, time_s if time_s > had_s else None
    return sized_options(*more, most, Layer.RETRY)


def _unsized(build: Build) -> Requested:
    if build.attempt:
        return build.attempt.unsized
    was_sized = any(option.source == Layer.SIZING for option in build.options)
    return build.sizing.otherwise if build.sizing and was_sized else Requested()


def _cause(report: Report, usage: JobRecord) -> str:
    if report.ending is Ending.OUT_OF_MEMORY:
        return f"ran out of its {units.size(usage.memory_bytes or 0)} of memory"
    if report.ending is Ending.TIME_LIMIT:
        return f"reached its time limit of {units.duration(usage.time_limit_s or 0)}"
    return "lost its node"


def _directory_of_attempt(build: Build, number: int) -> Path:
    """A fresh one, since the first attempt's code has run in its own."""
    pull = pull_directory(build.directory, build.pr.number)
    event, run, *rest = build.directory.relative_to(pull).parts
    return pull.joinpath(event, f"{re.sub(r'_try[0-9]+$', '', run)}_try{number}", *rest)
