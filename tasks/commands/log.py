"""`bot: log`."""

from typing import BinaryIO

from tasks.bot import Bot
from tasks.commands.request import NO_SUCH_BUILD, Request, command
from tasks.pipeline.logs import logs_of
from tasks.pipeline.targets import chosen_builds
from tools.comments.commands import Arguments
from tools.comments.markdown import code, folded, html, prose
from tools.common.errors import BotError
from tools.common.text import clipped
from tools.easybuild.logs import pages, reading
from tools.model import Build, State
from tools.store.inbox import Outcome

# For all logs together, as they are written into the comment.
_MAX_CHARACTERS = 56_000
_MAX_LOGS = 3


@command("log", example="bot: log [jobid:N] [find:TEXT] [page:N]")
def log(bot: Bot, request: Request) -> Outcome:
    """Post the end of the last failure's logs, a page of them, or the lines with a text."""
    arguments = request.arguments
    builds = [
        each for each in chosen_builds(bot.store.builds.of(request.pr), arguments) if each.job
    ]
    if not builds:
        nothing = Outcome("answered", "This pull request has no job yet.")
        return NO_SUCH_BUILD if arguments.has_filters else nothing
    if not bot.config().reports.log_excerpts:
        raise BotError("Logs stay private on this site.", "Ask an admin for what you need.")
    if arguments.find and arguments.page:
        raise BotError("`find:` and `page:` don't go together.", "Each match names its page.")
    job = _job(bot, max(builds, key=_interest), arguments)
    logs, parts = logs_of(bot.config(), job)[:_MAX_LOGS], []
    for title, path in logs:
        if file := reading.open_log(path, job.directory):
            with file:
                what, text = _piece(file, arguments)
            heading = f"<b>{html(title)}</b>: {html(what)}"
            shown = f"<pre>{_fitted(text, _MAX_CHARACTERS // len(logs))}</pre>"
            parts.append(folded(heading, shown, is_open=True) if text else heading)
    lead = f"Job {code(job.job_name)} for {code(str(job.target))}"
    if not parts:
        why = "has not started" if job.state is State.QUEUED else "has no log, or it was deleted"
        return Outcome("answered", f"{lead} {why}.")
    more = f"For more, add `find:TEXT` or `page:N` to `bot: log jobid:{job.job_name}`."
    return Outcome("answered", "\n\n".join([f"{lead}. {prose(more)}", *parts]))


def _interest(build: Build) -> tuple[bool, bool, bool, int]:
    has_passed = build.succeeded and not build.have_tests_failed
    has_failed = build.report is not None and not has_passed and not build.cancelled_by
    return not build.is_outdated, has_failed, build.report is None, build.id


def _job(bot: Bot, build: Build, arguments: Arguments) -> Build:
    """A build's own id means its most interesting job, like no id at all."""
    if build.plan is None:
        return build
    named = [
        build.plan.jobs[n] for n in arguments.jobid if n in build.plan.jobs and n != build.job_name
    ]
    failed = [each.part for each in build.plan.failures]
    parts = map(bot.store.builds.get, build.plan.open_parts)
    running = [each.id for each in parts if each.state is State.RUNNING]
    found = map(
        bot.store.builds.get, [*named, *failed, *running, *reversed(build.plan.jobs.values())]
    )
    return next((each for each in found if each.job), build)


def _piece(file: BinaryIO, arguments: Arguments) -> tuple[str, str]:
    """What it is, and its text."""
    count = pages.page_count(file)
    if arguments.find:
        found, has_more = pages.matches(file, arguments.find)
        what = (
            f"the last {len(found)} matches"
            if has_more
            else f"{len(found) or 'no'} match{'es' * (len(found) != 1)}"
        )
        return what, "\n\n".join(f"--- page {page} ---\n{text}" for page, text in found)
    if arguments.page is None:
        return f"the end, of {count} page{'s' * (count > 1)}", pages.end(file)
    if arguments.page > count:
        return f"its last page is {count}", ""
    return f"page {arguments.page} of {count}", pages.page(file, arguments.page)


def _fitted(text: str, most: int) -> str:
    while len(escaped := html(text)) > most:
        text = clipped(text, len(text) * 9 // 10)
    return escaped
