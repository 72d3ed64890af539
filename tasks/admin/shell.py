"""`eessi-bot shell`: a shell on a node, in one build's view of the stack."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from tasks.builder.jobs import container_for
from tools.builder import staged
from tools.builder.staging import SCRIPT
from tools.comments.easyconfigs import names, short_name
from tools.common import process
from tools.common.environment import job_environment
from tools.common.errors import BotError
from tools.config.model import Config
from tools.container import write_launcher
from tools.model import Build, Installation, Job, Staging
from tools.slurm.client import Client
from tools.slurm.options import Layer, Option, merge, parse_options, requested
from tools.store.tables import Tables

_MOST_MINUTES = 120
# What a job's node and its resources depend on. The others are for batch jobs, or for the bot.
_OF_THE_NODE = """clusters account partition qos reservation constraint nodelist exclude exclusive
    gres gpus gpus-per-node gpus-per-task mem mem-per-cpu mem-per-gpu tmp licenses hint
    threads-per-core wckey""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Visit:
    """All that it takes to open the shell."""

    directory: Path
    words: tuple[str, ...]
    # None for a build that has run without Slurm.
    slurm_options: tuple[str, ...] | None


_VISIT = TypeAdapter(Visit)


def write_visit(path: Path, plan: Visit) -> None:
    """For `eessi-bot try`, whose store does not outlast it."""
    path.write_bytes(_VISIT.dump_json(plan))


def read_visit(path: Path) -> Visit:
    try:
        return _VISIT.validate_json(path.read_bytes())
    except ValidationError:
        raise BotError(
            f"`{path}` describes no shell.", "Give a job's id, or the file that `try` has named."
        ) from None


def job_named(store: Tables, name: str) -> Job:
    jobs = store.jobs.named(name)
    if not jobs:
        raise BotError(f"The bot has no job `{name}`.", "`eessi-bot builds` lists its builds.")
    return max(jobs, key=lambda each: each.id)


def plan_visit(config: Config, store: Tables, job: Job, easyconfig: str, on_slurm: bool) -> Visit:
    """A build's first job stands for all of it, and any other for those that it has begun."""
    build = store.builds.get(job.build_id)
    staging, everything = _staging_of(build, job), store.installations.of(build.id)
    own = [each for each in everything if each.job_id == job.id]
    if easyconfig:
        own = _named(everything, easyconfig)
    elif job.directory == build.directory or not any(each.job_name for each in own):
        own = everything
    failed = next((e for e in own if e.stage == "failed" and e.job_name and not e.digest), None)
    built = [each for each in own if each.digest]
    if not (failed or built):
        raise BotError(
            f"Job {job.name} has no built or failed easyconfig yet.",
            f"`eessi-bot builds` shows the state of its build, number {build.id}.",
        )
    for each in everything:
        if each.digest and not (each.live or Path(each.directory).exists()):
            raise BotError(staged.gone(each.module).message, "Build it again.")
    asked_for = [each for each in built if each.reason != "dependency"] or built
    order = {"failed": failed and failed.easyconfig, "load": [e.easyconfig for e in asked_for]}
    words = ["bash", str(staging.directory / SCRIPT), "--shell", json.dumps(order)]
    if container := container_for(config, build):
        words = [str(write_launcher(staging.directory, container)), "--", *words]
    options = _options(staging, store.jobs.get(failed.job_id) if failed else job)
    return Visit(staging.directory, tuple(words), options if on_slurm else None)


def visit(slurm: Client, plan: Visit, slurm_params: str, command: Sequence[str]) -> int:
    """Returns the exit status of the shell or the command."""
    words = [*plan.words, *command]
    if plan.slurm_options is None:
        return process.run_attached(words, plan.directory, job_environment())
    options = merge(
        parse_options(plan.slurm_options, "the build"),
        parse_options(slurm_params, "--slurm-params"),
    )
    has_terminal = not command and sys.stdin.isatty()
    return slurm.run_attached(options, plan.directory, words, has_terminal=has_terminal)


def _staging_of(build: Build, job: Job) -> Staging:
    if not build.staging:
        raise BotError(
            f"Job {job.name} has run `bot/build.sh`. Only the bot's own builder has a shell.",
            f"Its files are in `{build.directory}`.",
        )
    if not (build.staging.directory.is_dir() and (build.directory / "cfg").is_dir()):
        raise BotError(f"The files of job {job.name} have been cleaned up.", "Build it again.")
    if not (build.staging.directory / "builder" / "shell.py").exists():
        raise BotError(f"Job {job.name} is from a release that had no shell.", "Build it again.")
    return build.staging


def _named(installations: Sequence[Installation], word: str) -> list[Installation]:
    word = word.removesuffix(".eb").casefold()
    found = [
        each
        for each in installations
        if word in (short_name(each.easyconfig).casefold(), each.module.casefold())
        or (each.software and word == each.software.name.casefold())
    ]
    if not found:
        known = names([each.easyconfig for each in installations], 10)
        raise BotError(f"That build has no easyconfig `{word}`.", known and f"It has {known}.")
    return found


def _options(staging: Staging, job: Job) -> tuple[str, ...]:
    """Those of the job, but as one task, and with room for more than sizing has foreseen."""
    own: list[Option] = [each for each in job.options if each.source != Layer.SIZING]
    options = merge(staging.options, own)
    minutes = min(_MOST_MINUTES, (requested(staging.options).time_limit_s or 10**9) // 60)
    # Without a number, the shell gets all cores of an exclusive node.
    cpus = requested(options).cpus
    return (
        *(each.argument for each in options if each.name in _OF_THE_NODE),
        *("--nodes=1", "--ntasks=1", *([f"--cpus-per-task={cpus}"] if cpus else [])),
        *(f"--time={max(1, minutes)}", "--job-name=eessi-bot-shell"),
    )
