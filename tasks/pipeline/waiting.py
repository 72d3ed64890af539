"""Builds that Slurm does not take yet. They keep their directory and options, and wait in line."""

import time

from tasks import failures
from tasks.bot import Bot
from tasks.pipeline.refusal import of_same_comment, refuse, target_names
from tools.comments.markdown import problem
from tools.common.errors import BotError
from tools.jobdir.job_links import event_directory
from tools.model import UNFINISHED, Build, State
from tools.slurm.options import value_of


def line_of(build: Build) -> str:
    """Builds that agree in these options meet the same limits."""
    names = "clusters", "partition", "account", "qos"
    return "|".join(value_of(build.options, name) or "" for name in names)


def wait_in_line(bot: Bot, builds: list[Build], error: BotError) -> None:
    """After Slurm has not taken their job."""
    first, policy = builds[0], failures.BUSY_SLURM
    with bot.store.transaction():
        if policy.gives_up(first.failed_tries, first.waits_since or time.time()):
            for build in builds:
                hint = "The build has waited for a week. Try `bot: retry` later."
                refuse(bot, build, BotError(error.message, hint, error.detail))
        else:
            _wait(bot, builds, problem(error), policy.wait_s(first.failed_tries), tries=1)


def join_line(bot: Bot, builds: list[Build]) -> bool:
    """If earlier builds wait for Slurm, these wait behind them and don't call sbatch."""
    with bot.store.transaction():
        first = bot.store.builds.first_in_line(line_of(builds[0]))
        if first is None or first.id >= builds[0].id:
            return False
        _wait(bot, builds, first.waits_for, 0, tries=0)
    return True


def tell_of_wait(bot: Bot, build: Build) -> None:
    """One reply for all the builds of a comment. Call it again when one stops waiting."""
    if not build.waits_for or build.part:  # its graph tells of it
        return
    builds = of_same_comment(bot, build)
    waiting = [b for b in builds if b.waits_for and b.state in UNFINISHED and not b.job]
    body = "The builds that had to wait for Slurm are no longer waiting."
    if waiting:
        body = (
            f"⏳ **Waiting** to submit the job for {target_names(waiting)}.\n\n"
            f"{waiting[0].waits_for}\n\n"
            "The bot keeps trying, and submits builds in order. `bot: cancel` withdraws them."
        )
    topic = build.token if build.attempt else event_directory(build).name
    bot.keep_reply(build.pr, f"Slurm busy for {topic}", body)


def _wait(bot: Bot, builds: list[Build], reason: str, wait_s: float, tries: int) -> None:
    is_news = any(build.waits_for != reason for build in builds)
    with bot.store.builds.edit_all(builds) as builds:
        for build in builds:
            build.state, build.pack, build.line = State.WAITING, None, line_of(build)
            build.waits_for, build.waits_since = reason, build.waits_since or time.time()
            build.failed_tries, build.not_before = build.failed_tries + tries, time.time() + wait_s
    if is_news:
        tell_of_wait(bot, builds[0])
        for build in builds:
            bot.show_status(build)
