"""Make a build's working directory, and settle how it is submitted."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from tasks.bot import Bot
from tasks.pipeline import slurm_options
from tasks.pipeline.confinement import hidden_from_jobs, image_cache, script_sandbox
from tools.common import trees
from tools.common.bundled import SCRIPTS
from tools.common.errors import BotError
from tools.common.text import clipped, visible
from tools.config.model import Config
from tools.config.values import expand
from tools.container import Container
from tools.git.mirror import Mirror, step
from tools.git.run import git
from tools.jobdir.batch_script import directives, write_batch_script
from tools.jobdir.config import write_job_config
from tools.model import Build, Graph, Profiler, Sizing
from tools.slurm.options import Option

STOCK_SCRIPT = SCRIPTS / "bot-build.slurm"
_MAX_NAMED = 5


@dataclass(frozen=True)
class Prepared:
    # None for the bot's own builder, whose jobs each get their own script and options.
    script: Path | None
    options: list[Option]
    sizing: Sizing | None
    graph: Graph
    profiler: Profiler
    warning: str = ""
    # The names of the options that the hook took away.
    hook_removed: tuple[str, ...] = ()


def prepare(bot: Bot, build: Build) -> Prepared:
    """Starts from nothing, so it can be repeated after a crash."""
    config = bot.config()
    if build.target.node_type not in config.node_types or build.source is None:
        raise BotError(f"The node type `{build.target.node_type}` is no longer configured.")
    with step("make_dirs"):
        trees.remove(build.directory)
        build.directory.mkdir(parents=True)
        mirror = Mirror(bot.store.directory, build.pr.repo)
        mirror.check_out(
            build.source, build.pr.number, build.directory, config.buildenv.clone_depth
        )
        _tell_what_is_left_out(bot, build, *mirror.left_out(build.source, build.directory))
        write_job_config(config, build, hidden_from_jobs(config))

        has_script = os.path.lexists(build.directory / "bot" / "build.sh")
        is_scripted = has_script or bool(config.buildenv.build_job_script)
        local = local_script(config)
        in_script = directives(local) if local else []
        before, sizing, graph = slurm_options.resources_before_hook(bot, build, in_script)

        # From here on the pull request's code may have run in the directory.
        resources = slurm_options.after_hook(bot, build, before)
        if not is_scripted:
            removed = {each.name for each in before} - {each.name for each in resources}
            options = slurm_options.all_options(config, build, [], resources)
            return Prepared(
                None, options, sizing, graph, "off", hook_removed=tuple(sorted(removed))
            )
        site_script = local or _cloned_script(config, build.directory)
        options = slurm_options.all_options(config, build, directives(site_script), resources)
        container = container_of(config, build.target.node_type)
        return wrapped(bot, build, Prepared(site_script, options, sizing, graph, "off"), container)


def _tell_what_is_left_out(bot: Bot, build: Build, submodules: list[str], lfs: list[str]) -> None:
    kinds = [
        ("Submodules are not checked out", submodules, "`git submodule update --init`"),
        ("Of LFS files there are only the pointers", lfs, "`git lfs pull`"),
    ]
    for what, paths, command in filter(lambda kind: kind[1], kinds):
        names = ", ".join(f"`{clipped(visible(path), 200)}`" for path in paths[:_MAX_NAMED])
        more = f" and {len(paths) - _MAX_NAMED} more" if paths[_MAX_NAMED:] else ""
        warning = f"{what}: {names}{more}. A `bot/build.sh` can get them with {command}."
        with bot.store.builds.edit(build.id) as stored:
            stored.warnings += [warning] if warning not in stored.warnings else []


def wrapped(bot: Bot, build: Build, plain: Prepared, container: Container | None) -> Prepared:
    """With a profiler, and the batch script that runs `plain.script`."""
    assert plain.script
    options, interval_s = plain.options, bot.config().profiling.interval
    profiler, warning = slurm_options.choose_profiler(bot, build, options)
    if profiler in ("slurm", "both"):
        options = slurm_options.with_slurm_profiling(options, interval_s, bot.scheduler.gathering)
    script = write_batch_script(
        build.directory,
        plain.script,
        None if profiler == "off" else interval_s,
        marks_only=profiler == "slurm",
        container=container,
        options=options,
        # The bot's own builder confines each easyconfig by itself.
        sandbox=None if build.part else script_sandbox(bot.config(), container),
    )
    return replace(plain, script=script, options=options, profiler=profiler, warning=warning)


def container_of(config: Config, node_type: str) -> Container | None:
    node, site = config.node_types[node_type], config.buildenv
    if not node.container:
        return None
    directories = site.shared_fs_path, site.build_logs_dir, site.local_tmp, site.container_cachedir
    return Container(
        node.container,
        cache_directory=image_cache(config),
        binds=node.container_binds,
        directories=tuple(filter(None, directories)),
        site_script=site.site_config_script,
        modules=tuple(site.load_modules.replace(",", " ").split()),
        http_proxy=site.http_proxy,
        https_proxy=site.https_proxy,
    )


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
