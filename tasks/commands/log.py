"""`bot: log`."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

from tasks.bot import Bot
from tasks.builds.logs import logs_of, logs_of_installations, logs_of_tests
from tasks.commands.choosing import builds_with_jobs, named_easyconfig
from tasks.commands.request import NO_SUCH_BUILD, Request, command
from tasks.jobs.logs import output_of
from tools.comments.commands import Arguments
from tools.comments.markdown import code, folded, html, prose
from tools.common import units
from tools.common.errors import BotError
from tools.common.text import clipped
from tools.easybuild.logs import pages, reading
from tools.easybuild.logs.pages import Log
from tools.model import Build
from tools.store.inbox import Outcome

# For all logs together, as they are written into the comment.
_MAX_CHARACTERS = 56_000
_MAX_LOGS = 4
_MAX_SEARCHED_BYTES = 2 * reading.SEARCHED_BYTES


@command("log", example="bot: log [EASYCONFIG] [jobid:N] [find:TEXT] [page:N]")
def log(bot: Bot, request: Request) -> Outcome:
    """Post the end of the last failure's logs, a page of them, or the lines with a text."""
    arguments, builds = request.arguments, builds_with_jobs(bot, request)
    if not builds:
        nothing = Outcome("answered", "This pull request has no job yet.")
        return NO_SUCH_BUILD if arguments.has_filters else nothing
    if not bot.config().reports.log_excerpts:
        raise BotError("Logs stay private on this site.", "Ask an admin for what you need.")
    if arguments.find and arguments.page:
        raise BotError("`find:` and `page:` don't go together.", "Each match names its page.")
    build, easyconfig = (
        named_easyconfig(bot, request, builds) if arguments.plain_words else (builds[0], "")
    )
    first, logs = bot.store.jobs.first_of(build.id), _wanted_logs(bot, build, easyconfig, arguments)
    pieces, rest = _pieces(_opened(logs, build), arguments)
    lead = f"Job {code(first.name)} for {code(str(build.target))}"
    if not pieces:
        why = (
            "has no such log, or it was deleted"
            if first.times.starts or first.report
            else "has not started"
        )
        return Outcome("answered", f"{lead} {why}.")
    parts = []
    for title, what, text in pieces:
        heading = f"<b>{html(title)}</b>: {html(what)}"
        shown = f"<pre>{_fitted(text, _MAX_CHARACTERS // len(pieces))}</pre>"
        parts.append(folded(heading, shown, is_open=True) if text else heading)
    name = "an easyconfig's name, " if build.staging and not easyconfig else ""
    more = f"For more, add {name}`find:TEXT` or `page:N` to `bot: log jobid:{first.name}`."
    return Outcome("answered", "\n\n".join(filter(None, [f"{lead}. {prose(more)}", *parts, rest])))


def _wanted_logs(bot: Bot, build: Build, easyconfig: str, arguments: Arguments) -> Iterator[Log]:
    """The id of a build's first job means the whole build, and any other only that job."""
    config, store = bot.config(), bot.store
    named = [job for name in arguments.jobid for job in store.jobs.named(name)]
    later = [job for job in named if job.build_id == build.id and job.directory != build.directory]
    if installations := store.installations.named(build.id, [easyconfig]):
        if installations[0].group:
            raise BotError(
                f"Only the group `{installations[0].group}` may read that log, on the cluster."
            )
        yield from logs_of_installations(config, store, installations)
    elif later and later[0].work.tests:
        yield from logs_of_tests(later[0])
    elif later:
        own = store.installations.of_job(later[0].id)
        own.sort(key=lambda each: (each.stage != "failed", each.stage != "building", -each.id))
        yield from dict.fromkeys([*logs_of_installations(config, store, own), output_of(later[0])])
    else:
        logs = logs_of(config, store, build)
        # A scripted job has one output for all its easyconfigs, and a log for each that failed.
        yield from (
            sorted(logs, key=lambda each: each.easyconfig != easyconfig) if easyconfig else logs
        )


def _opened(logs: Iterable[Log], build: Build) -> Iterator[tuple[str, BinaryIO]]:
    for each in logs:
        if file := reading.open_log(each.path, build.directory):
            with file:
                yield each.title, file


def _pieces(
    files: Iterator[tuple[str, BinaryIO]], arguments: Arguments
) -> tuple[list[tuple[str, str, str]], str]:
    """For each log: its title, which part is shown, and the text. And a word on the rest."""
    if not arguments.find:
        pieces = [(title, *_piece(file, arguments)) for title, file in islice(files, _MAX_LOGS)]
        return pieces, "It has more logs. Name an easyconfig to see its own." if next(
            files, None
        ) else ""
    with_text, without = list[tuple[str, str, str]](), list[tuple[str, str, str]]()
    read_bytes, rest = 0, ""
    for title, file in files:
        if len(with_text) == _MAX_LOGS or read_bytes >= _MAX_SEARCHED_BYTES:
            rest = "The search stopped here. Name an easyconfig to search its own logs."
            break
        piece = title, *_piece(file, arguments)
        (with_text if piece[2] else without).append(piece)
        read_bytes += min(reading.size_of(file), reading.SEARCHED_BYTES)
    if len(with_text) + len(without) > _MAX_LOGS:
        without = [
            (units.count(len(without), "other log" if with_text else "log"), "no matches", "")
        ] * bool(without)
    return [*with_text, *without], rest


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
