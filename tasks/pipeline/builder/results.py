"""What a graph learns from one of its parts: what is built, has failed, or is tried again."""

import contextlib
from dataclasses import replace

from tasks.bot import Bot
from tasks.pipeline.logs import as_allowed
from tasks.pipeline.next_step import STEPS_BY_KIND
from tools.builder import staging
from tools.comments.outcome import headline
from tools.common.text import clipped
from tools.easybuild.logs.causes import causes
from tools.easybuild.logs.locate import Places
from tools.model import Build, Cause, Failure, Installation, Kind, Plan, Report
from tools.slurm.ending import Ending
from tools.store.summary import amounts

_MAX_FAILURES = 12
_MAX_NOTES = 10


def follow(plan: Plan, part: Build) -> dict[str, staging.Outcome]:
    """Of a part that has started. A failure counts only once it is known how the job ended."""
    outcomes = {}
    for each in plan.installations:
        if each.part == part.id and (outcome := staging.read_outcome(each, part)):
            outcomes[each.easyconfig] = outcome
            each.job, each.start, each.end = part.job_name, outcome.start, outcome.end
            each.stage = "built" if outcome.state == "built" else "building"
            each.digest = outcome.digest
    return outcomes


def take_in(bot: Bot, plan: Plan, part: Build, *, was_withdrawn: bool) -> None:
    """Of a part that is over."""
    assert part.part
    report, outcomes = part.report or Report("FAILURE"), follow(plan, part) if part.job else {}
    if not (part.succeeded and part.record and part.record.state in (None, "COMPLETED")):
        plan.failed_parts.append(part.id)
    plan.open_parts.remove(part.id)
    _add_to_totals(plan, part, report)
    own = [each for each in plan.installations if each.part == part.id]
    stopped = {name for name in outcomes if outcomes[name].state == "building"}
    failed = {name for name in outcomes if outcomes[name].state == "failed"}
    if report.ending is Ending.OUT_OF_MEMORY and not stopped:
        # The kernel killed a compiler, and the job went on.
        stopped = failed
    if part.succeeded or not (outcomes or was_withdrawn):
        # Without any progress, another job would only do the same again.
        waiting = [
            each.easyconfig for each in own if each.is_open and each.easyconfig not in failed
        ]
        stopped = set(waiting[:1] if part.part.retry else waiting)
    for each in own:
        each.part = 0
        if each.easyconfig in outcomes:
            _measure(each, part, report, is_alone=len(own) == 1)
        if not each.is_open:
            continue
        if each.easyconfig in stopped and part.part.retry:
            each.stage, each.attempt = "waiting", part.part.retry
            _note(plan, f"{_name(each)}: {part.part.retry.reason}, and was submitted again.")
        elif each.easyconfig in stopped and was_withdrawn:
            each.stage = "waiting"
        elif each.easyconfig in stopped or each.easyconfig in outcomes:
            _fail(bot, plan, each, part, outcomes.get(each.easyconfig), each.easyconfig in stopped)
        elif report.ending is Ending.CANCELLED and not was_withdrawn:
            each.stage, each.problem = "failed", cause_of(part)
    for each in own:
        if each.easyconfig in outcomes and not each.is_staged:
            with contextlib.suppress(OSError):  # `clean` will try again
                staging.free(each)
    for line in report.regressions:
        _note(plan, line)
    if report.survived_kill and part.succeeded:
        _note(plan, f"In job `{part.job_name}` a process was killed for lack of memory.")


def cause_of(part: Build) -> str:
    """Plain text."""
    if part.progress and part.progress.hopeless and part.cancelled_by:
        return f"its job could never start: {part.progress.text}"
    if part.succeeded:
        return "its job ended well, but the bot's host can't see the files that it wrote"
    if part.refusal:
        return clipped(part.refusal, 400).rstrip(".")
    # The easyconfig is named before this.
    report = part.report and replace(part.report, stopped_at=None)
    text = str(headline(replace(part, report=report))).rstrip(".")
    return text[0].lower() + text[1:]


def failure_of(part: Build, easyconfig: str = "") -> Failure:
    """Of a job that was stopped, or that failed before EasyBuild began."""
    report = part.report or Report("FAILURE")
    next_step = report.next_step if report.ending or report.disk_was_full else ""
    plot = part.files.plot if report.charts else None
    failure = Failure(easyconfig, report.excerpts, next_step, report.charts, plot, part=part.id)
    return replace(
        failure, was_killed=bool(report.ending), line=report.cause.line if report.cause else ""
    )


def _fail(
    bot: Bot,
    plan: Plan,
    installation: Installation,
    part: Build,
    outcome: staging.Outcome | None,
    was_stopped: bool,
) -> None:
    name, failure = installation.easyconfig, failure_of(part, installation.easyconfig)
    installation.stage, installation.problem = "failed", cause_of(part)
    if outcome:
        log = staging.logs_of(part, name) / "output.txt"
        found = causes(log, Places(part.directory.resolve()), was_killed=was_stopped)
        cause = as_allowed(bot.config(), found[-1] if found else Cause(name, None, "", ()))
        if installation.group or outcome.kind == "REPLACED":
            cause = Cause(name, cause.kind, "", ())
        kind = Kind[outcome.kind] if outcome.kind else cause.kind
        failure = replace(failure, excerpts=cause.excerpts, line=cause.line, kind=kind)
    if outcome and not was_stopped:
        used = part.report.easyconfigs if part.report else ()
        step = next((each.last_step for each in used if each.easyconfig == name), "")
        how = failure.kind or (step and f"while {step}")
        installation.problem = clipped(outcome.problem, 400) or str(how)
        hint = STEPS_BY_KIND.get(failure.kind, ("",))[0]
        is_for_memory = failure.kind is Kind.MEMORY and part.report
        hint = part.report.next_step if part.report and is_for_memory else hint
        if installation.group and not outcome.problem:
            hint += f" Only the group `{installation.group}` may read its log, on the cluster."
        failure = replace(failure, next_step=hint, was_killed=False)
    if len(plan.failures) < _MAX_FAILURES:
        plan.failures.append(failure)


def _measure(installation: Installation, part: Build, report: Report, *, is_alone: bool) -> None:
    usage = report.usage
    if usage is None:
        return
    installation.end = installation.end or max(installation.start, usage.end or 0)
    installation.granted_cores, installation.granted_bytes = usage.cpus, usage.memory_bytes
    for each in report.easyconfigs:
        if each.easyconfig == installation.easyconfig:
            installation.cores, installation.peak_bytes = each.cores, each.peak_rss_bytes
    if is_alone and usage.cpu_used_s and usage.elapsed_s:
        installation.cores = usage.cpu_used_s / usage.elapsed_s
    if is_alone and not usage.memory_includes_cache:
        installation.peak_bytes = usage.peak_memory_bytes or installation.peak_bytes


def _add_to_totals(plan: Plan, part: Build, report: Report) -> None:
    if report.usage and report.usage.node_list:
        totals, used = plan.totals, amounts(part, report.usage)
        totals.jobs += 1
        totals.byte_s += (report.usage.memory_bytes or 0) * (report.usage.elapsed_s or 0)
        for name in vars(totals).keys() & vars(used).keys():
            setattr(totals, name, getattr(totals, name) + getattr(used, name))


def _note(plan: Plan, line: str) -> None:
    if len(plan.notes) < _MAX_NOTES:
        plan.notes.append(line)


def _name(installation: Installation) -> str:
    return f"`{installation.easyconfig.removesuffix('.eb')}`"
