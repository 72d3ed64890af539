"""How a job stands or ended, as plain text in which backticks mark code."""

import time
from dataclasses import dataclass

from tools.common import units
from tools.common.text import first_of
from tools.model import BEFORE_QUEUE, Cancel, CancelReason, Cause, FinalReport, Job, JobState
from tools.profile.phases import STARTING
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord

_MAX_EXTENSIONS = 5
_REASONS: dict[CancelReason, str] = {
    "push": "a new commit was pushed",
    "new_base": "the base branch was changed",
    "closed": "the pull request was closed",
    "held": "it could not be released",
    "never_starts": "it could never start",
    "not_needed": "a job that it needs did not succeed",
    "bot_failed": "the bot failed",
}


@dataclass(frozen=True)
class Headline:
    symbol: str
    title: str
    # Continues the title's sentence, so it starts with a space, a comma or a colon.
    rest: str = ""

    def __str__(self) -> str:
        return f"{self.title}{self.rest}."


def job_headline(job: Job, have_tests_failed: bool = False) -> Headline:
    if job.cancel and (job.state is JobState.NOT_SUBMITTED or job.cancel.because == "not_needed"):
        title = "Not needed" if job.cancel.because == "not_needed" else "Cancelled"
        return Headline("🚫", title, why_cancelled(job.cancel))
    if job.report:
        return _ended(job, job.report, have_tests_failed)
    if job.state is JobState.NOT_SUBMITTED:
        return Headline("❌", "Not submitted")
    if job.cancel:
        return being_cancelled(job.cancel)
    progress = job.progress.text if job.progress else ""
    if job.progress and job.progress.is_stalled:
        return Headline("⚠️", "It seems to hang", f": {progress}")
    if job.state in (JobState.RUNNING, JobState.ENDED):
        nodes = job.record.node_list if job.record else None
        rest = f" on `{nodes}`" if nodes else ""
        if job.progress and progress:
            rest += f"; at {time.strftime('%H:%M UTC', time.gmtime(job.progress.at))} {progress}"
        return Headline("🔨", "Running", rest)
    if job.progress and job.progress.hopeless:
        return stuck(progress, job.progress.needs_admin)
    if job.state in BEFORE_QUEUE:
        return Headline("⏳", "Waiting to be submitted")
    return Headline("⏳", "Waiting for a node", progress and f": {progress}")


def being_cancelled(cancel: Cancel) -> Headline:
    by_command = f" at the request of `{cancel.by}`"
    rest = by_command if cancel.because == "command" else why_cancelled(cancel)
    return Headline("🚫", "Being cancelled", rest)


def why_cancelled(cancel: Cancel) -> str:
    if cancel.because == "command":
        return f" by `{cancel.by}`"
    return f", since {_REASONS[cancel.because]}"


def stuck(why: str, needs_admin: bool) -> Headline:
    title = "This job needs an admin" if needs_admin else "This job can never start"
    return Headline("⚠️", title, f": {why}")


def doing(easyconfig: str, step: str) -> str:
    detail = f" ({step})" if step not in (STARTING, "building") else ""
    return f"building `{easyconfig.removesuffix('.eb')}`{detail}"


def in_extensions(cause: Cause) -> str:
    """It continues a sentence."""
    named = first_of([f"`{each}`" for each in cause.extensions], _MAX_EXTENSIONS)
    return named and f" in the extension{'s' * bool(cause.extensions[1:])} {named}"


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


def tests_failed(report: FinalReport) -> Headline:
    if report.ending:
        return Headline("❌", "Built, but the tests did not pass", f": {report.ending}")
    return Headline("❌", "Built, but the tests failed", ran_for(report.usage or JobRecord("")))


def _ended(job: Job, report: FinalReport, have_tests_failed: bool) -> Headline:
    usage = report.usage or JobRecord("")
    took = units.duration(usage.elapsed_s) if usage.elapsed_s else ""
    after = ran_for(usage)
    if job.work.tests and not report.ending:
        symbol, word = ("✅", "passed") if job.succeeded else ("❌", "failed")
        return Headline(symbol, f"The tests {word}", after)
    if report.verdict == "SUCCESS" and job.work.only_surveys:
        return Headline("✅", "Done", took and f" in {took}")
    if report.verdict == "SUCCESS":
        if report.ending:
            return Headline("⚠️", "Built", f", but then the job was stopped: {report.ending}")
        flaws = ["the tests failed"] if have_tests_failed else []
        flaws += ["a process was killed for lack of memory"] if report.survived_kill else []
        if flaws:
            return Headline("⚠️", "Built", f"{took and f' in {took}'}, but {' and '.join(flaws)}")
        return Headline("✅", "Built", took and f" in {took}")
    at = report.stopped_at
    during = f" while {doing(at.easyconfig, at.step)}" if at else ""
    if report.ending is Ending.CANCELLED:
        if job.cancel and job.cancel.because != "command":
            return Headline("🚫", "Cancelled", after + why_cancelled(job.cancel))
        who = why_cancelled(job.cancel) if job.cancel else " on the cluster"
        return Headline("🚫", "Cancelled", who + after + during)
    if report.ending:
        return stopped(report.ending, usage, during)
    if report.disk_was_full:
        return Headline("❌", "The disk was full", f": the job ended{after} and left no result")
    cause = report.cause
    kind = f": {cause.kind}" if cause and cause.kind else ""
    if cause and cause.easyconfig and (kind or not at):
        during = f" while {doing(cause.easyconfig, STARTING)}"
    kind += in_extensions(cause) if cause else ""
    if report.verdict == "FAILURE" and during:
        return Headline("❌", "Failed", f"{during}{kind}{after and f',{after}'}")
    if report.verdict == "FAILURE":
        return Headline("❌", "The build failed", f"{after}{kind or exit_note(usage)}")
    return Headline(
        "❔", "Result unknown", f": the job ended{after} and reported neither success nor failure"
    )


def _memory_reached(usage: JobRecord) -> str:
    if not usage.memory_bytes:
        return ""
    # A sudden rise falls between two samples, and a peak far below the limit would only puzzle.
    if not usage.is_near_memory_limit:
        return f"; the limit was {units.size(usage.memory_bytes)}"
    peak = (usage.peak_memory_bytes or 0) / units.size_unit(usage.memory_bytes)[1]
    return f", at {units.number(peak)} of {units.size(usage.memory_bytes)}"
