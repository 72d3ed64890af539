"""While submissions are paused: builds wait, and their pull requests are told why."""

import logging

from tasks.bot import Bot
from tools.comments.markdown import code, prose
from tools.jobdir import job_links
from tools.model import Build
from tools.store.pause import Paused

log = logging.getLogger(__name__)


def tell_of_pause(bot: Bot, build: Build, paused: Paused) -> None:
    """One reply serves all the builds of a comment."""
    if build.attempt:
        topic = build.token
        waits = f"Attempt {build.attempt.number} for {code(str(build.target))} waits"
    else:
        topic, waits = job_links.event_directory(build).name, "This build waits"
    if build.source:
        waits += f", at commit {code(build.source.head_sha[:12])},"
    body = (
        f"⏸️ {prose(str(paused))}\n\n"
        f"{waits} until an admin resumes them. `bot: cancel` withdraws it."
    )
    with bot.store.builds.edit(build.id) as build:
        build.told_of_pause = True
        bot.reply(build.pr, f"pause of {topic}", body)
    log.info("%s: waits, since submissions are paused", build)
