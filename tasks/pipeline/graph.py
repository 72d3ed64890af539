"""What a build is going to install: the estimate, and what its pull request's other jobs did."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tasks.bot import Bot
from tasks.pipeline.confinement import secret_paths
from tools.config.repos import read_repositories
from tools.easybuild.easystack.scope import Scope
from tools.easybuild.software import split
from tools.git.mirror import Mirror
from tools.graph.search import Search, robot_paths_of
from tools.graph.summary import MAX_EASYCONFIGS, Changes, Question, changes_of
from tools.model import Build, Graph, PlannedBuild, PullRef, Software, Source


def changes_by_repository(
    bot: Bot, pr: PullRef, source: Source, *, resolves: bool = True
) -> dict[str, Changes]:
    config = bot.config()
    repositories = read_repositories(config)
    ids = [each for node in config.node_types.values() for each in repositories.built_on(node)]
    # Other instances' repositories count too: a file that is theirs is not ours.
    ids += [each for each in repositories.sections or () if each not in map(str.lower, ids)]
    scopes = (Scope(each, *repositories.claims(each)) for each in dict.fromkeys(ids))
    return changes_of(
        Question(
            Mirror(bot.store.directory, pr.repo).path,
            source,
            tuple(config.buildenv.easystacks),
            tuple(config.submit_rules),
            tuple(scopes),
            search_of(bot) if resolves else None,
        )
    )


def search_of(bot: Bot) -> Search:
    site = bot.config().buildenv
    return Search(
        robot_paths_of(bot.config().easybuild.robot_paths),
        bot.store.directory / "easyconfigs.json",
        tries_sandbox=site.submit_opts_sandbox != "off",
        may_run_unconfined=site.allow_update_submit_opts and site.submit_opts_sandbox == "off",
        hidden=(bot.store.directory, *secret_paths(bot.config())),
        timeout_s=site.submit_opts_timeout,
    )


def with_what_was_built(
    changes: Mapping[str, Changes], repo_id: str, source: Source, earlier: Sequence[Build]
) -> Graph:
    """Add what the pull request's earlier jobs built for the same stack and entries."""
    own = changes.get(repo_id, Changes())
    graph, named = own.graph, set(own.easyconfigs)
    known = named | {each.easyconfig for each in graph.builds}
    seen: dict[str, None] = {}
    for build in earlier:
        its = set(build.easyconfigs)
        is_current = build.source is not None and build.source.tree == source.tree
        # An older commit's job is better than a gap, but not than an estimate without any.
        is_alike = is_current or (its and its <= named and not own.graph.is_complete)
        used = build.report.easyconfigs if build.report else ()
        if is_alike and used and changes.get(build.target.repo_id) == own:
            seen |= {each.easyconfig: None for each in used}
            if is_current and build.succeeded and build.target.repo_id == repo_id:
                graph = replace(graph, is_complete=True, note="")
    found = [PlannedBuild(name, reason="seen") for name in seen if name not in known]
    if len(known) + len(found) > MAX_EASYCONFIGS:
        return own.graph
    return replace(graph, builds=(*found, *graph.builds))


def software_of(build: Build, easyconfig: str) -> Software:
    parsed = (each.software for each in build.graph.builds if each.easyconfig == easyconfig)
    return next(parsed, None) or split(easyconfig)
