"""Builds that get no job. One reply lists all those of a comment, and grows with each."""

import logging
from collections import defaultdict

from tasks.bot import Bot
from tasks.failures import explain
from tools.comments.markdown import code, problem
from tools.common.errors import BotError
from tools.hook.run import HookTimeoutError
from tools.jobdir.job_links import event_directory
from tools.model import Build, State

log = logging.getLogger(__name__)


def refuse(bot: Bot, build: Build, error: BotError, explanation: str = "") -> None:
    log.info("%s: not submitted: %s", build, error)
    with bot.store.transaction():
        with bot.store.builds.edit(build.id) as build:
            build.state, build.refusal = State.NOT_SUBMITTED, str(error)
            build.explanation = explanation or explain(bot.config(), error)
            build.hook_timed_out = isinstance(error, HookTimeoutError)
        if build.part:  # its graph tells of it
            return
        refused = [each for each in of_same_comment(bot, build) if each.explanation]
        topic = build.token if build.attempt else f"no job for {event_directory(build).name}"
        bot.keep_reply(build.pr, topic, _reply(refused))
        bot.show_status(build)


def nothing_to_build(bot: Bot, build: Build, error: BotError) -> None:
    """It gets no commit status, since it has neither passed nor failed."""
    with bot.store.builds.edit(build.id) as build:
        build.state, build.refusal = State.NOT_SUBMITTED, str(error)
        alike = [
            b for b in of_same_comment(bot, build) if b.refusal == build.refusal or b.id == build.id
        ]
        body = f"⚪ **Nothing to build** for {target_names(alike)}. {problem(error)}"
        bot.keep_reply(build.pr, f"nothing for {event_directory(build).name}", body)


def of_same_comment(bot: Bot, build: Build) -> list[Build]:
    """The build itself too. One that the bot started by itself stands alone."""
    if build.attempt:
        return [build]
    first_attempts = (each for each in bot.store.builds.of(build.pr) if not each.attempt)
    event = event_directory(build)
    return [each for each in first_attempts if each.directory.is_relative_to(event)]


def target_names(builds: list[Build]) -> str:
    names = ", ".join(f"{code(str(b.target))} on {code(b.target.node_type)}" for b in builds)
    return f"{len(builds)} targets: {names}" if builds[1:] else names


def _reply(builds: list[Build]) -> str:
    alike = defaultdict(list)
    for each in builds:
        alike[each.explanation].append(each)
    parts = []
    for explanation, its_builds in alike.items():
        lead = f"❌ **No job** for {target_names(its_builds)}."
        if attempt := builds[0].attempt:
            lead += f" This was attempt {attempt.number}, since {attempt.reason}."
        parts += [lead, explanation]
    return "\n\n".join(parts)
