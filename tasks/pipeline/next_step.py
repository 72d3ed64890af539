"""What to do after a build, as plain text that ends in something to paste."""

import os
from collections.abc import Callable, Sequence

from tasks.analysis.advice import advise, doubled
from tasks.analysis.usage import Measured
from tasks.pipeline.overrides import check_overrides
from tasks.pipeline.targets import command_for
from tools import container
from tools.common.errors import BotError
from tools.config.model import Config
from tools.easybuild.software import split
from tools.model import Build, Overrides, Report
from tools.slurm.ending import Ending
from tools.slurm.options import Layer, parse_options, value_of
from tools.slurm.sinfo import Limits


def advice_on(config: Config, build: Build, measured: Measured) -> list[str]:
    """For a build that succeeded."""
    found = advise(
        measured.usage,
        peak_cores=measured.peak_cores,
        serial=measured.serial,
        cores_option=_cores_option(build),
        memory_includes_cache=measured.includes_page_cache,
    )
    # What sizing chose, it will also correct.
    sized = {
        f"--{each.name}" for each in build.options if each.source in (Layer.SIZING, Layer.RETRY)
    }
    found = [each for each in found if each.option.partition("=")[0] not in sized]
    lines = [each.text for each in found]
    if options := [each.option for each in found if each.option]:
        heaviest = max(measured.easyconfigs, key=lambda each: each.duration_s, default=None)
        name = heaviest.easyconfig if heaviest else None
        lines.append(_how_to_ask(config, build, options, command_for(build.target), name))
    return lines


def next_step(config: Config, build: Build, report: Report, most: Callable[[], Limits]) -> str:
    """`most` asks the scheduler, so it is called only where needed."""
    usage, again = report.usage, "`bot: retry` builds it again."
    if report.verdict == "SUCCESS":
        return ""
    if report.disk_was_full and not report.ending:
        return (
            f"An admin has to free space, for example with `eessi-bot clean`. After that, {again}"
        )
    if report.verdict == "UNKNOWN" and not os.path.lexists(build.directory):
        return f"Its directory is gone. {again}"
    if report.verdict == "UNKNOWN":
        return "It is `bot/check-build.sh` that gives one."
    node = config.node_types.get(build.target.node_type)
    if node and node.container and usage and usage.exit_status == container.NOT_STARTED:
        return f"Its container did not start, which an admin must fix. After that, {again}"
    if report.ending is None:
        return f"After you have pushed a fix, {again}"
    if report.ending in (Ending.NODE_FAILURE, Ending.PREEMPTED, Ending.ALLOCATION_ENDED):
        return f"That is no fault of this pull request. {again}"
    if not usage or not doubled(usage, report.ending):
        return again
    option = doubled(usage, report.ending, most())
    if not option:
        key = "max_mem" if report.ending is Ending.OUT_OF_MEMORY else "max_time"
        return (
            f"It had all that `[sizing] {key}` or the partition allows. Split the pull request, "
            "build on another node type, or ask an admin."
        )
    name = report.stopped_at.easyconfig if report.stopped_at else None
    return f"It needs more. {_how_to_ask(config, build, [option], 'bot: retry', name)}"


def _how_to_ask(
    config: Config, build: Build, options: Sequence[str], command: str, easyconfig: str | None
) -> str:
    """By the easiest way that this site offers."""
    try:
        check_overrides(config.buildenv, Overrides(submit_args=tuple(options)))
    except BotError:
        pass
    else:
        return f"Ask for that with `{command} {' '.join(f'submit_args:{o}' for o in options)}`."
    written = " ".join(options)
    # A rule sees only what the pull request names, not its dependencies.
    named = easyconfig if easyconfig in build.easyconfigs else next(iter(build.easyconfigs), None)
    names = {each.name for each in parse_options(options, "advice")}
    if any(each.source == Layer.HOOK and each.name in names for each in build.options):
        return f"Have `det_submit_opts.py` return `{written}`."
    if named:
        rule = f"{split(named).name}-* = {written}".replace("`", "'")
        return f"An admin can add `{rule}` to `[submit_rules]` in app.cfg."
    return f"An admin can add `{written}` to the node type `{build.target.node_type}` in app.cfg."


def _cores_option(build: Build) -> str:
    """The one option that sets the job's cores; none if several multiply."""
    names = ("cpus-per-task", "ntasks-per-node", "ntasks")
    given = [name for name in names if value_of(build.options, name) not in (None, "1")]
    return given[0] if len(given) == 1 else ""
