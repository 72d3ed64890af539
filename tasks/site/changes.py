"""What a commit changes for each repository id, and so what a build is expected to install."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tasks.bot import Bot
from tasks.site.confinement import secret_paths
from tasks.site.targets import native_targets
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.easybuild.easystack.scope import Scope
from tools.easybuild.trees import RobotPaths
from tools.git.mirror import Mirror
from tools.graph.changes import MAX_EASYCONFIGS, Changes, Question, changes_of
from tools.graph.search import Search
from tools.model import Build, Estimate, Expected, Result, Source, Target


def changes_by_repository(
    bot: Bot, repo: str, source: Source, target: Target | None
) -> dict[str, Changes]:
    """Without a target, whose robot paths they need, dependencies are left out."""
    search = search_of(bot) if target else None
    return changes_of(replace(question_for(bot, repo, source, target), search=search))


def question_for(bot: Bot, repo: str, source: Source, target: Target | None) -> Question:
    config = bot.config()
    repositories = read_repositories(config)
    ids = [each for node in config.node_types.values() for each in repositories.built_on(node)]
    # Other instances' repositories count too: a file that is theirs is not ours.
    ids += [each for each in repositories.sections or () if each not in map(str.lower, ids)]
    return Question(
        Mirror(bot.store.directory, repo).path,
        source,
        tuple(config.buildenv.easystacks),
        tuple(config.submit_rules),
        tuple(Scope(each, *repositories.claims(each)) for each in dict.fromkeys(ids)),
        robot_paths_for(config, target) if target else RobotPaths(),
        search=None,
    )


def robot_paths_for(config: Config, target: Target) -> RobotPaths:
    own, *others = (
        RobotPaths(config.easybuild_for(each).robot_paths)
        for each in (target, *native_targets(config, config.node_types))
    )
    theirs = {path for each in others for path in each.in_repository} - set(own.in_repository)
    return RobotPaths(own.written, tuple(sorted(theirs)))


def search_of(bot: Bot) -> Search:
    site = bot.config().buildenv
    return Search(
        bot.store.directory / "easyconfigs.json",
        tries_sandbox=site.submit_opts_sandbox != "off",
        may_run_unconfined=site.allow_update_submit_opts and site.submit_opts_sandbox == "off",
        hidden=(bot.store.directory, *secret_paths(bot.config())),
        timeout_s=site.submit_opts_timeout,
    )


def with_what_was_built(
    bot: Bot, changes: Mapping[str, Changes], repo_id: str, source: Source, earlier: Sequence[Build]
) -> Estimate:
    """Add what the origin's earlier builds have built for the same stack and entries."""
    own = changes.get(repo_id, Changes())
    estimate, named = own.estimate, set(own.easyconfigs)
    known = named | {each.easyconfig for each in estimate.builds}
    seen: dict[str, None] = {}
    for build in earlier:
        its = set(build.change.easyconfigs)
        is_current = build.source is not None and build.source.tree == source.tree
        # What was built for an older commit fills the gaps of an incomplete estimate.
        is_alike = is_current or (its and its <= named and not own.estimate.is_complete)
        if not (is_alike and build.report and changes.get(build.target.repo_id) == own):
            continue
        built = _built_by(bot, build)
        seen |= dict.fromkeys(built)
        is_whole = is_current and build.report.ended_as is Result.BUILT
        if built and is_whole and build.target.repo_id == repo_id:
            estimate = replace(estimate, is_complete=True, note="")
    found = [Expected(name, reason="seen") for name in seen if name not in known]
    if len(known) + len(found) > MAX_EASYCONFIGS:
        return own.estimate
    return replace(estimate, builds=(*found, *estimate.builds))


def _built_by(bot: Bot, build: Build) -> list[str]:
    report = bot.store.jobs.first_of(build.id).report
    built = bot.store.installations.of(build.id, "built") or (report.easyconfigs if report else ())
    return [each.easyconfig for each in built]
