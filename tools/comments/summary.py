"""A pull request's targets at a glance. It has no table, so that it fits a phone."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from tools.comments.markdown import code, prose
from tools.comments.standing import Goal, Listed, deciding, tally
from tools.common import units
from tools.common.text import first_of
from tools.model import UNDER_WAY, PullRequest, Result

_MAX_NAMED = 60
_MAX_GROUPS = 10
_TITLES = {
    Result.CANCELLED: "🚫 **Cancelled**",
    Result.UNKNOWN: "❔ **No result**",
    Result.RUNNING: "⏳ **Under way**",
    "outdated": "🕓 **Outdated**: not tried for this commit on this base branch",
    "missing": "⬜ **Missing**: never tried",
    "tests ignored": "⚠️ **Built, but the tests failed**",
    Result.BUILT: "✅ **Built**",
    "installed": "📦 **Built and installed**",
    Result.UP_TO_DATE: "✅ **Up to date**",
    Result.NOTHING_TO_BUILD: "✅ **Nothing to build**",
}


def summary(
    builds: Sequence[Listed],
    expected: Collection[Goal],
    pull: PullRequest,
    commands: Sequence[str],
    core_s: float,
) -> str:
    """`builds` has the oldest first. `commands` would build what is left."""
    found = deciding(builds, pull.head_sha, pull.base_branch)
    goals = sorted({*expected, *(each.goal for each in builds)})
    if not goals:
        return ""
    has_repositories = len({goal.repo_id for goal in goals}) > 1
    earlier = {each.goal: each for each in builds if each.goal not in found}

    def name(goal: Goal) -> str:
        words = [goal.arch, goal.accelerator, goal.repo_id if has_repositories else ""]
        text, build = code(" ".join(filter(None, words))), found.get(goal) or earlier.get(goal)
        return f"[{text}]({build.url})" if build and build.url else text

    def names(which: Sequence[Goal]) -> str:
        return first_of(list(map(name, dict.fromkeys(which))), _MAX_NAMED)

    groups = defaultdict[str, list[Goal]](list)
    for goal in goals:
        untried = "outdated" if goal in earlier else "missing"
        groups[_group_of(found[goal]) if goal in found else untried].append(goal)
    heading = tally(found, expected)
    parts = [f"### {heading.symbol} {heading.text}"]
    failures = _by_cause([found[goal] for goal in groups[Result.FAILED]])
    for title, line, alike in failures[:_MAX_GROUPS]:
        parts.append(f"❌ **{prose(title)}**<br>{names(alike)}")
        # Unlike a block, these wrap on a narrow screen.
        lines = [code(each) for each in line.splitlines() if each.strip()]
        parts += [f"> {'<br>'.join(lines)}"] if lines else []
    if rest := [goal for _, _, alike in failures[_MAX_GROUPS:] for goal in alike]:
        parts.append(f"❌ **Other failures**<br>{names(rest)}")
    parts += [
        f"{title}<br>{names(groups[each])}" for each, title in _TITLES.items() if groups[each]
    ]
    if commands:
        parts.append("To build what is left:\n" + "\n".join(f"- {code(each)}" for each in commands))
    return "\n\n".join([*parts, _footer(goals, pull, has_repositories, core_s)])


def _group_of(build: Listed) -> str:
    if build.result in (Result.FAILED, Result.NOT_SUBMITTED):
        return Result.FAILED
    if build.result in UNDER_WAY:
        return Result.RUNNING
    if build.have_tests_failed:
        return "tests ignored"
    return "installed" if build.is_installed else build.result


def _by_cause(failed: Sequence[Listed]) -> list[tuple[str, str, list[Goal]]]:
    """The commonest first. Directories and numbers differ from one target to the next."""
    groups: dict[tuple[str, str], tuple[str, str, list[Goal]]] = {}
    for build in failed:
        unexplained = "Built, but the tests failed" if build.have_tests_failed else "Failed"
        for title, line in build.causes or [(unexplained, "")]:
            key = title, re.sub(r"\S*/|0x[0-9a-f]+|\d+", "", line)
            groups.setdefault(key, (title, line, []))[2].append(build.goal)
    return sorted(groups.values(), key=lambda group: -len(group[2]))


def _footer(goals: Sequence[Goal], pull: PullRequest, has_repositories: bool, core_s: float) -> str:
    text = f"Commit {code(pull.head_sha[:8])} on {code(pull.base_branch)}"
    if not has_repositories and goals[0].repo_id != "default":
        text += f", for {code(goals[0].repo_id)}"
    if core_s:
        text += f". This pull request has used {units.number(core_s / 3600)} core-hours here"
    return f"<sub>{text}.</sub>"
