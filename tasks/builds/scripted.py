"""The end of a build whose one job has run the repository's scripts."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot
from tasks.jobs.ending import has_run, why_refused
from tasks.jobs.measure import profile_files
from tasks.jobs.next_step import causes_of_advice, how_to_ask, how_to_reproduce
from tools.comments.commands import command_for
from tools.common.errors import BotError
from tools.common.isolated import call_in_child
from tools.jobdir.job_links import event_directory
from tools.model import Build, Job, Report, Result
from tools.profile.drawing import draw

log = logging.getLogger(__name__)


def report_of(bot: Bot, build: Build, job: Job) -> Report:
    assert job.report
    report, advice = Report.of_job(job, build.overrides.skips_tests), job.report.advice
    lines = [each.text for each in advice]
    if causes := causes_of_advice(job, advice):
        lines.append(how_to_ask(bot.config(), build, job, causes, command_for(build.target)))
    is_own_fault = report.ended_as is Result.FAILED and not (job.report.ending or why_refused(job))
    if is_own_fault and build.source and has_run(job):
        names = [each.easyconfig for each in job.report.causes if each.easyconfig]
        report = replace(report, reproduce=how_to_reproduce(build, job, names or job.work.named))
    return replace(report, advice=tuple(lines), charts=_draw(bot, build, job))


def with_retry(bot: Bot, build: Build, job: Job, report: Report) -> Report:
    """Call it inside a transaction. The next attempt is a build too, with a comment of its own."""
    attempt, build = job.report and job.report.retry, bot.store.builds.get(build.id)
    # A cancel may have come while the report was being made.
    if not attempt or build.cancel or not (build.source and build.is_open):
        return report
    directory = _directory_of_attempt(build, attempt.number)
    again = Build(
        *(build.origin, build.owner, build.target, directory, build.source),
        *(build.overrides, build.change),
        asked_at=build.asked_at,
        is_outdated=build.is_outdated,
        new_base=build.new_base,
    )
    bot.store.builds.add(again, Job(directory, job.work, attempt))
    how = f"with `{attempt.increase}`" if attempt.increase else "as it was"
    told = f"It is submitted again {how}, as attempt {attempt.number} of {attempt.of}."
    return replace(report, next_step=told)


def _directory_of_attempt(build: Build, number: int) -> Path:
    """A fresh one, since the first attempt's code has run in its own."""
    event = event_directory(build)
    run, *rest = build.directory.relative_to(event).parts
    return event.joinpath(f"{re.sub(r'_try[0-9]+$', '', run)}_try{number}", *rest)


def _draw(bot: Bot, build: Build, job: Job) -> str:
    """Leaves the picture in the job's directory, and returns the charts."""
    files = profile_files(bot.config(), job)
    if job.setup.profiler == "off" or not has_run(job):
        return ""
    if (
        files.is_brief
        and not files.slurm_first
        and ((found := files.read()) is None or found.too_short)
    ):
        return ""
    title, ending = f"Job {job.name}: {build.target}", job.report.ending if job.report else None
    try:
        return call_in_child(draw, files, title, ending, job.files.plot)
    except BotError as error:
        log.warning("its plots could not be drawn: %s", error)
        return ""
