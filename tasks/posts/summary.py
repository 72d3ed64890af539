"""A pull request's builds, as its summary and `bot: status` show them."""

from collections.abc import Collection, Sequence

from tasks.bot import Bot
from tasks.builds.standing import goal_of, standing_of
from tasks.site.targets import native_targets
from tools.comments.commands import command_for
from tools.comments.standing import Listed, needs_building
from tools.comments.summary import summary
from tools.config.model import Config
from tools.model import Build, PullRequest

_MAX_COMMANDS = 15


def has_summary(config: Config, builds: Sequence[Build]) -> bool:
    targets = len({str(each.target) for each in builds})
    return targets >= {"always": 1, "auto": 2, "off": targets + 1}[config.reports.summary]


def summary_of(
    bot: Bot,
    builds: Sequence[Build],
    listed: Sequence[Listed],
    pull: PullRequest,
    unconcerned: Collection[str],
) -> str:
    """`listed` has those builds, and may have other instances'."""
    config = bot.config()
    standing = standing_of(config, builds, pull.head_sha, pull.base_branch, unconcerned, listed)
    found = standing.found
    # One that was built although the change does not concern it is shown, but not asked for.
    listed = [e for e in listed if e.goal.repo_id.lower() not in unconcerned or e.goal in found]
    others = {
        e.goal for e in listed if not e.build_id and e.goal.repo_id.lower() not in unconcerned
    }
    tried = {
        goal_of(each.target): each.target
        for each in builds
        if each.target.repo_id.lower() not in unconcerned
        and each.target.node_type in config.node_types
    }
    left = {
        goal: each
        for goal, each in (standing.expected | tried).items()
        if needs_building(found, goal)
    }
    # These are the targets that `only:missing` selects.
    selected = set(map(goal_of, native_targets(config, config.default_targets))) or tried.keys()
    commands = ["bot: build only:missing"] if selected & left.keys() else []
    commands += [command_for(left[goal]) for goal in left if goal not in selected]
    core_s = bot.store.listings.core_s_of(pull.ref)
    return summary(listed, {*standing.expected, *others}, pull, commands[:_MAX_COMMANDS], core_s)
