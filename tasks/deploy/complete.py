"""`require_all_targets`: which targets hold a deploy back."""

from collections.abc import Sequence

from tasks.bot import Bot
from tasks.pipeline.summary import goal_of, listed
from tasks.pipeline.targets import command_for, native_targets
from tools.comments.markdown import code
from tools.comments.standing import GOOD, deciding
from tools.model import Build, PullRequest

_MAX_NAMED = 50
_WORDS = {
    "running": "is under way",
    "cancelled": "was cancelled",
    "unknown": "has no result",
    "tests failed": "failed its tests",
}


def missing_targets(
    bot: Bot, pull: PullRequest, built: Sequence[Build], failed_tests: Sequence[Build]
) -> list[str]:
    """A Markdown list. It gets the successful builds of the head, the original bot's too."""
    config, builds = bot.config(), bot.store.builds.of(pull.ref)
    tried = [each for each in builds if each.source and each.source.is_of(pull)]
    unconcerned = tried[-1].unconcerned if tried else []
    usual = native_targets(config, config.default_targets or tuple(config.node_types))
    targets = {
        goal_of(each): each
        for each in (*usual, *(build.target for build in (*tried, *failed_tests)))
        if each.repo_id.lower() not in unconcerned and each.node_type in config.node_types
    }
    standings = {goal_of(each.target): "built" for each in built}
    found = deciding((listed(config, each) for each in tried), pull.head_sha, pull.base_branch)
    standings |= {goal: job.standing for goal, job in found.items()}
    standings |= {goal_of(each.target): "tests failed" for each in failed_tests}
    lines = []
    for goal, target in targets.items():
        if (standing := standings.get(goal, "was not tried")) not in GOOD:
            command = "" if standing == "running" else f": {code(command_for(target))}"
            lines.append(f"- {code(str(target))} {_WORDS.get(standing, standing)}{command}")
    more = [f"- and {len(lines) - _MAX_NAMED} more"] if lines[_MAX_NAMED:] else []
    return lines[:_MAX_NAMED] + more
