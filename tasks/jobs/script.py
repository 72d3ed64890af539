"""A job's batch script, with its profiler and its container."""

from dataclasses import dataclass, replace
from pathlib import Path

from tasks.bot import Bot
from tasks.jobs.options import choose_profiler, with_slurm_profiling
from tasks.site.confinement import image_cache
from tools.config.model import Config
from tools.container import Container
from tools.jobdir.batch_script import write_batch_script
from tools.jobdir.sandbox import JobSandbox
from tools.model import Build, Estimate, Job, Profiler, Sizing
from tools.slurm.options import Option


@dataclass(frozen=True)
class Prepared:
    """All that it takes to submit a job."""

    script: Path
    options: list[Option]
    sizing: Sizing | None
    # With what earlier builds took.
    estimate: Estimate
    profiler: Profiler = "off"
    warning: str = ""


def wrapped(
    bot: Bot,
    build: Build,
    job: Job,
    plain: Prepared,
    container: Container | None,
    sandbox: JobSandbox | None,
) -> Prepared:
    """With a profiler, and the batch script that runs `plain.script`."""
    options, interval_s = plain.options, bot.config().profiling.interval
    profiler, warning = choose_profiler(bot, build, job, options)
    if profiler in ("slurm", "both"):
        options = with_slurm_profiling(options, interval_s, bot.scheduler.gathering)
    script = write_batch_script(
        job.directory,
        plain.script,
        None if profiler == "off" else interval_s,
        marks_only=profiler == "slurm",
        container=container,
        options=options,
        sandbox=sandbox,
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
