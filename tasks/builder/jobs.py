"""One job of a graph: its row in the store, its directory and its options."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot
from tasks.jobs.dependencies import GRAPH, dependency_options
from tasks.jobs.options import after_hook, all_options, resources_before_hook
from tasks.jobs.script import Prepared, container_of, wrapped
from tools.builder.staging import SCRIPT, write_order
from tools.common import trees
from tools.config.model import Config
from tools.container import Container
from tools.model import Attempt, Build, Estimate, Expected, Installation, Job, Staging, Work
from tools.slurm.options import Option, merge, parse_options

JOBS = "_bot_jobs"
# With it, Slurm starts a pull request's jobs before a sync's.
_NICE = 1000


def max_jobs(bot: Bot) -> int:
    """Local processes have no scheduler that would share the machine among them."""
    return bot.config().easybuild.max_jobs if bot.scheduler.has_steps else 1


def is_strict_sync(bot: Bot, build: Build) -> bool:
    """Whether what fails the tests is left out, and the rest installed."""
    return bool(build.sync) and bot.config().deploycfg.require_tests


def add_job(bot: Bot, build: Build, work: Work, attempt: Attempt | None = None) -> Job:
    job = Job(build.directory / JOBS / str(bot.store.jobs.count_of(build.id)), work, attempt)
    bot.store.jobs.add(build.id, job)
    return job


def add_job_for(
    bot: Bot,
    build: Build,
    installations: Sequence[Installation],
    after: Sequence[int] = (),
    attempt: Attempt | None = None,
) -> None:
    """Call it inside a transaction."""
    expected = tuple(Expected(e.easyconfig, (), e.reason, e.software) for e in installations)
    work = Work(
        named=tuple(each.easyconfig for each in installations),
        estimate=Estimate(expected, is_complete=True),
        after=tuple(after),
        is_surveyed=True,
        is_parallel=max_jobs(bot) == 1 and len(installations) > 1,
    )
    job = add_job(bot, build, work, attempt)
    for each in installations:
        each.job_id = job.id
    bot.store.installations.save(installations)


def prepare_job(bot: Bot, build: Build, job: Job) -> Prepared:
    config, staging = bot.config(), build.staging
    assert staging
    dependency_options(bot, job)  # it raises while all the rest would be in vain
    own, sizing, estimate = resources_before_hook(bot, build, job, [])
    # A sync is too large for one answer of the hook, so each job stands for a pull request.
    is_asked = build.sync and job.work.is_surveyed
    named = job.work.named or job.work.tests
    own = after_hook(bot, build, own, named) if is_asked else with_hook(staging, own)
    options = all_options(config, build.overrides, job, [], own)
    if build.sync and build.sync.installs:
        # Among its own, those on the longest chain start first.
        rank = min((each.batch for each in bot.store.installations.of_job(job.id)), default=0)
        options = merge(parse_options([f"--nice={_NICE + rank}"], "the sync"), options)
    if job.directory != build.directory:
        trees.remove(job.directory)
        job.directory.mkdir(parents=True)
        if cluster := bot.store.jobs.cluster_of(build.id):
            options = merge(options, parse_options([f"--clusters={cluster}"], GRAPH))
    plain = Prepared(staging.directory / SCRIPT, options, sizing, estimate)
    # The job confines each easyconfig by itself.
    prepared = wrapped(bot, build, job, plain, container_for(config, build), sandbox=None)
    peaks = {each.easyconfig: each.expected_bytes or 0 for each in estimate.builds}
    interval_s = None if prepared.profiler == "off" else config.profiling.interval
    write_order(job, options, peaks, interval_s, is_strict_sync(bot, build))
    return prepared


def container_for(config: Config, build: Build) -> Container | None:
    staging, container = build.staging, container_of(config, build.target.node_type)
    if not (staging and container):
        return None
    stack = [each for each in (staging.installpath, *map(Path, staging.present)) if each.is_dir()]
    shared = [build.directory, staging.directory.parent, *stack]
    shared += [config.sources_dir, config.failed_builds_dir]
    return replace(container, directories=(*container.directories, *map(str, shared)))


def with_hook(staging: Staging, options: Sequence[Option]) -> list[Option]:
    """The hook runs once, and what it has changed applies to every job."""
    kept = [each for each in options if each.name not in staging.hook_removed]
    return merge(kept, staging.hook_options)
