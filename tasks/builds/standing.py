"""How a commit's targets stand, for the summary, the statuses, `only:missing` and the label."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from tasks.site.targets import native_targets
from tools.comments.easyconfigs import short_name
from tools.comments.header import node_label
from tools.comments.standing import Goal, Listed, deciding
from tools.common.text import clipped
from tools.config.model import Config
from tools.model import Build, Cause, Kind, Result, Target

_MAX_CAUSES = 5
_MAX_LINE = 300


@dataclass(frozen=True)
class Standing:
    # The targets that have to pass.
    expected: dict[Goal, Target]
    # The build that decides, of each target that was tried.
    found: dict[Goal, Listed]


def standing_of(
    config: Config,
    builds: Sequence[Build],
    head_sha: str,
    base_branch: str,
    unconcerned: Collection[str],
    listed_as: Iterable[Listed] | None = None,
) -> Standing:
    """It expects the site's usual targets and the tried ones, if the change concerns them."""
    listed_as = (listed(config, each) for each in builds) if listed_as is None else listed_as
    found = deciding(listed_as, head_sha, base_branch)
    # What the bot's host has found of the change holds for all targets that see the same files.
    ids = {each.build_id for each in found.values() if each.result is Result.NOTHING_TO_BUILD}
    idle = {_seen_by(config, each.target) for each in builds if each.id in ids and not each.staging}
    usual = native_targets(config, config.default_targets or tuple(config.node_types))
    tried = [each.target for each in builds if goal_of(each.target) in found]
    expected = {
        goal_of(each): each
        for each in (*(each for each in usual if _seen_by(config, each) not in idle), *tried)
        if each.repo_id.lower() not in unconcerned and each.node_type in config.node_types
    }
    return Standing(expected, found)


def _seen_by(config: Config, target: Target) -> tuple[object, ...]:
    easybuild = config.easybuild_for(target)
    return target.repo_id, easybuild.robot_paths, easybuild.options


def is_newest(build: Build, builds: Sequence[Build]) -> bool:
    """Among those of its target."""
    return not any(
        e.id > build.id and e.target == build.target and not e.is_outdated for e in builds
    )


def goal_of(target: Target) -> Goal:
    return Goal(target.arch, target.accelerator, target.repo_id)


def listed(config: Config, build: Build) -> Listed:
    target, report = build.target, build.report
    node = node_label(target.node_arch or target.arch)
    return Listed(
        goal=goal_of(target),
        node=f"{node} {target.node_accelerator}".strip(),
        result=build.result(config.deploycfg.require_tests),
        commit=build.source.head_sha if build.source else "",
        at=report.ended_at if report else build.created_at,
        url=build.comment.url,
        have_tests_failed=bool(
            report and report.have_tests_failed and report.ended_as is Result.BUILT
        ),
        is_installed=build.is_deployed("install"),
        causes=_causes(build),
        build_id=build.id,
        node_type=target.node_type,
        base_branch=build.source.base_branch if build.source else "",
    )


def _causes(build: Build) -> tuple[tuple[str, str], ...]:
    report, refused = build.report, build.refused_install
    if refused and refused.is_stale:
        return (("Built, but it can no longer be installed", clipped(refused.problem, _MAX_LINE)),)
    if report and report.problem:
        return (("No job", clipped(report.problem.text, _MAX_LINE)),)
    causes = [each for each in (report.causes if report else ()) if each.kind is not Kind.TEST_STEP]
    return tuple(map(_told, causes[:_MAX_CAUSES]))


def _told(cause: Cause) -> tuple[str, str]:
    what = cause.words or ("failed" if cause.easyconfig else "the build failed")
    word = "with" if cause.is_of_tests else "in"
    where = cause.easyconfig and f" {word} `{short_name(cause.easyconfig)}`"
    # The story of a kill only repeats its words, with figures.
    line = cause.line or ("" if cause.ending else clipped(cause.story, _MAX_LINE))
    return what[0].upper() + what[1:] + where, line
