"""Bring a build's comment up to date, with its picture and its log."""

import contextlib
import logging
import time
from dataclasses import replace

from tasks import failures
from tasks.bot import Bot
from tasks.builds.standing import is_newest
from tasks.posts.summary import has_summary
from tasks.posts.writer import Writer
from tools.comments.job_comment import announcing, job_comment
from tools.comments.view import MAX_ROWS
from tools.common import meters, safe_files
from tools.common.errors import BotError, TemporaryError
from tools.common.units import MIB
from tools.forge.base import LOG, PLOT, FinalRefusalError, NotFoundError
from tools.forge.connect import platform_of
from tools.jobdir import job_links
from tools.model import Build, Job, Posted
from tools.store.outbox import Urgency

log = logging.getLogger(__name__)

_MAX_LOG_BYTES = 10 * MIB


def update_comment(writer: Writer, build: Build) -> None:
    bot, config, urgency = writer.bot, writer.bot.config(), writer.waiting.urgency
    builds = bot.store.builds.of(build.pr)
    # Then a summary tells the story, and this comment can say less.
    is_one_of_many = has_summary(config, builds) and any(e.target != build.target for e in builds)
    if (
        urgency is Urgency.PROGRESS
        and build.is_open
        and is_one_of_many
        and not writer.budget.is_relaxed
    ):
        return
    build = with_checked_comment(bot, build)
    records = bot.store.records(build, MAX_ROWS)

    def rendered(present: str = "") -> str:
        return job_comment(
            *(config, replace(records, build=build), present),
            is_one_of_many=is_one_of_many,
            is_newest=is_newest(build, builds),
        )

    comment, known = None, build.comment
    if known.id:
        # Someone may have deleted it.
        with contextlib.suppress(NotFoundError):
            comment = bot.forge.comment(build.pr, known.id)
    comment = comment or writer.created_earlier(build.pr, build.token)
    comment = comment or writer.create(build.pr, rendered())
    # An attached picture goes with its comment when that is deleted.
    is_anew = known.id not in (None, comment.id)
    wants_plot = known.wants_plot or (is_anew and bool(known.plot_url))
    wants_log = known.wants_log or (is_anew and bool(known.log_url))
    if wants_plot or wants_log:
        build = _attach(writer, build, records.job, comment.id, wants_plot, wants_log)
    if (body := rendered(comment.body)) != comment.body:
        writer.edit(build.pr, comment.id, body)
    if urgency is Urgency.RESULT and build.report and not build.deploys:
        meters.latency("job_end_to_result_seconds", time.time() - build.report.ended_at)
    if (comment.id, comment.url) != (known.id, known.url):
        build.comment.id = comment.id
        with contextlib.suppress(OSError):  # the directory may be gone
            job_links.write_metadata(build, records.job, config.git.hosting_platform)
        with bot.store.builds.edit(build.id) as build:
            build.comment.id, build.comment.url = comment.id, comment.url
            bot.show_summary(build.pr)


def with_checked_comment(bot: Bot, build: Build) -> Build:
    """The pull request's code could have written any comment id into an old job's metadata file."""
    job = bot.store.jobs.first_of(build.id) if not (build.source or build.comment.url) else None
    if job is None or job.times.queued:
        return build
    found = announcing(
        bot.own_comments(build.pr), build.pr.number, job.files.job_id, build.comment.id
    )
    with bot.store.builds.edit(build.id) as build, bot.store.jobs.edit(job.id) as job:
        build.comment = Posted(found.id, found.url) if found else Posted()
        # A comment of our own begins with the row `submitted`.
        job.times.queued = 0 if found else build.created_at
    return build


def _attach(
    writer: Writer, build: Build, job: Job, comment_id: int, wants_plot: bool, wants_log: bool
) -> Build:
    """If the picture can't be published, the charts stand in for it."""
    bot, config = writer.bot, writer.bot.config()
    contents = {
        PLOT: job.files.read_plot() if wants_plot else None,
        LOG: safe_files.read_whole(job.files.packed_logs, _MAX_LOG_BYTES) if wants_log else None,
    }
    files = {suffix: content for suffix, content in contents.items() if content}
    repo, urls, note = config.profiling.plots_repository or build.pr.repo, {}, ""
    try:
        # They cost several writes, which other jobs' results may need.
        if files and writer.budget.has_room(Urgency.PROGRESS):
            writer.budget.count(writes=3 + len(files))
            urls = bot.forge.publish_files(build.pr, comment_id, job.name, files, repo)
    except BotError as error:
        may_pass = isinstance(error, TemporaryError)
        if may_pass and not failures.BRIEFLY.gives_up(writer.waiting.failed_tries):
            raise
        log.warning("%s: its plot could not be published: %s", build, error)
        cause = "." if may_pass else "; the App needs write access there."
        if isinstance(error, FinalRefusalError):
            cause = f". {error.message} {error.hint}".rstrip()
        what = "The picture" if PLOT in files else "The log"
        note = f"{what} could not be stored in `{repo}`{cause}"
        if platform_of(config).attaches_files:
            note = f"{what} could not be attached."
    with bot.store.builds.edit(build.id) as build:
        plot_url, log_url = urls.get(PLOT, ""), urls.get(LOG, "")
        build.comment = Posted(
            build.comment.id, build.comment.url, False, False, plot_url, log_url, note
        )
    return build
