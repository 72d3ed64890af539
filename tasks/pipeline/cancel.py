"""Cancel builds, for a command, a push or a close."""

import logging
from collections.abc import Iterable

from tasks.bot import Bot
from tools.forge.events import HeadArrived
from tools.model import BEFORE_SBATCH, UNFINISHED, Build, State

log = logging.getLogger(__name__)


def can_be_cancelled(build: Build) -> bool:
    """Also a job that is over but not reported, since a retry may yet come of it."""
    return build.state in UNFINISHED and not build.cancelled_by


def cancel_builds(bot: Bot, builds: Iterable[Build], *, by: str, because: str = "") -> None:
    """Only the request is stored. The watcher, which knows if an id is still ours, calls Slurm."""
    for stale in builds:
        with bot.store.builds.edit(stale.id) as build:
            if can_be_cancelled(build):
                build.cancelled_by, build.cancelled_because = by, because
                if build.state in (*BEFORE_SBATCH, State.IN_PARTS):
                    build.not_before = 0
                log.info("%s: to be cancelled for %s", build, by)


def cancel_outdated(bot: Bot, push: HeadArrived) -> None:
    unfinished = [b for b in bot.store.builds.of(push.pr) if can_be_cancelled(b)]
    if bot.config().buildenv.cancel_on_push and unfinished:
        # Events may come late, so only the forge knows which commit is the newest.
        pull = bot.forge.pull_request(push.pr)
        pushed_over = [b for b in unfinished if not b.source or b.source.head_sha != pull.head_sha]
        cancel_builds(bot, pushed_over, by=push.sender, because="a new commit was pushed")
        retargeted = [b for b in unfinished if b.source and not b.source.is_of(pull)]
        cancel_builds(bot, retargeted, by=push.sender, because="the base branch was changed")
