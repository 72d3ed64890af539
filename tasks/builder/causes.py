"""Why one easyconfig of a graph has failed."""

from dataclasses import replace

from tasks.bot import Bot
from tasks.jobs.ending import why_refused
from tasks.jobs.logs import as_allowed
from tasks.jobs.remedies import remedy_for
from tools.builder import staging
from tools.comments.outcome import job_headline
from tools.common.text import clipped
from tools.easybuild.logs.causes import causes
from tools.easybuild.logs.locate import Places
from tools.model import Cause, FinalReport, Installation, Job, Kind


def cause_of_job(job: Job, easyconfig: str = "") -> Cause:
    """For a job that was stopped, or that failed before EasyBuild began."""
    if job.progress and job.progress.hopeless and job.cancel:
        story = f"its job could never start: {job.progress.text}"
        return Cause(easyconfig, Kind.NO_JOB, story=story, next_step=job.progress.request)
    if job.problem:
        return Cause(easyconfig, Kind.NO_JOB, story=clipped(job.problem.text, 400).rstrip("."))
    if job.succeeded:
        story = "its job succeeded, but the bot's host can't see the files that it wrote"
        return Cause(easyconfig, None, story=story)
    report = job.report or FinalReport("FAILURE")
    # The easyconfig is named before this.
    told = job_headline(replace(job, report=replace(report, stopped_at=None, causes=())))
    cause = report.cause or Cause("", Kind.DISK if report.disk_was_full else None)
    has_own_advice = report.ending or report.disk_was_full or why_refused(job)
    return replace(
        cause,
        easyconfig=easyconfig,
        ending=report.ending,
        story=told.title[0].lower() + told.title[1:] + told.rest,
        next_step=report.next_step
        if has_own_advice
        else remedy_for(cause.kind).text * bool(cause.kind),
    )


def cause_in_log(
    bot: Bot, job: Job, installation: Installation, outcome: staging.Outcome, *, was_stopped: bool
) -> Cause:
    """For one that the job had begun. The job may still be running, unless it `was_stopped`."""
    name = installation.easyconfig
    log = staging.logs_of(job, name) / "output.txt"
    found = causes(log, Places(job.directory.resolve()), was_killed=was_stopped)
    cause = as_allowed(bot.config(), found[-1] if found else Cause(name, None))
    if installation.group or outcome.kind == "REPLACED":
        cause = Cause(name, cause.kind)
    kind = Kind[outcome.kind] if outcome.kind else cause.kind
    if was_stopped:
        return replace(cause_of_job(job, name), kind=kind, line=cause.line, excerpts=cause.excerpts)
    used = job.report.easyconfigs if job.report else ()
    hint = "" if outcome.problem and not kind else remedy_for(kind).text
    if kind is Kind.MEMORY and job.report and not job.report.ending:
        hint = job.report.next_step
    if installation.group and not outcome.problem:
        hint += f" Only the group `{installation.group}` may read its log, on the cluster."
    return replace(
        cause,
        easyconfig=name,
        kind=kind,
        step=next((each.last_step for each in used if each.easyconfig == name), ""),
        story=clipped(outcome.problem, 400),
        next_step=hint.strip(),
    )
