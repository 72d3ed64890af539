"""A pull request's builds as its summary and `bot: status` show them."""

import re
from collections.abc import Collection, Sequence

from tasks.pipeline.targets import command_for, requested_targets
from tools.comments.commands import Arguments
from tools.comments.header import node_label
from tools.comments.outcome import headline
from tools.comments.standing import Goal, Listed, covered_goals
from tools.comments.summary import summary
from tools.common.text import clipped
from tools.config.model import Config
from tools.model import (
    AFTER_THE_BUILD,
    BEFORE_QUEUE,
    BEFORE_SBATCH,
    Build,
    PullRequest,
    State,
    Target,
)
from tools.slurm.ending import Ending
from tools.store.summary import display_state

_MAX_COMMANDS = 15


def has_summary(config: Config, builds: Sequence[Build]) -> bool:
    targets = len({str(each.target) for each in builds})
    return targets >= {"always": 1, "auto": 2, "off": targets + 1}[config.reports.summary]


def summary_of(
    config: Config,
    builds: Sequence[Build],
    jobs: Sequence[Listed],
    pull: PullRequest,
    unconcerned: Collection[str],
) -> str:
    """`jobs` has those builds, and may have other instances'."""
    # One that was built all the same is shown, but none is asked for.
    tried = {job.goal for job in jobs if job.is_of(pull.head_sha, pull.base_branch)}
    jobs = [job for job in jobs if job.goal.repo_id.lower() not in unconcerned or job.goal in tried]
    defaults = requested_targets(config, Arguments())
    own = [
        t for t in (*defaults, *(b.target for b in builds)) if t.repo_id.lower() not in unconcerned
    ]
    covered = covered_goals(jobs, pull.head_sha, pull.base_branch)
    left = {
        goal_of(t): t for t in own if goal_of(t) not in covered and t.node_type in config.node_types
    }
    selected = set(map(goal_of, defaults)) if config.default_targets else left.keys()
    commands = ["bot: build only:missing"] if selected & left.keys() else []
    commands += [command_for(left[goal]) for goal in left if goal not in selected]
    return summary(jobs, set(map(goal_of, own)), pull, commands[:_MAX_COMMANDS])


def goal_of(target: Target) -> Goal:
    return Goal(target.arch, target.accelerator, target.repo_id)


def listed(config: Config, build: Build, is_paused: bool = False) -> Listed:
    target, report = build.target, build.report
    node = node_label(target.node_arch or target.arch)
    ends = [row.at for row in build.rows if row.status not in AFTER_THE_BUILD]
    was_refused = build.state is State.NOT_SUBMITTED
    usage = report.usage if report else None
    core_s = (usage.cpus or 0) * (usage.elapsed_s or 0) if usage else 0
    cause, line = _cause(build)
    return Listed(
        goal=goal_of(target),
        node=f"{node} {target.node_accelerator}".strip(),
        verdict=report.verdict if report else "FAILURE" if was_refused else None,
        commit=build.source.head_sha if build.source else "",
        at=max(ends, default=build.created_at),
        status=(report and report.ending)
        or ("paused" if is_paused and build.state in BEFORE_SBATCH else "")
        or ("waiting for Slurm" if build.state is State.WAITING else "")
        or (display_state(build) if build.state is State.IN_PARTS else "")
        or ("preparing" if build.state in BEFORE_QUEUE else build.state),
        url=build.comment_url,
        have_tests_failed=build.have_tests_failed,
        are_tests_required=config.deploycfg.require_tests,
        was_cancelled=report.ending is Ending.CANCELLED if report else bool(build.cancelled_by),
        cause=cause,
        line=line,
        core_s=build.plan.totals.core_s if build.plan else core_s,
        build_id=build.id,
        node_type=target.node_type,
        base_branch=build.source.base_branch if build.source else "",
    )


def _cause(build: Build) -> tuple[str, str]:
    """In words that are the same for every target that it befell, and the line that matters."""
    report = build.report
    if report is None:
        return "No job", clipped(build.refusal, 300)
    what, name, line = str(report.ending or ""), "", ""
    if report.cause:
        what, name, line = (
            what or report.cause.kind or "",
            report.cause.easyconfig,
            report.cause.line,
        )
    name = name or (report.stopped_at.easyconfig if report.stopped_at else "")
    if build.plan and (failed := build.plan.in_stage("failed")):
        name = failed[0].easyconfig
        failure = next((each for each in build.plan.failures if each.easyconfig == name), None)
        what = (
            str((failure and failure.kind) or "")
            or re.split(r" after |, |; ", failed[0].problem)[0]
        )
        what, line = "" if what.startswith("while ") else what, failure.line if failure else ""
    elif build.plan:
        line = build.plan.problem
    what = what or ("failed" if name else headline(build).title)
    where = f" in `{name.removesuffix('.eb')}`" if name else ""
    return what[0].upper() + what[1:] + where, line
