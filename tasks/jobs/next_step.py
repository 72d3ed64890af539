"""What to do after a job, as plain text that ends in something to paste."""

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from tasks.analysis.advice import advise, doubled
from tasks.analysis.usage import Measured
from tasks.jobs.ending import why_refused
from tasks.jobs.remedies import AFTER_FIX, remedy_for
from tasks.site.overrides import check_overrides
from tools import container
from tools.comments.commands import command_to_repeat
from tools.common.errors import BotError
from tools.config.model import Config
from tools.easybuild.software import software_of
from tools.jobdir import sandbox
from tools.model import Advice, Build, FinalReport, Job, Kind, Overrides
from tools.slurm.ending import Ending
from tools.slurm.options import Layer, as_text, parse_options, requested, value_of
from tools.slurm.sinfo import Limits

_PLACEMENT = ("clusters", "account", "partition", "constraint", "gres", "gpus", "gpus-per-node")


def _after_compiler_kill(
    config: Config, build: Build, job: Job, report: FinalReport, most: Callable[[], Limits]
) -> str:
    retry, usage = command_to_repeat(build), report.usage
    fewer = "fewer parallel jobs, such as the entry's option `parallel: 4`"
    option = usage and doubled(usage, Ending.OUT_OF_MEMORY, most())
    if not option:
        return f"It needs more memory, or {fewer}. After that, `{retry}` builds it again."
    name = report.cause.easyconfig if report.cause else None
    how = how_to_ask(config, build, job, {option: _named(job, report, name)}, retry)
    return f"It needs {fewer}, or more memory. {how}"


def how_to_reproduce(
    build: Build, job: Job, easyconfigs: Sequence[str], robot_paths: str = ""
) -> str:
    """Shell commands."""
    assert build.source
    if os.path.lexists(build.directory / "bot" / "inspect.sh"):
        placement = [o for o in job.options if o.name in _PLACEMENT]
        return (
            "# On the cluster: a shell in the build's own environment\n"
            f"cd {shlex.quote(str(job.link or build.directory))}\n"
            + " ".join(filter(None, ["srun", as_text(placement), "--pty bot/inspect.sh"]))
        )
    lines = [
        "# In a clone of the repository" + ". It then offers such a shell" * bool(build.staging),
        f"git fetch origin {build.source.head_sha}",
        f"git checkout {build.source.head_sha[:12]}",
        f"eessi-bot try --base {shlex.quote(f'origin/{build.source.base_branch}')}",
    ]
    if names := " ".join(map(shlex.quote, easyconfigs[:3])):
        robot = shlex.quote(robot_paths.strip(":") or "easyconfigs")
        lines += ["# or with EasyBuild alone", f"eb {names} --robot={robot}"]
    return "\n".join(lines)


def advice_on(job: Job, measured: Measured, survived_kill: bool) -> tuple[Advice, ...]:
    """For a job that ran to its end."""
    found = advise(
        measured,
        asked_cpus=asked_cpus(job),
        cores_option=_cores_option(job),
        survived_kill=survived_kill,
    )
    # What sizing chose, it will also correct.
    sized = {f"--{o.name}" for o in job.options if o.source in (Layer.SIZING, Layer.RETRY)}
    return tuple(each for each in found if each.option.partition("=")[0] not in sized)


def causes_of_advice(job: Job, advice: Iterable[Advice]) -> dict[str, str | None]:
    """For `how_to_ask`."""
    assert job.report
    return {each.option: _named(job, job.report, each.easyconfig) for each in advice if each.option}


def asked_cpus(job: Job) -> int | None:
    is_exclusive = any(each.name == "exclusive" for each in job.options)
    return None if is_exclusive else requested(job.options).cpus


