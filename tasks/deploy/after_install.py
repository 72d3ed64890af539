"""Run the site's `after_install` once for each change to a stack, and one at a time."""

import fcntl
import logging
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress

from tasks import failures
from tasks.bot import Bot
from tools.builder.staging import program_at, target_variables
from tools.common import process
from tools.common.environment import job_environment
from tools.common.errors import BotError
from tools.common.text import clipped
from tools.config.easybuild import filled
from tools.config.model import Config
from tools.model import Deploy, FollowUp

log = logging.getLogger(__name__)

TIMEOUT_S = 3600
# Linux refuses to start a program that has a longer variable.
_MAX_VARIABLE_BYTES = 2**17 - 100


def run_waiting(bot: Bot, *, waits: bool = False) -> None:
    """Unless it `waits`, it leaves the work to whoever is at it already."""
    if not bot.store.follow_ups.next() and not waits:
        return
    with (bot.store.directory / "after-install.lock").open("a") as lock, suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        try:
            while waiting := bot.store.follow_ups.next():
                try:
                    problem = _run(bot.config(), waiting[1], lock.fileno())
                except Exception as error:  # otherwise, a sync would wait for it for ever
                    problem = failures.logged("after_install", error).message
                _record(bot, *waiting, problem)
        finally:
            # The command shares the lock, so that it stays held if the bot is killed. But a
            # daemon that the command has started must not keep it.
            fcntl.flock(lock, fcntl.LOCK_UN)


def _run(config: Config, change: FollowUp, lock: int) -> str:
    """Returns why it failed, as plain text."""
    if not config.easybuild.after_install:
        return ""
    values = vars(change.target) | vars(change)
    command = program_at(config, [filled(e, values) for e in config.easybuild.after_install])
    modules = " ".join(change.modules)
    with tempfile.NamedTemporaryFile("w", prefix="eessi-bot-modules-") as listing:
        print(*change.modules, sep="\n", file=listing, flush=True)
        env = job_environment() | target_variables(change.target, change.installpath)
        env |= {
            "EESSI_BOT_MODULEPATH": str(change.modulepath),
            "EESSI_BOT_MODULES": modules if len(modules.encode()) < _MAX_VARIABLE_BYTES else "",
            "EESSI_BOT_MODULES_FILE": listing.name,
            "EESSI_BOT_TARBALL": change.tarball,
        }
        # What it writes, such as Lmod's cache, is for all users, whatever the bot's own umask is.
        try:
            done = process.run(
                command,
                timeout_s=TIMEOUT_S,
                cwd=config.directory,
                env=env,
                pass_fds=[lock],
                umask=0o022,
            )
        except BotError as error:
            log.warning("after_install for %s: %s", change.target, error)
            return error.message
    # Its output stays in the log, since it may hold credentials.
    said = clipped(process.text(done.stdout[-2000:] + done.stderr[-2000:]), 4000)
    level = logging.WARNING if done.returncode else logging.INFO
    log.log(level, "after_install for %s: exit status %d: %r", change.target, done.returncode, said)
    failure = f"It ended with exit status {done.returncode}, and the bot's log has its output."
    return failure if done.returncode else ""


def _record(bot: Bot, ids: Sequence[int], change: FollowUp, problem: str) -> None:
    with bot.store.transaction():
        bot.store.follow_ups.end(ids, problem)
        with bot.store.builds.edit(change.build_id) as build:
            # A sync has many, and one row says it for all.
            earlier = [e for e in build.deploys if not (build.sync and e.step == "after_install")]
            build.deploys = [*earlier, Deploy("after_install", time.time(), problem=problem)]
            bot.show(build)
            bot.show_status(build)
        bot.store.builds.wake(build.id)
