"""One job of a graph: its row in the store, its directory and options, and what it waits for."""

from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot
from tasks.pipeline import slurm_options
from tasks.pipeline.prepare import Prepared, container_of, wrapped
from tools.builder import staging
from tools.common import trees
from tools.common.errors import BotError, NotYetError
from tools.model import LIVE, Attempt, Build, Graph, Part, State
from tools.slurm.options import Option, merge, parse_options

PARTS = "_bot_jobs"
_GRAPH = "the graph"


def max_jobs(bot: Bot) -> int:
    """Local processes have no scheduler that would share the machine among them."""
    return bot.config().easybuild.max_jobs if bot.scheduler.has_steps else 1


def add_part(
    bot: Bot, build: Build, part: Part, graph: Graph, attempt: Attempt | None = None
) -> int:
    """`build` must be being edited. Its first job runs in its own directory, as usual."""
    assert build.plan
    number = build.plan.parts_made
    new = Build(
        build.pr,
        build.owner,
        build.target,
        build.directory / PARTS / str(number) if number else build.directory,
        build.source,
        build.wishes,
        asked_at=0 if number else build.asked_at,
        easyconfigs=[each.easyconfig for each in graph.builds],
        graph=graph,
        attempt=attempt,
        part=part,
    )
    bot.store.builds.add(new)
    build.plan.parts_made += 1
    build.plan.open_parts.append(new.id)
    return new.id


def prepare_part(bot: Bot, part: Build) -> Prepared:
    assert part.part
    dependency_options(bot, part)  # it raises while all the rest would be in vain
    config, build = bot.config(), bot.store.builds.get(part.part.of)
    plan = build.plan
    assert plan
    if part.target.node_type not in config.node_types:
        raise BotError(f"The node type `{part.target.node_type}` is no longer configured.")
    if part.directory != build.directory:
        trees.remove(part.directory)
        part.directory.mkdir(parents=True)
    own, sizing, graph = slurm_options.resources_before_hook(bot, part, [])
    resources = merge(
        [each for each in own if each.name not in plan.hook_removed], plan.hook_options
    )
    options = slurm_options.all_options(config, part, [], resources)
    if build.job and build.job.cluster:
        options = merge(options, parse_options([f"--clusters={build.job.cluster}"], _GRAPH))
    if container := container_of(config, part.target.node_type):
        stack = [each for each in (plan.installpath, *map(Path, plan.present)) if each.is_dir()]
        shared = build.directory, plan.staging.parent, config.sources_dir, *stack
        container = replace(container, directories=(*container.directories, *map(str, shared)))
    plain = Prepared(plan.staging / staging.SCRIPT, options, sizing, graph, "off")
    prepared = wrapped(bot, part, plain, container)
    peaks = {each.easyconfig: each.expected_bytes or 0 for each in graph.builds}
    interval_s = None if prepared.profiler == "off" else config.profiling.interval
    staging.write_order(part, options, peaks, interval_s)
    return prepared


def dependency_options(bot: Bot, part: Build) -> list[Option]:
    """As things stand now: Slurm soon forgets a job that has ended, and then rejects its id."""
    ids = []
    for earlier in map(bot.store.builds.get, part.part.after if part.part else ()):
        if earlier.job and earlier.state in (State.HELD, *LIVE) and not earlier.cancelled_by:
            ids.append(earlier.job.id)
        elif not (earlier.succeeded or _only_lacks_its_report(earlier)):
            raise NotYetError("A job that it needs is not in the queue.")
    words = [f"--dependency=afterok:{':'.join(ids)}", "--kill-on-invalid-dep=yes"]
    return parse_options(words if ids else [], _GRAPH)


def _only_lacks_its_report(part: Build) -> bool:
    """Slurm would have started the jobs after it by now."""
    has_completed = part.record is not None and part.record.state == "COMPLETED"
    return part.state is State.ENDED and has_completed and not part.cancelled_by