def next_step(
    config: Config, build: Build, job: Job, report: FinalReport, most: Callable[[], Limits]
) -> str:
    """`most` asks the scheduler, so it is called only where needed."""
    usage, retry = report.usage, command_to_repeat(build)
    again = f"`{retry}` builds it again."
    if report.verdict == "SUCCESS":
        return ""
    if report.disk_was_full and not report.ending:
        return (
            f"An admin has to free space, for example with `eessi-bot clean`. After that, {again}"
        )
    if why := why_refused(job):
        return (
            f"Nothing was run, since a build needs a sandbox, and {why}. "
            f"{sandbox.WAYS_ON} After that, {again}"
        )
    if report.verdict == "UNKNOWN" and not os.path.lexists(job.directory):
        return f"Its directory is gone. {again}"
    if report.verdict == "UNKNOWN":
        return "`bot/check-build.sh` must write the result. Check that script."
    node = config.node_types.get(build.target.node_type)
    if node and node.container and usage and usage.exit_status == container.NOT_STARTED:
        return f"Its container did not start, which an admin must fix. After that, {again}"
    if report.ending is None and report.cause and report.cause.kind is Kind.MEMORY:
        return _after_compiler_kill(config, build, job, report, most)
    if report.ending is None:
        text, then = remedy_for(report.cause.kind if report.cause else None)
        then = "After a fix is merged," if build.sync and then == AFTER_FIX else then
        return " ".join(filter(None, [text, then, again]))
    if report.ending in (Ending.NODE_FAILURE, Ending.PREEMPTED, Ending.ALLOCATION_ENDED):
        return f"The cluster stopped the job, and the software needs no fix. {again}"
    if not usage or not doubled(usage, report.ending):
        return again
    option = doubled(usage, report.ending, most())
    if not option:
        key = "max_mem" if report.ending is Ending.OUT_OF_MEMORY else "max_time"
        had = f"It already had the maximum that `[sizing] {key}` or the partition allows."
        if build.sync:
            return f"{had} An admin has to raise that limit."
        return f"{had} Split the pull request, build on another node type, or ask an admin."
    name = report.stopped_at.easyconfig if report.stopped_at else None
    causes = {option: _named(job, report, name)}
    return f"It needs more. {how_to_ask(config, build, job, causes, retry)}"


def _named(job: Job, built: FinalReport, easyconfig: str | None) -> str | None:
    """A rule sees only what is known before the job. A dependency is built just before its user."""
    known = job.work.easyconfigs
    order = [each.easyconfig for each in built.easyconfigs]
    later = order[order.index(easyconfig) :] if easyconfig in order else [easyconfig]
    left = [name for name in known if name not in order]
    return next((n for n in (*later, *left, *known) if n in known), None)


def how_to_ask(
    config: Config, build: Build, job: Job, causes: Mapping[str, str | None], command: str
) -> str:
    """By the easiest way that this site offers. `causes` has an easyconfig for each option.

    Without a `command`, the options must not reach any other job of the build.
    """
    options = list(causes)
    with suppress(BotError):
        check_overrides(config.buildenv, Overrides(submit_args=tuple(options)))
        if command and not build.sync:
            arguments = " ".join(f"submit_args:{each}" for each in options)
            return f"Ask for that with `{command} {arguments}`."
    written = " ".join(options)
    names = {each.name for each in parse_options(options, "advice")}
    if any(each.source == Layer.HOOK and each.name in names for each in job.options):
        return f"Have `det_submit_opts.py` return `{written}`."
    rules = defaultdict(list)
    for option, easyconfig in causes.items():
        if easyconfig:
            rules[software_of(job.work, easyconfig).name.replace("`", "'")].append(option)
    if rules:
        lines = " and ".join(f"`{name}-* = {' '.join(its)}`" for name, its in rules.items())
        return f"An admin can add {lines} to `[submit_rules]` in app.cfg."
    return f"An admin can add `{written}` to the node type `{build.target.node_type}` in app.cfg."


def _cores_option(job: Job) -> str:
    """The one option that sets the job's cores; none if several multiply."""
    names = ("cpus-per-task", "ntasks-per-node", "ntasks")
    given = [name for name in names if value_of(job.options, name) not in (None, "1")]
    return given[0] if len(given) == 1 else ""
