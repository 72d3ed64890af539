"""With `[sizing] mode = apply`, try again after a death that was not the build's own fault."""

import re
from dataclasses import dataclass
from pathlib import Path

from tasks.bot import Bot
from tasks.sizing import limits, sized_options, takes_all_memory
from tools import units
from tools.accounting.record import JobRecord
from tools.job_links import pull_directory
from tools.sizing.policy import more_memory, more_time
from tools.sizing.software import split
from tools.slurm.options import Option, Requested, as_text, merge, parse_options, requested
from tools.store.model import Attempt, Build, Ending, Report
from tools.submit_rules import MEMORY_OPTIONS

_CURABLE = (Ending.OUT_OF_MEMORY, Ending.TIME_LIMIT, Ending.NODE_FAILURE)


@dataclass(frozen=True)
class Decision:
    # Plain text, for the comment of the job that died.
    text: str
    next_build: Build | None = None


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
            return Decision("It had all that this site allows, so it is not tried again.")
    # What the job had stays, whatever has been learnt or pushed since.
    kept = [each for each in build.options if each.name in (*MEMORY_OPTIONS, "time")]
    reason = f"job {build.files.job_id} {_cause(report, usage)}"
    next_build = Build(
        build.pr,
        build.owner,
        build.target,
        _directory_of_attempt(build, number),
        build.source,
        build.wishes,
        easyconfigs=build.easyconfigs,
        attempt=Attempt(number, attempts, reason, tuple(merge(kept, increase))),
    )
    how = f"with `{as_text(increase)}`" if increase else "as it was"
    return Decision(f"It is submitted again {how}, as attempt {number} of {attempts}.", next_build)


def _increase(
    bot: Bot, build: Build, report: Report, usage: JobRecord, retries_left: int
) -> list[Option]:
    memory_bytes = time_s = None
    had_memory = (usage.memory_bytes or 0) // (usage.nodes or 1)
    had_s = usage.time_limit_s or usage.elapsed_s or 0
    if report.ending is Ending.TIME_LIMIT and had_s:
        time_s = more_time(had_s, retries_left)
        if retries_left == 1:
            time_s = max(time_s, _site_request(bot, build).time_limit_s or 0)
    elif had_memory and not takes_all_memory(build.options):
        software = split(report.stopped_at.easyconfig) if report.stopped_at else None
        with bot.store.measurements.history() as history:
            node_type = build.target.node_type
            memory_bytes = more_memory(history, software, node_type, had_memory, retries_left)
        if retries_left == 1:
            # Sizing must not fail a build that the site's own request would have got through.
            memory_bytes = max(memory_bytes, _site_request(bot, build).memory_bytes or 0)
    options = sized_options(memory_bytes, time_s, limits(bot, build.options), "the retry")
    asked = requested(options)
    is_more = (asked.memory_bytes or 0) > had_memory or (asked.time_limit_s or 0) > had_s
    return options if is_more else []


def _site_request(bot: Bot, build: Build) -> Requested:
    config = bot.config()
    node = config.node_types.get(build.target.node_type)
    written = f"{config.buildenv.slurm_params} {node.slurm_params if node else ''}"
    return requested(parse_options(written, "the site"))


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
