"""A pull request's targets at a glance. It has no table, so that it fits a phone."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from tools.comments.markdown import code, prose
from tools.comments.standing import GOOD, SYMBOLS, Goal, Listed, deciding
from tools.common import units
from tools.model import PullRequest

_MAX_NAMED = 60
_MAX_GROUPS = 10
_TITLES = {
    "tests failed": "❌ **Built, but the tests failed**",
    "cancelled": "🚫 **Cancelled**",
    "unknown": "❔ **No result**",
    "running": "⏳ **Under way**",
    "outdated": "🕓 **Outdated**: not tried for this commit on this base branch",
    "missing": "⬜ **Missing**: never tried",
    "tests ignored": "⚠️ **Built, but the tests failed**",
    "built": "✅ **Built**",
}


def summary(
    jobs: Sequence[Listed], expected: Collection[Goal], pull: PullRequest, commands: Sequence[str]
) -> str:
    """`jobs` has the oldest first. `commands` would build what is left."""
    found = deciding(jobs, pull.head_sha, pull.base_branch)
    goals = sorted({*expected, *(job.goal for job in jobs)})
    if not goals:
        return ""
    has_repositories = len({goal.repo_id for goal in goals}) > 1
    earlier = {job.goal: job for job in jobs if job.goal not in found}

    def names(which: Sequence[Goal]) -> str:
        shown = []
        for goal in which[:_MAX_NAMED]:
            words = [goal.arch, goal.accelerator, goal.repo_id if has_repositories else ""]
            name, job = code(" ".join(filter(None, words))), found.get(goal) or earlier.get(goal)
            shown.append(f"[{name}]({job.url})" if job and job.url else name)
        return ", ".join(shown) + (
            f" and {len(which) - _MAX_NAMED} more" if which[_MAX_NAMED:] else ""
        )

    groups = defaultdict[str, list[Goal]](list)
    for goal in goals:
        groups[
            found[goal].standing if goal in found else "outdated" if goal in earlier else "missing"
        ].append(goal)
    parts = [_heading(found, len(goals))]
    failures = _by_cause([found[goal] for goal in groups["failed"]])
    for alike in failures[:_MAX_GROUPS]:
        cause = alike[0].cause or "Failed"
        parts.append(f"❌ **{prose(cause)}**<br>{names([job.goal for job in alike])}")
        # Unlike a block, these wrap on a narrow screen.
        lines = [code(line) for line in alike[0].line.splitlines() if line.strip()]
        parts += [f"> {'<br>'.join(lines)}"] if lines else []
    if rest := [job.goal for alike in failures[_MAX_GROUPS:] for job in alike]:
        parts.append(f"❌ **Other failures**<br>{names(rest)}")
    parts += [
        f"{title}<br>{names(groups[name])}" for name, title in _TITLES.items() if groups[name]
    ]
    if commands:
        parts.append("To build what is left:\n" + "\n".join(f"- {code(each)}" for each in commands))
    return "\n\n".join([*parts, _footer(jobs, goals, pull, has_repositories)])


def _heading(found: dict[Goal, Listed], count: int) -> str:
    standings = Counter[str](job.standing for job in found.values())
    good = sum(standings[each] for each in GOOD)
    worst = next((each for each in SYMBOLS if standings[each]), None)
    symbol = SYMBOLS[worst] if worst and (worst not in GOOD or good == count) else "⬜"
    words = {
        "failed": "failed",
        "tests failed": "failed the tests",
        "cancelled": "cancelled",
        "running": "under way",
        "tests ignored": "with failed tests",
    }
    rest = "".join(f", {standings[name]} {words[name]}" for name in words if standings[name])
    return f"### {symbol} {good} of {units.count(count, 'target')} built{rest}"


def _by_cause(failed: Sequence[Listed]) -> list[list[Listed]]:
    """The commonest first. Directories and numbers differ from one target to the next."""
    groups = defaultdict(list)
    for job in failed:
        groups[job.cause, re.sub(r"\S*/|0x[0-9a-f]+|\d+", "", job.line)].append(job)
    return sorted(groups.values(), key=len, reverse=True)


def _footer(
    jobs: Sequence[Listed], goals: Sequence[Goal], pull: PullRequest, has_repositories: bool
) -> str:
    text = f"Commit {code(pull.head_sha[:8])} on {code(pull.base_branch)}"
    text += (
        ""
        if has_repositories or goals[0].repo_id == "default"
        else f", for {code(goals[0].repo_id)}"
    )
    if core_s := sum(job.core_s for job in jobs):
        text += f". This pull request has used {units.number(core_s / 3600)} core-hours here"
    return f"<sub>{text}.</sub>"
