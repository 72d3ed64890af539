"""Store a build's report, and have people told."""

import logging

from tasks.bot import Bot
from tasks.builds.news import tell_of_end
from tools.forge.events import DEPLOY_LABEL, Labeled
from tools.model import Build, Report, Result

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
        if build.rebuild and build.source and report.ended_as is Result.BUILT:
            by, head, base = (
                build.rebuild.approved_by,
                build.source.head_sha,
                build.source.base_branch,
            )
            label = Labeled(build.pr, by, DEPLOY_LABEL, head, base_branch=base, build_id=build.id)
            bot.store.inbox.add(f"rebuild-{build.token}", label)
    log.info("%s: %s", build, report.ended_as)
