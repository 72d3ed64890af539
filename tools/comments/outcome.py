"""How a build stands or ended, as plain text in which backticks mark code."""

import time
from dataclasses import dataclass

from tools.comments.plan import counts, names
from tools.common import units
from tools.model import INSTALLED, Build, Plan, Report, State
from tools.profile.phases import STARTING
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord


@dataclass(frozen=True)
class Headline:
    symbol: str
    title: str
    # Continues the title's sentence, so it starts with a space or a comma.
    rest: str = ""

    def __str__(self) -> str:
        return f"{self.title}{self.rest}."


def headline(build: Build, require_tests: bool = True) -> Headline:
    if build.report and build.succeeded and build.have_tests_failed and require_tests:
        return _tests_failed(build.report)
    if build.report and build.plan and not build.report.ending:
        return _graph_ended(build, build.plan, build.report)
    if build.report:
        return _ended(build, build.report)
    if build.state is State.NOT_SUBMITTED:
        return Headline("❌", "Not submitted")
    if build.cancelled_because:
        return Headline("🚫", "Being cancelled", f", since {build.cancelled_because}")
    if build.cancelled_by:
        return Headline("🚫", "Being cancelled", f" at the request of `{build.cancelled_by}`")
    progress = build.progress.text if build.progress else ""
    if build.progress and build.progress.is_stalled:
        return Headline("⚠️", "It seems to hang", f": {progress}")
    is_stuck = build.progress and build.progress.hopeless
    if build.plan and build.has_begun_in_parts and not is_stuck:
        return Headline("🔨", "Running", f": {counts(build.plan) or 'looking for what is missing'}")
    if build.state in (State.RUNNING, State.ENDED):
        nodes = build.record.node_list if build.record else None
        rest = f" on `{nodes}`" if nodes else ""
        if build.progress and progress:
            rest += f"; at {time.strftime('%H:%M UTC', time.gmtime(build.progress.at))} {progress}"
        return Headline("🔨", "Running", rest)
    if build.progress and build.progress.hopeless:
        return stuck(progress, build.progress.needs_admin)
    return Headline("⏳", "Waiting for a node", progress and f": {progress}")


def stuck(why: str, needs_admin: bool) -> Headline:
    title = "This job needs an admin" if needs_admin else "This job can never start"
    return Headline("⚠️", title, f": {why}")


def next_step(build: Build) -> str:
    if build.report:
        is_done = any(row.status == INSTALLED for row in build.rows)
        return "" if is_done else build.report.next_step
    if build.progress and build.progress.is_stalled and not build.cancelled_by:
        job = f"jobid:{build.job_name}"
        return f"`bot: log {job}` shows the end of its log, and `bot: cancel {job}` stops it."
    if build.progress and build.progress.hopeless and not build.cancelled_by:
        cancel = f"bot: cancel jobid:{build.job_name}"
        if build.progress.needs_admin:
            return f"Ask an admin to release it, or stop it with `{cancel}` and send `bot: retry`."
        return f"Stop it with `{cancel}`, and ask for less or ask an admin."
    return ""


def doing(easyconfig: str, step: str) -> str:
    detail = f" ({step})" if step not in (STARTING, "building") else ""
    return f"building `{easyconfig.removesuffix('.eb')}`{detail}"


def usage_rows(usage: JobRecord) -> list[list[str]]:
    """Resource, used, granted and efficiency, for what was measured."""
    rows = []

    def add(name: str, used: str, granted: str, efficiency: float | None) -> None:
        share = "" if efficiency is None else units.percent(efficiency)
        rows.append([name, used, granted or "no limit known", share])

    if usage.cpu_used_s and usage.elapsed_s:
        used = units.cores(usage.cpu_used_s / usage.elapsed_s)
        granted = units.count(usage.cpus, "core") if usage.cpus else ""
        add("CPU", f"{used} on average", granted, usage.cpu_efficiency)
    if usage.peak_memory_bytes:
        cache = ", includes page cache" if usage.memory_includes_cache else ""
        granted = units.size(usage.memory_bytes) if usage.memory_bytes else ""
        add(
            "Memory",
            f"{units.size(usage.peak_memory_bytes)} at peak{cache}",
            granted,
            usage.mem_efficiency,
        )
    if usage.gpu_used_s is not None and usage.gpus and usage.elapsed_s:
        used = f"{units.count(usage.gpu_used_s / usage.elapsed_s, 'GPU')} on average"
        if usage.gpu_memory_bytes:
            used += f", {units.size(usage.gpu_memory_bytes)} at peak"
        add("GPU", used, units.count(usage.gpus, "GPU"), usage.gpu_efficiency)
    if usage.elapsed_s:
        granted = units.duration(usage.time_limit_s) if usage.time_limit_s else ""
        add("Time", units.duration(usage.elapsed_s), granted, usage.time_efficiency)
    return rows


