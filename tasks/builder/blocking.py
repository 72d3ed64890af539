"""A failure stops what depends on it, and nothing else. Call these inside a transaction."""

from collections.abc import Iterable

from tasks.bot import Bot
from tools.easybuild.software import split
from tools.model import Build, Installation


def block_dependents(bot: Bot, build: Build, failed: Iterable[Installation]) -> None:
    installations = bot.store.installations
    for one in failed:
        blamed, left = (one.software or split(one.easyconfig)).name, [one]
        while left:
            needing = installations.needing(build.id, left.pop().easyconfig)
            waiting = [each for each in needing if each.stage == "waiting"]
            for each in waiting:
                each.stage, each.blocked_by = "blocked", blamed
            installations.save(waiting)
            left += waiting


def block_anew(bot: Bot, build: Build) -> None:
    """After a failure has turned out to be one that is tried again."""
    blocked = bot.store.installations.of(build.id, "blocked")
    for each in blocked:
        each.stage, each.blocked_by = "waiting", ""
    bot.store.installations.save(blocked)
    block_dependents(bot, build, bot.store.installations.of(build.id, "failed"))
