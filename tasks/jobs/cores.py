"""Whether a job may get fewer cores than its node type gives, and with which options."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from tasks.bot import Bot
from tasks.site.overrides import override_options
from tools.config.model import Config
from tools.model import Build, Job, Software
from tools.slurm.cores import CORE_OPTIONS, FIXING_OPTIONS, gives_cores_as_tasks, options_for_cores
from tools.slurm.options import Layer, Option, merge, requested, value_of
from tools.slurm.rules import matching_options

# Whoever sets one of these counts on the node type's cores.
_DECIDING = {*CORE_OPTIONS, *FIXING_OPTIONS, "nodes", "mem-per-cpu"}
_WITHOUT_MPI = {"", "GCCcore", "GCC", "gfbf", "intel-compilers", "iimkl", "LLVM"}


@dataclass(frozen=True)
class CoreChoices:
    # By a number of cores: the options that ask for it.
    options: dict[int, list[Option]]
    # The share by which the job can take longer without delaying its build.
    slack: float = 0


def core_choices(
    bot: Bot, build: Build, job: Job, software: Sequence[Software], context: Sequence[Option]
) -> CoreChoices:
    """`context` is what the job would get otherwise."""
    overruling = overruling_options(bot.config(), build, job)
    # MPI gives a test one slot for each task.
    uses_mpi = any(each.toolchain.rpartition("-")[0] not in _WITHOUT_MPI for each in software)
    if (
        decides_cores(overruling)
        or value_of(context, "mem") == "0"
        or (uses_mpi and gives_cores_as_tasks(context))
        or not _builds_only_known_ones_in_turn(bot, build, job)
    ):
        return CoreChoices({})
    fewer = (2**power for power in range(((requested(context).cpus or 1) - 1).bit_length()))
    found = {cores: options_for_cores(context, cores, Layer.SIZING) for cores in fewer}
    slack = min((each.slack for each in bot.store.installations.of_job(job.id)), default=0)
    # Someone's own time limit has no room for a slower build.
    slack = 0 if value_of(overruling, "time") else slack
    return CoreChoices({cores: its for cores, its in found.items() if its}, slack)


def overruling_options(config: Config, build: Build, job: Job) -> list[Option]:
    """Those of the rules, of the command, and of the hook if it has run already."""
    ruled = matching_options(config.submit_rules, job.work.easyconfigs, build.target.node_type)
    hooked = build.staging.hook_options if build.staging else ()
    return [*ruled, *hooked, *override_options(build.overrides)]


def decides_cores(options: Sequence[Option]) -> bool:
    return any(each.name in _DECIDING for each in options)


def sized_cores(options: Sequence[Option]) -> list[Option]:
    return [each for each in options if each.name in CORE_OPTIONS and each.source == Layer.SIZING]


def without_sized_cores(options: Sequence[Option], of_node: Sequence[Option]) -> list[Option]:
    sized = sized_cores(options)
    replaced = [each for each in of_node if each.name in {one.name for one in sized}]
    return merge(replaced, [each for each in options if each not in sized])


def _builds_only_known_ones_in_turn(bot: Bot, build: Build, job: Job) -> bool:
    """Nothing is known of the cores for other work, such as a repository's own test step."""
    if job.work.is_parallel or not job.work.estimate.is_complete:
        return False
    if build.staging:
        return True
    config, scripts = bot.config(), build.directory / "bot"
    if config.buildenv.build_job_script or os.path.lexists(scripts / "build.sh"):
        return build.overrides.skips_tests or not os.path.lexists(scripts / "test.sh")
    return config.easybuild.max_jobs > 1
