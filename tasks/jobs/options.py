"""The Slurm options of a job, layer by layer. Later ones win."""

import logging
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tasks.bot import Bot
from tasks.jobs.cores import decides_cores, without_sized_cores
from tasks.jobs.sizing import size, with_expectations
from tasks.site.changes import robot_paths_for, search_of
from tasks.site.overrides import override_options
from tools.common.errors import BotError
from tools.config.model import Config
from tools.git.mirror import Mirror
from tools.hook.job import Job as HookJob
from tools.hook.run import run_hook
from tools.jobdir.job_links import origin_directory
from tools.model import Build, Estimate, Job, Overrides, Profiler, Sizing
from tools.slurm.gathering import Gathering
from tools.slurm.options import (
    Layer,
    Option,
    adopt,
    as_text,
    merge,
    parse_options,
    requested,
    value_of,
)
from tools.slurm.rules import largest_win, matching_options

log = logging.getLogger(__name__)

_LOG_OPTIONS = ("output", "error", "open-mode")
_SURVEY_MINUTES = 30
_DEFAULTS = "--time=24:00:00 --job-name=eessi-bot"


def of_node_type(config: Config, name: str) -> list[Option]:
    if name not in config.node_types:
        raise BotError(f"The node type `{name}` is no longer configured.")
    return parse_options(config.node_types[name].slurm_params, f"node type {name}")


def resources_before_hook(
    bot: Bot, build: Build, job: Job, in_script: list[str]
) -> tuple[list[Option], Sizing | None, Estimate]:
    """The options of the node type, of sizing and of the rules; and what earlier builds suggest."""
    config, name = bot.config(), build.target.node_type
    of_node = of_node_type(config, name)
    context = all_options(config, build.overrides, job, in_script, of_node)
    ruled = matching_options(config.submit_rules, job.work.easyconfigs or job.work.tests, name)
    # A rule may choose another partition, or other cores.
    ruled_context = merge(context, largest_win(ruled, context))
    sizing = None if job.attempt else size(bot, build, job, ruled_context)
    is_applied = config.sizing.mode == "apply" and not job.setup.is_unsized
    sized = sizing.options if sizing and is_applied else ()
    if job.work.only_surveys:
        # A brief job finds a gap in the queue sooner.
        is_long = (requested(context).time_limit_s or math.inf) > _SURVEY_MINUTES * 60
        sized = tuple(parse_options([f"--time={_SURVEY_MINUTES}"] * is_long, "the bot"))
    resources = merge(of_node, largest_win([*ruled, *sized], context))
    return resources, sizing, with_expectations(bot, job, name, ruled_context)


def after_hook(
    bot: Bot, build: Build, options: list[Option], added: Sequence[str] | None = None
) -> list[Option]:
    """The job directory must be ready. `added` takes the place of its diff."""
    config = bot.config()
    if not config.buildenv.allow_update_submit_opts:
        return options
    search = search_of(bot)
    with _hook_directory(bot, build) as repository_dir:
        result = run_hook(
            _job_for_hook(config, build, options),
            site_dir=config.path and config.directory,
            repository_dir=repository_dir,
            timeout_s=config.buildenv.submit_opts_timeout,
            sandbox=config.buildenv.submit_opts_sandbox,
            hidden=search.hidden,
            easystack_globs=config.buildenv.easystacks,
            robot_paths=robot_paths_for(config, build.target),
            easyconfig_cache=search.cache,
            added=added,
        )
    if result is None:
        return options
    log.info("%s: the %s's hook printed %r", build, result.origin, result.output[-2000:])
    adopted = adopt(options, result.options, Layer.HOOK)
    if decides_cores([each for each in adopted if each.source == Layer.HOOK]):
        return without_sized_cores(merge(adopted), of_node_type(config, build.target.node_type))
    return adopted