def stopped(ending: Ending, usage: JobRecord, during: str = "") -> Headline:
    after = ran_for(usage)
    match ending:
        case Ending.OUT_OF_MEMORY:
            return Headline("❌", "Out of memory", (during or after) + _memory_reached(usage))
        case Ending.TIME_LIMIT:
            limit = f" of {units.duration(usage.time_limit_s)}" if usage.time_limit_s else ""
            return Headline("❌", "Stopped at the time limit", limit + during)
        case Ending.NODE_FAILURE:
            where = f" on `{usage.node_list}`" if usage.node_list else ""
            return Headline("❌", "Node failure", where + after + during)
        case Ending.CANCELLED:
            return Headline("🚫", "Cancelled", after + during)
        case Ending.PREEMPTED:
            return Headline("❌", "Preempted", f" by another job{after}")
        case Ending.ALLOCATION_ENDED:
            when = f"{after}{during}," if usage.node_list else " before its turn,"
            return Headline("❌", "Stopped", f"{when} since the allocation that it shared ended")
        case Ending.DEADLINE:
            return Headline("❌", "Stopped at its deadline", after)


def ran_for(usage: JobRecord) -> str:
    return f" after {units.duration(usage.elapsed_s)}" if usage.elapsed_s else ""


def exit_note(usage: JobRecord) -> str:
    if usage.exit_signal:
        return f" (killed by signal {usage.exit_signal})"
    return f" (exit status {usage.exit_status})" if usage.exit_status else ""


def _tests_failed(report: Report) -> Headline:
    if report.ending:
        return Headline("❌", "Built, but the tests did not pass", f": {report.ending}")
    return Headline("❌", "Built, but the tests failed", ran_for(report.usage or JobRecord("")))


def _ended(build: Build, report: Report) -> Headline:
    usage = report.usage or JobRecord("")
    took = units.duration(usage.elapsed_s) if usage.elapsed_s else ""
    after = ran_for(usage)
    if report.verdict == "SUCCESS":
        if report.ending:
            return Headline("⚠️", "Built", f", but then the job was stopped: {report.ending}")
        flaws = ["the tests failed"] if build.have_tests_failed else []
        flaws += ["a process was killed for lack of memory"] if report.survived_kill else []
        if flaws:
            return Headline("⚠️", "Built", f"{took and f' in {took}'}, but {' and '.join(flaws)}")
        return Headline("✅", "Built", took and f" in {took}")
    at = report.stopped_at
    during = f" while {doing(at.easyconfig, at.step)}" if at else ""
    if report.ending is Ending.CANCELLED:
        who = f" by `{build.cancelled_by}`" if build.cancelled_by else " on the cluster"
        if build.cancelled_because:
            return Headline("🚫", "Cancelled", f"{after}, since {build.cancelled_because}")
        return Headline("🚫", "Cancelled", who + after + during)
    if report.ending:
        return stopped(report.ending, usage, during)
    if report.disk_was_full:
        return Headline("❌", "The disk was full", f": the job ended{after} and left no result")
    cause = report.cause
    kind = f": {cause.kind}" if cause and cause.kind else ""
    if cause and cause.easyconfig and (kind or not at):
        during = f" while {doing(cause.easyconfig, STARTING)}"
    if report.verdict == "FAILURE" and during:
        return Headline("❌", "Failed", f"{during}{kind}{after and f',{after}'}")
    if report.verdict == "FAILURE":
        return Headline("❌", "The build failed", f"{after}{kind or exit_note(usage)}")
    return Headline("❔", "Result unknown", f": the job ended{after} and left no verdict")


def _graph_ended(build: Build, plan: Plan, report: Report) -> Headline:
    if plan.problem:
        return Headline("❌", "The build failed", f": {plan.problem}")
    if report.verdict == "UNKNOWN":
        return Headline("⚪", "Nothing to build", f", since the stack has {names(plan.installed)}")
    if report.verdict == "FAILURE":
        failed = names([each.easyconfig for each in plan.in_stage("failed")])
        why = ", ".join(dict.fromkeys(str(each.kind) for each in plan.failures if each.kind))
        return Headline("❌", "Failed", f": {failed} ({why and f'{why}; '}{counts(plan)})")
    took = units.duration(max(1, (build.over_since or 0) - build.submitted_at))
    title = "Built as a test" if plan.test_only else "Built"
    return Headline("⚠️" if plan.test_only else "✅", title, f" in {took}: {counts(plan)}")


def _memory_reached(usage: JobRecord) -> str:
    if not usage.memory_bytes:
        return ""
    # A sudden rise falls between two samples, and a peak far below the limit would only puzzle.
    if (usage.peak_memory_bytes or 0) < 0.9 * usage.memory_bytes:
        return f"; the limit was {units.size(usage.memory_bytes)}"
    peak = (usage.peak_memory_bytes or 0) / units.size_unit(usage.memory_bytes)[1]
    return f", at {units.number(peak)} of {units.size(usage.memory_bytes)}"
