"""After a push or a change of base branch: mark earlier builds, and have the summary follow."""

from tasks.bot import Bot
from tools.forge.events import HeadArrived
from tools.store.outbox import Urgency


def mark_outdated(bot: Bot, push: HeadArrived) -> None:
    builds = [each for each in bot.store.builds.of(push.pr) if each.source]
    if not builds:
        return
    # Events may come late, so only the forge knows which commit is the newest.
    pull = bot.forge.pull_request(push.pr)
    for stale in builds:
        assert stale.source
        new_base = pull.base_branch if pull.base_branch != stale.source.base_branch else ""
        if (marks := (not stale.source.is_of(pull), new_base)) != (
            stale.is_outdated,
            stale.new_base,
        ):
            with bot.store.builds.edit(stale.id) as build:
                build.is_outdated, build.new_base = marks
                if new_base != stale.new_base:
                    bot.show_status(build)
                if build.comment.id:
                    bot.show(build, Urgency.PROGRESS)
    bot.show_summary(push.pr)