def all_options(
    config: Config, overrides: Overrides, job: Job, in_script: list[str], resources: list[Option]
) -> list[Option]:
    """Those whose source is the script take effect from the script, and are only for the record."""
    site = config.buildenv
    site_options = parse_options(site.slurm_params, "the site")
    hand_over = "--hold"
    if site.job_handover_protocol == "delayed_begin":
        # Only a repository's scripts read the metadata, which the delay is for.
        hand_over = "" if job.work.is_surveyed else f"--begin=now+{config.begin_delay_s}"
        site_options = [option for option in site_options if option.name != "hold"]
    return merge(
        parse_options(_DEFAULTS, "the bot"),
        parse_options(in_script, Layer.SCRIPT),
        _from_environment(),
        site_options,
        parse_options(hand_over, "the hand-over"),
        resources,
        parse_options([f"--job-name={site.job_name}"] if site.job_name else [], "the site"),
        override_options(overrides),
        job.attempt.options if job.attempt else (),
    )


def choose_profiler(
    bot: Bot, build: Build, job: Job, options: list[Option]
) -> tuple[Profiler, str]:
    """The profiler, and a warning if it is not the one that the site asked for."""
    settings = bot.config().profiling
    overrides = build.overrides.profile, bot.profile, settings.mode != "off"
    if not next(each for each in overrides if each is not None):
        return "off", ""
    # Slurm's profile is of the whole allocation.
    if settings.mode == "sampler" or job.setup.pack_event:
        return "sampler", ""
    try:
        if value_of(options, "clusters") and settings.merge == "host":
            problem: str | None = "the job goes to another cluster"
        else:
            problem = bot.scheduler.profiler_problem(merged_here=settings.merge == "host")
    except BotError as error:
        problem = error.message.rstrip(".")
    if problem is None:
        # Slurm's profile sees every node, but neither GPUs nor the CPU time of brief processes.
        return "slurm" if settings.mode == "slurm" else "both", ""
    warning = f"The bot's sampler is used instead of Slurm's profiler: {problem}."
    return "sampler", warning if settings.mode == "slurm" else ""


def with_slurm_profiling(
    options: list[Option], interval_s: float, gathering: Callable[[str], Gathering]
) -> list[Option]:
    """A site's own frequencies for other kinds of data stay."""
    # Slurm rejects a job that asks to be sampled more rarely than the cluster's jobs are.
    cluster = (value_of(options, "clusters") or "").partition(",")[0]
    interval_s = min(interval_s, gathering(cluster).interval_s or interval_s)
    others = (value_of(options, "acctg-freq") or "").split(",")
    kept = [each for each in others if "=" in each and not each.startswith("task=")]
    frequencies = ",".join([f"task={math.ceil(interval_s)}", *kept])
    words = ["--profile=task", f"--acctg-freq={frequencies}"]
    return merge(options, parse_options(words, "profiling"))


def _from_environment() -> list[Option]:
    """sbatch would obey these anyway. The bot has to know where the log is."""
    names = {name: f"SBATCH_{name.upper().replace('-', '_')}" for name in _LOG_OPTIONS}
    words = [f"--{name}={os.environ[each]}" for name, each in names.items() if os.environ.get(each)]
    return parse_options(words, "the bot's environment")


def _job_for_hook(config: Config, build: Build, options: list[Option]) -> HookJob:
    target = build.target
    return HookJob(
        working_dir=str(build.directory),
        arch_target=target.node_type if config.is_legacy else target.node_arch,
        repo_id=target.repo_id,
        slurm_opts=as_text(options),
        year_month=origin_directory(build).parent.name,
        pr_id=build.origin.directory_name,
        accelerator=target.accelerator_pattern,
        owner=build.owner,
        submit_args=" ".join(build.overrides.submit_args),
    )


@contextmanager
def _hook_directory(bot: Bot, build: Build) -> Iterator[Path]:
    if bot.config().buildenv.submit_opts_source == "pr" or build.source is None:
        yield build.directory
        return
    with tempfile.TemporaryDirectory(dir=bot.store.directory, prefix="base-") as directory:
        Mirror(bot.store.directory, build.origin.repo).export(
            build.source.base_sha, Path(directory)
        )
        yield Path(directory)
