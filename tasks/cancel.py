"""`bot: cancel`, and the cancelling that a push or a close brings about."""

import logging
from collections.abc import Iterable

from tasks.bot import Bot
from tasks.request import NO_SUCH_BUILD, Answer, Request, command
from tasks.take_over import adopt_jobs_of
from tasks.targets import chosen_builds
from tools.forge.events import HeadArrived
from tools.render.text import code
from tools.store.model import UNFINISHED, Build

log = logging.getLogger(__name__)


@command("cancel", needs_build_permission=True)
def cancel(bot: Bot, request: Request) -> Answer:
    """Stop this pull request's unfinished builds, or with `jobid:N` a job that you started."""
    sender, arguments = request.comment.sender, request.arguments
    adopt_jobs_of(bot, request.pr)
    # A cancel that comes late was not meant for what has been asked for since.
    earlier = (b for b in bot.store.builds.of(request.pr) if b.asked_at <= request.comment.at)
    builds = chosen_builds(earlier, arguments)
    if not builds and arguments.has_filters:
        return NO_SUCH_BUILD
    chosen = [
        b for b in builds if can_be_cancelled(b) and (b.owner == sender or not arguments.jobid)
    ]
    objections = [_why_not(b) for b in builds if arguments.jobid and b not in chosen]
    if chosen:
        listed = ", ".join(map(_name, chosen))
        done = f"Cancelled {listed}. Start again with `bot: retry`."
        return Answer("answered", " ".join([done, *objections]), cancelled=chosen)
    if objections:
        return Answer("refused", " ".join(objections))
    return Answer("answered", "Nothing to cancel. `bot: status` lists earlier builds.")


def cancel_outdated(bot: Bot, push: HeadArrived) -> None:
    unfinished = [b for b in bot.store.builds.of(push.pr) if can_be_cancelled(b)]
    if bot.config().buildenv.cancel_on_push and unfinished:
        # Events may come late, so only the forge knows which commit is the newest.
        head_sha = bot.forge.pull_request(push.pr).head_sha
        outdated = [b for b in unfinished if not b.source or b.source.head_sha != head_sha]
        cancel_builds(bot, outdated, by=push.sender, because="a new commit was pushed")


def can_be_cancelled(build: Build) -> bool:
    """Also a job that is over but not reported, since a retry may yet come of it."""
    return build.state in UNFINISHED and not build.cancelled_by


def cancel_builds(bot: Bot, builds: Iterable[Build], *, by: str, because: str = "") -> None:
    """Only the wish is stored. The watcher, which knows if an id is still ours, calls Slurm."""
    for stale in builds:
        with bot.store.builds.edit(stale.id) as build:
            if can_be_cancelled(build):
                build.cancelled_by, build.cancelled_because = by, because
                log.info("%s: to be cancelled for %s", build, by)


def _name(build: Build) -> str:
    return code(str(build.target)) + (f" (job {code(build.job_name)})" if build.job else "")


def _why_not(build: Build) -> str:
    job = f"Job {code(build.job_name)}"
    if not can_be_cancelled(build):
        return f"{job} has ended or been cancelled already."
    owner = code(build.owner) if build.owner else "someone else"
    return f"{job} was started by {owner}; `bot: cancel` alone stops all builds."
