"""Store a build's report, and have people told."""

import logging

from tasks.bot import Bot
from tasks.builds.news import tell_of_end
from tools.model import Build, Report

log = logging.getLogger(__name__)


def conclude(bot: Bot, build: Build, report: Report, *, has_packed_logs: bool = False) -> None:
    with bot.store.transaction():
        job = bot.store.jobs.first_of(build.id)
        with bot.store.builds.edit(build.id) as build:
            if not build.is_open:
                return
            build.report, build.is_running = report, False
            build.comment.wants_plot = (
                bool(report.charts) and bot.config().profiling.plots == "image"
            )
            build.comment.wants_log = has_packed_logs
        bot.store.jobs.close(job)
        tell_of_end(bot, build, job)
    log.info("%s: %s", build, report.ended_as)
