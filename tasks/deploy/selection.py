"""Which builds the label deploys: those of the head, for each target whose status is green."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tasks import legacy
from tasks.bot import Bot
from tasks.builds.standing import goal_of, listed, standing_of
from tasks.deploy.upload import FetchBase
from tools.comments.commands import command_for
from tools.comments.markdown import code
from tools.comments.standing import Listed
from tools.model import PASSED, UNDER_WAY, Build, PullRequest, Result, Target

_MAX_NAMED = 50
_WORDS = {
    **dict.fromkeys(UNDER_WAY, "is under way"),
    Result.FAILED: "failed",
    Result.NOT_SUBMITTED: "got no job",
    Result.CANCELLED: "was cancelled",
    Result.UNKNOWN: "has no result",
}


@dataclass(frozen=True)
class Selection:
    # The oldest first. Of the bot's own builder, only the newest for each target.
    builds: Sequence[Build]
    # The targets that have passed without anything to deploy.
    idle: Sequence[Target]
    # Markdown lists. The first has the targets that `require_all_targets` waits for.
    missing: Sequence[str]
    others_left_out: Sequence[str]
    have_tests_failed: bool


def select(bot: Bot, pull: PullRequest, fetch_base: FetchBase) -> Selection:
    config = bot.config()
    every = sorted(bot.store.builds.of(pull.ref), key=lambda build: build.created_at)
    of_head = [each for each in every if _is_of_head(each, pull, fetch_base)]
    # The original bot has recorded no commit.
    shown = [replace(listed(config, each), commit=pull.head_sha) for each in of_head]
    unconcerned = next((each.change.unconcerned for each in of_head[::-1] if each.source), ())
    standing = standing_of(config, of_head, pull.head_sha, pull.base_branch, unconcerned, shown)
    passed = {goal for goal, each in standing.found.items() if each.result in PASSED}

    builds: list[Build] = []
    for build, its in zip(of_head, shown, strict=True):
        if its.goal in passed and its.result in PASSED:
            # A later build by the builder takes an earlier one's place, unless that is installed
            # and the later one has found just that.
            builds = [
                each
                for each in builds
                if not (each.staging and goal_of(each.target) == its.goal)
                or (its.result is not Result.BUILT and each.is_deployed("install", "pack"))
            ]
            builds += [build] if its.result is Result.BUILT else []

    once_built = [each for each in every if each.result(require_tests=False) is Result.BUILT]
    targets = {goal_of(each.target): each.target for each in (*once_built, *of_head)}
    targets |= standing.expected
    idle = [
        targets[goal] for goal in targets if goal in passed - {goal_of(b.target) for b in builds}
    ]
    lines = {
        goal: _why_left_out(bot, target, standing.found.get(goal), once_built)
        for goal, target in targets.items()
        if goal not in passed
    }
    return Selection(
        builds,
        idle,
        _limited([lines[goal] for goal in lines if goal in standing.expected]),
        _limited([lines[goal] for goal in lines if goal not in standing.expected]),
        any(each.have_tests_failed and goal in lines for goal, each in standing.found.items()),
    )


def revision(head_sha: str, base_branch: str) -> str:
    return f"`{head_sha[:12]}` on {code(base_branch)}"


def _is_of_head(build: Build, pull: PullRequest, fetch_base: FetchBase) -> bool:
    if build.source:
        return build.source.is_of(pull)
    saved = build.directory / f"{pull.ref.number}.diff"
    return legacy.leads_to_head(saved, *fetch_base(), pull.head_sha)


def _why_left_out(
    bot: Bot, target: Target, decider: Listed | None, once_built: Sequence[Build]
) -> str:
    name, command = code(str(target)), code(command_for(target))
    if decider is None:
        old = next((e for e in once_built[::-1] if goal_of(e.target) == goal_of(target)), None)
        if old is None:
            return f"- {name} was not tried: {command}"
        of = f" of {revision(old.source.head_sha, old.source.base_branch)}" if old.source else ""
        old_job = code(bot.store.jobs.first_of(old.id).name)
        return f"- {name} has only the outdated job {old_job}{of}: {command}"
    build, job = bot.store.builds.get(decider.build_id), bot.store.jobs.first_of(decider.build_id)
    words = "failed its tests" if decider.have_tests_failed else _WORDS[decider.result]
    words = "can no longer be installed as it was built" if build.refused_install else words
    line = f"- {name} {words}" + (job.name and f" in job {code(job.name)}")
    return line if build.is_open else f"{line}: {code(command_for(build.target, 'retry'))}"


def _limited(lines: Sequence[str]) -> list[str]:
    more = [f"- and {len(lines) - _MAX_NAMED} more"] if lines[_MAX_NAMED:] else []
    return [*lines[:_MAX_NAMED], *more]
