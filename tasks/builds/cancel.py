"""Cancel builds, for a command, a push or a close."""

import logging
from collections.abc import Iterable

from tasks.bot import Bot
from tasks.jobs.cancel import cancel_jobs
from tools.forge.events import HeadArrived
from tools.model import Build, Cancel

log = logging.getLogger(__name__)


def can_be_cancelled(build: Build) -> bool:
    """Also one whose job is over but not reported, since a retry may yet come of it."""
    return build.is_open and not build.cancel


def cancel_builds(bot: Bot, builds: Iterable[Build], cancel: Cancel) -> None:
    for stale in builds:
        with bot.store.builds.edit(stale.id) as build:
            if can_be_cancelled(build):
                build.cancel = cancel
                cancel_jobs(bot, bot.store.jobs.open_of(build.id), cancel)
                bot.store.builds.wake(build.id)
                log.info("%s: to be cancelled for %s", build, cancel.by)


def cancel_outdated(bot: Bot, push: HeadArrived) -> None:
    unfinished = [b for b in bot.store.builds.of(push.pr) if can_be_cancelled(b)]
    if bot.config().buildenv.cancel_on_push and unfinished:
        # Events may come late, so only the forge knows which commit is the newest.
        pull = bot.forge.pull_request(push.pr)
        pushed_over = [b for b in unfinished if not b.source or b.source.head_sha != pull.head_sha]
        cancel_builds(bot, pushed_over, Cancel(push.sender, "push"))
        retargeted = [b for b in unfinished if b.source and not b.source.is_of(pull)]
        cancel_builds(bot, retargeted, Cancel(push.sender, "new_base"))
