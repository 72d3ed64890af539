"""After a push: mark the comments of earlier commits, and have the summary follow."""

from tasks.bot import Bot
from tools.forge.events import HeadArrived
from tools.store.outbox import JobComment, Urgency


def mark_outdated(bot: Bot, push: HeadArrived) -> None:
    builds = [each for each in bot.store.builds.of(push.pr) if each.source]
    if not builds:
        return
    # Events may come late, so only the forge knows which commit is the newest.
    head_sha = bot.forge.pull_request(push.pr).head_sha
    for stale in builds:
        assert stale.source
        if stale.is_outdated != (stale.source.head_sha != head_sha):
            with bot.store.builds.edit(stale.id) as build:
                build.is_outdated = not stale.is_outdated
                if build.comment_id:
                    bot.store.outbox.refresh(
                        f"job {build.id}", JobComment(build.id), Urgency.PROGRESS
                    )
    bot.show_summary(push.pr)
