"""A failure stops what depends on it, and nothing else. Call these inside a transaction."""

from collections.abc import Iterable

from tasks.bot import Bot
from tools.easybuild.software import split
from tools.model import Build, Installation


def block(installation: Installation, lost: Installation) -> None:
    """For one that is built already, on top of one that has failed or is blocked."""
    installation.stage, installation.tests = "blocked", ""
    installation.blocked_by = _blamed(lost)


def block_dependents(bot: Bot, build: Build, failed: Iterable[Installation]) -> None:
    installations = bot.store.installations
    for one in failed:
        blamed, left = _blamed(one), [one]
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


def _blamed(lost: Installation) -> str:
    return lost.blocked_by or (lost.software or split(lost.easyconfig)).name
