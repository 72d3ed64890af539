"""Checks of Slurm: its commands, each node type, accounting and profiling."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from tasks.admin.doctor.host import nearest_existing
from tasks.builds.prepare import local_script
from tasks.jobs.options import all_options, of_node_type, with_slurm_profiling
from tools.common import safe_files
from tools.common.errors import BotError
from tools.common.finding import CheckWarning, Finding, tried
from tools.config.model import Config
from tools.jobdir.batch_script import directives
from tools.model import Job, Overrides
from tools.scheduler.slurm import Slurm
from tools.slurm.client import Client, NoAccountingError
from tools.slurm.options import Option, as_text, requested, value_of
from tools.slurm.values import format_time_limit, parse_time_limit

_REACH_SLURM = "Run the bot on a host from which this account can use Slurm."


def findings(config: Config) -> Iterator[Finding]:
    slurm = config.slurm
    yield tried("Slurm commands", partial(_commands, config))
    controller = tried("scontrol", partial(_controller, slurm), _REACH_SLURM)
    queue = tried("squeue", partial(_queue, slurm), _REACH_SLURM)
    yield from (controller, queue)
    if controller.status == queue.status == "failed":
        # Each further call would wait for the same timeout.
        yield Finding("node types", "skipped", "These and all further checks need Slurm.")
        return
    for name in config.node_types:
        yield tried(f"node type {name}", partial(_node_type, config, slurm, name))
    yield tried("accounting", partial(_accounting, slurm), "Ask the cluster's admins about sacct.")
    yield tried("profiling", partial(_profiling, config), _REACH_SLURM)


def _commands(config: Config) -> str:
    programs = {
        "submit_command": config.buildenv.submit_command[0],
        "cancel_command": config.buildenv.cancel_command[0],
        "poll_command": config.job_manager.poll_command[0],
        "scontrol_command": config.job_manager.scontrol_command[0],
    }
    if missing := {key: name for key, name in programs.items() if not shutil.which(name)}:
        raise BotError(
            f"There is no program `{'`, `'.join(missing.values())}`.",
            f"Fix the `PATH`, or give the full path in `{'`, `'.join(missing)}`.",
        )
    return f"Found `{'`, `'.join(dict.fromkeys(programs.values()))}`."


def _controller(slurm: Client) -> str:
    settings = slurm.settings()
    return f"`{settings.get('ClusterName')}` runs Slurm {settings.get('SLURM_VERSION')}."


def _queue(slurm: Client) -> str:
    return f"Jobs of the submitting account that it lists: {len(slurm.queue('', slurm.own_jobs))}."


def _node_type(config: Config, slurm: Client, name: str) -> str:
    directory = nearest_existing(config.buildenv.jobs_base_dir)
    if not directory.is_dir():
        directory = config.directory
    options = job_options(config, name, directory)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            script = Path(scratch, "nothing.sh")
            safe_files.write(script, b"#!/bin/bash\ntrue\n")
            script.parent.chmod(0o755)  # `submit_command` may switch to another account
            partition = slurm.test_submission(options, directory, script)
    except BotError as error:
        fix = f"Correct its `slurm_params`, or the site's. The options were `{as_text(options)}`."
        raise BotError(error.message, error.hint or fix, error.detail) from error
    _check_partition(slurm, options, value_of(options, "partition") or partition)
    return f"Slurm accepts `{as_text(options)}`."


def job_options(config: Config, name: str, directory: Path) -> list[Option]:
    """The Slurm options of a real build, without what a pull request or a command may add."""
    in_script: list[str] = []
    with suppress(BotError):  # The script has a check of its own.
        script = local_script(config)
        in_script = directives(script) if script else []
    options = all_options(
        config, Overrides(), Job(directory), in_script, of_node_type(config, name)
    )
    out_of_reach = value_of(options, "clusters") and config.profiling.merge == "host"
    if config.profiling.mode in ("auto", "slurm") and not out_of_reach:
        with suppress(BotError):  # Profiling has a check of its own.
            if not _profiler_problem(config):
                return with_slurm_profiling(
                    options, config.profiling.interval, config.slurm.gathering
                )
    return options


def _check_partition(slurm: Client, options: list[Option], partitions: str) -> None:
    """Unless `EnforcePartLimits` is set, Slurm accepts jobs that it will never start."""
    try:
        groups = slurm.node_groups(value_of(options, "clusters") or "")
    except BotError as error:
        message = f"Slurm accepts the job, but its partition's limit is unknown: {error.message}"
        raise CheckWarning(message, "Check that `sinfo` works.", error.detail) from error
    groups = [group for group in groups if group.partition in partitions.split(",")]
    least = value_of(options, "time-min")
    asked_s = parse_time_limit(least) if least else requested(options).time_limit_s
    limits = [group.time_limit_s for group in groups if group.time_limit_s]
    if asked_s and groups and len(limits) == len(groups) and asked_s > max(limits):
        source = next(option.source for option in options if option.name == "time")
        limit = format_time_limit(max(limits))
        # A QOS can lift the limit, and sinfo does not tell.
        raise (CheckWarning if value_of(options, "qos") else BotError)(
            f"The job would wait for ever: {source} asks for {format_time_limit(asked_s)}, "
            f"and partition `{partitions}` allows {limit}.",
            f"Set `--time={limit}` in the node type's `slurm_params`, unless a QOS allows more.",
        )
    if groups and not any(group.is_up for group in groups):
        raise CheckWarning(f"Partition `{partitions}` is not up.", "Jobs will wait until it is.")


def _accounting(slurm: Client) -> str:
    try:
        list(slurm.records(slurm.own_jobs, since=time.time()))
    except NoAccountingError:
        raise CheckWarning(
            "There is no `sacct` or no accounting, so reports say less about a job's end and use.",
            "Ask the cluster's admins for slurmdbd, and put `sacct` on the `PATH`.",
        ) from None
    if slurm.settings().get("JobAcctGatherType", "").endswith(("/none", "(null)")):
        raise CheckWarning(
            "`sacct` answers, but the cluster does not measure the CPU and memory that jobs use.",
            "Ask the cluster's admins to set `JobAcctGatherType`.",
        )
    return "`sacct` answers, and the cluster measures what jobs use."


def _profiling(config: Config) -> str:
    mode = config.profiling.mode
    sampler = "The bot's sampler is used, which needs `python3` on the nodes"
    if mode == "off":
        return "It is off, unless a command asks for it."
    if mode == "sampler":
        return f"{sampler}."
    problem = _profiler_problem(config)
    if problem and mode == "slurm":
        raise CheckWarning(
            f"{sampler}, since {problem}.",
            "Fix that, or under `[profiling]` set `merge = job` or `mode = auto`.",
        )
    return f"{sampler}, since {problem}." if problem else "Slurm's HDF5 profiles can be used."


def _profiler_problem(config: Config) -> str | None:
    merged_here = config.profiling.merge == "host"
    return Slurm(lambda: config.slurm).profiler_problem(merged_here=merged_here)
