"""The commit statuses: one for each target, and one for the whole pull request."""

from dataclasses import dataclass

from tasks.bot import Bot
from tasks.builds.standing import goal_of, listed, standing_of
from tools.comments.headline import status_text
from tools.comments.standing import deciding, tally
from tools.forge.base import StatusState
from tools.model import UNDER_WAY, Build, PullRef
from tools.store.outbox import OverallStatus

# A target's status has at least two parts after the instance's name, so none can be called this.
ALL_TARGETS = "all"


@dataclass(frozen=True)
class Status:
    pr: PullRef
    sha: str
    name: str
    state: StatusState
    text: str
    url: str
    # More is to come, so its text alone is not worth a write when those run short.
    is_interim: bool = False


def status_of_target(bot: Bot, build: Build) -> Status:
    assert build.source
    config, builds = bot.config(), {each.id: each for each in bot.store.builds.of(build.pr)}
    sha, base = build.source.head_sha, build.new_base or build.source.base_branch
    state: StatusState = "pending"
    text = f"Not built for the new base branch {base}."
    found = deciding((listed(config, each) for each in builds.values()), sha, base)
    if decider := found.get(goal_of(build.target)):
        build, state, text = builds[decider.build_id], decider.state, "Queued or building."
        if build.report or build.cancel:
            text = status_text(bot.store.records(build), config.deploycfg.require_tests)
    return Status(build.pr, sha, str(build.target), state, text, build.comment.url)


def status_of_all(bot: Bot, post: OverallStatus) -> Status:
    builds = bot.store.builds.of(post.pr)
    standing = standing_of(bot.config(), builds, post.head_sha, post.base_branch, post.unconcerned)
    whole, known = tally(standing.found, standing.expected), standing.found.values()
    worst = min(known, key=lambda each: each.rank, default=None)
    return Status(
        *(post.pr, post.head_sha, ALL_TARGETS, whole.state, f"{whole.text}."),
        url=worst.url if worst and worst.state == "failure" else "",
        is_interim=any(each.result in UNDER_WAY for each in known),
    )
