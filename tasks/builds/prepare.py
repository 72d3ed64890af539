"""Prepare a job. A build's first job makes the directory, which shows who is to build there."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tasks.bot import Bot
from tasks.builder.jobs import prepare_job
from tasks.builder.start import start
from tasks.builds.siblings import of_same_comment
from tasks.jobs.options import after_hook, all_options, of_node_type, resources_before_hook
from tasks.jobs.script import Prepared, container_of, wrapped
from tasks.site.confinement import hidden_from_jobs, script_sandbox
from tasks.site.installed import stack_of
from tools.common import trees
from tools.common.bundled import SCRIPTS
from tools.common.errors import BotError, NotYetError
from tools.common.text import clipped, first_of, visible
from tools.config.model import Config
from tools.config.values import expand
from tools.git.mirror import Mirror, step
from tools.git.run import git
from tools.hook.run import give_up_on_hanging_hook
from tools.jobdir.batch_script import directives
from tools.jobdir.config import write_job_config
from tools.model import Build, Estimate, Job, JobState, Sizing
from tools.slurm.options import Option

STOCK_SCRIPT = SCRIPTS / "bot-build.slurm"
_MAX_NAMED = 5


@dataclass(frozen=True)
class Checkout:
    # None for the bot's own builder.
    script: Path | None
    # The options of the node type, of sizing and of the rules; and what the hook made of them.
    before_hook: list[Option]
    after_hook: list[Option]
    sizing: Sizing | None
    estimate: Estimate
    # Plain text.
    warnings: list[str]


def prepare(bot: Bot, build: Build, job: Job) -> Job:
    """The job as it is stored afterwards. It can be repeated after a crash."""
    warnings = []
    if build.staging:
        prepared = prepare_job(bot, build, job)
    else:
        _wait_for_other_sync(bot, build)
        earlier = (its for _, its in of_same_comment(bot, build, job) if its.id < job.id)
        give_up_on_hanging_hook([bool(e.problem and e.problem.is_hook_timeout) for e in earlier])
        checkout = check_out(bot, build, job)
        warnings = checkout.warnings
        if checkout.script:
            prepared = for_scripts(bot, build, job, checkout)
        else:
            options = checkout.before_hook, checkout.after_hook
            prepared = prepare_job(bot, *start(bot, build, job, checkout.estimate, *options))
    with bot.store.jobs.edit(job.id) as job:
        job.options, job.pack = prepared.options, None
        job.work = replace(job.work, estimate=prepared.estimate)
        setup = job.setup
        setup.script, setup.sizing, setup.profiler = (
            prepared.script,
            prepared.sizing,
            prepared.profiler,
        )
        for warning in *warnings, prepared.warning:
            job.warn(warning)
        if setup.pack_event:
            job.state = JobState.PACKING
    return job


def _wait_for_other_sync(bot: Bot, build: Build) -> None:
    """Two in one stack would build the same."""
    if build.sync and build.sync.installs:
        earlier = (
            e for e in bot.store.builds.open() if e.id < build.id and e.sync and e.sync.installs
        )
        if stack_of(bot, build.target) in {stack_of(bot, each.target) for each in earlier}:
            raise NotYetError("An earlier sync of this stack is under way.")


def check_out(bot: Bot, build: Build, job: Job) -> Checkout:
    """Make the build's directory from nothing, and run the hook there."""
    config = bot.config()
    of_node_type(config, build.target.node_type)  # it raises if that is gone
    assert build.source
    with step("make_dirs"):
        trees.remove(build.directory)
        build.directory.mkdir(parents=True)
        mirror = Mirror(bot.store.directory, build.origin.repo)
        mirror.check_out(build.source, build.origin, build.directory, config.buildenv.clone_depth)
        warnings = list(_what_is_left_out(*mirror.left_out(build.source, build.directory)))
        write_job_config(config, build, hidden_from_jobs(config))

        has_script = os.path.lexists(build.directory / "bot" / "build.sh")
        local = local_script(config)
        in_script = directives(local) if local else []
        before, sizing, estimate = resources_before_hook(bot, build, job, in_script)

        # From here on the pull request's code may have run in the directory.
        after, script = after_hook(bot, build, before), None
        if has_script or config.buildenv.build_job_script:
            script = local or _cloned_script(config, build.directory)
    return Checkout(script, before, after, sizing, estimate, warnings)


def for_scripts(bot: Bot, build: Build, job: Job, checkout: Checkout) -> Prepared:
    assert checkout.script
    config = bot.config()
    with step("make_dirs"):
        in_script = directives(checkout.script)
        options = all_options(config, build.overrides, job, in_script, checkout.after_hook)
        plain = Prepared(checkout.script, options, checkout.sizing, checkout.estimate)
        container = container_of(config, build.target.node_type)
        return wrapped(bot, build, job, plain, container, script_sandbox(config, container))


def _what_is_left_out(submodules: list[str], lfs: list[str]) -> Iterator[str]:
    for what, paths, command in (
        ("Submodules are not checked out", submodules, "`git submodule update --init`"),
        ("LFS files are not downloaded", lfs, "`git lfs pull`"),
    ):
        shown = [f"`{clipped(visible(path), 200)}`" for path in paths[:_MAX_NAMED]]
        if names := first_of(shown, _MAX_NAMED, len(paths)):
            yield f"{what}: {names}. A `bot/build.sh` can get them with {command}."


def local_script(config: Config) -> Path | None:
    """The batch script on the bot's host; None if it comes from a git repository."""
    written = config.buildenv.build_job_script
    try:
        path = config.directory / expand(written.partition("@")[0])
    except ValueError as error:
        raise BotError(f"`build_job_script` in app.cfg can't be used: {error}.") from error
    if "@" in written:
        return None
    # A site that switched may have removed the original bot, and its script with it.
    is_stock = not written or (path.name == STOCK_SCRIPT.name and not path.exists())
    return STOCK_SCRIPT if is_stock else path


def _cloned_script(config: Config, job_directory: Path) -> Path:
    path, _, url = config.buildenv.build_job_script.partition("@")
    name = url.rstrip("/").rpartition("/")[2].rpartition(":")[2].removesuffix(".git")
    clone = job_directory / (name.strip(".") or "build-job-script")
    trees.remove(clone)
    depth = config.buildenv.clone_depth
    with step("git_clone"):
        options = ["--progress", "--no-local", *([f"--depth={depth}"] if depth else [])]
        git("clone", *options, "--", url, str(clone), cwd=config.directory)
    return clone / path.lstrip("/")
