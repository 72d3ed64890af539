"""From what `eessi-bot run` was asked to what it will submit. Nothing is written here."""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tasks.runs.follow import find_run, is_over
from tools import container
from tools.common import units
from tools.common.errors import BotError
from tools.container import Container
from tools.runs import allocation, capacity, task_list
from tools.runs.directory import DEFAULT_PARENT, Mode, Submission, known_fields
from tools.runs.mistakes import likely_mistakes, refuse_quoted_command
from tools.runs.parameters import Batch
from tools.runs.results import Results
from tools.runs.task_list import Task
from tools.slurm.client import Client
from tools.slurm.gathering import gathering_of
from tools.slurm.options import Option, merge, parse_options, value_of
from tools.slurm.values import parse_time_limit


@dataclass(frozen=True)
class RunRequest:
    command: Sequence[str] = ()
    batch: Batch = field(default_factory=Batch)
    job_file: Path | None = None
    rerun: str | None = None
    # By sbatch's long names.
    flags: Mapping[str, object] = field(default_factory=dict)
    slurm_params: str = ""
    task_time: str | None = None
    retries: int | None = None
    fail_fast: bool | None = None
    compact: bool = False
    array: bool | None = None
    launcher: str | None = None
    local: bool = False
    image: str | None = None
    image_cache: Path | None = None
    binds: Sequence[str] = ()
    directory: Path | None = None


@dataclass(frozen=True)
class PreparedRun:
    tasks: Sequence[Task]
    submission: Submission
    # What sbatch gets, or would get if there were Slurm.
    options: Sequence[Option]
    container: Container | None
    directory: Path | None
    # How many run at once. None for an array without a throttle.
    slots: int | None
    notes: Sequence[str]


def prepare_run(request: RunRequest) -> PreparedRun:
    """Refuses what contradicts itself, or could never start."""
    given = allocation.given_options(request.flags, request.slurm_params)
    directory = request.directory
    if request.rerun is not None:
        directory, tasks, before = _left_over(request, request.rerun)
    else:
        tasks, before = _new_tasks(request)
    asked = merge(parse_options(before.options, "the earlier run"), given)
    mode = _mode(request, before.mode)
    allocation.check_options(asked, mode)
    image = _container(request, before)
    if image:
        container.check(image, (directory or DEFAULT_PARENT).absolute())

    numbers = [task.number for task in tasks]
    options = allocation.for_array(asked, numbers) if mode == "array" else asked
    options = allocation.with_task_count(options)
    shape = allocation.shape_of(asked)
    slots = shape.tasks if mode == "array" else shape.slots
    notes = [*likely_mistakes(request.command, request.batch, tasks[0])] if request.command else []
    cards: list[str] = []
    settings: dict[str, str] = {}
    if request.local or not capacity.has_slurm():
        mode, cores = "local", len(os.sched_getaffinity(0))
        by_default = max(1, cores // (shape.cpus_per_task or 1))
        slots = min(len(tasks), shape.slots if shape.tasks or shape.per_node else by_default)
        why = "" if request.local else "There is no Slurm here. "
        notes.append(f"{why}The tasks run on this machine, without Slurm's limits.")
        if each := allocation.gpus_per_task(asked):
            cards = _cards_by_slot(each)[:slots]
            slots = len(cards) or slots
            notes += [] if cards else ["It has too few GPUs, so the tasks get none of their own."]
    elif tasks:
        settings = _check_cluster(options, numbers, mode)
        if mode != "array":
            notes += _notes_on_slots(shape, len(tasks))
    submission = replace(
        before,
        number=before.number + 1,
        mode=mode,
        count=len(tasks),
        options=[option.argument for option in asked],
        guards_memory=mode == "packed" and gathering_of(settings).limits_summed_rss,
        job_id="",
        cards=cards,
        task_time_s=before.task_time_s
        if request.task_time is None
        else parse_time_limit(request.task_time),
        retries=before.retries if request.retries is None else request.retries,
        fail_fast=before.fail_fast if request.fail_fast is None else request.fail_fast,
    )
    return PreparedRun(tasks, submission, options, image, directory, slots, notes)


def _new_tasks(request: RunRequest) -> tuple[list[Task], Submission]:
    """The tasks of a new run, and a submission number 0 from which the first one is derived."""
    start = Submission(0, "packed", 0, str(Path.cwd()), compact=request.compact)
    if request.job_file is None:
        if not request.command:
            raise BotError(
                "There is nothing to run.", "Give a command after `--`, `--job-file` or `--rerun`."
            )
        if not request.image:  # an image has other programs
            refuse_quoted_command(request.command)
        return task_list.from_command(request.command, request.batch), start
    if request.command or request.batch:
        other = "a command" if request.command else "`--batch-parameter` and the like"
        raise BotError(
            f"`--job-file` lists whole commands, so it can't go with {other}.", "Keep one."
        )
    path = request.job_file
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise BotError(f"The job file `{path}` can't be read: {error.strerror}.") from error
    tasks = task_list.from_job_file(content, str(path))
    variables = {
        "LAUNCHER_NJOBS": str(tasks[-1].number),
        "LAUNCHER_JOB_FILE": str(path.absolute()),
        "LAUNCHER_WORKDIR": start.work_dir,
    }
    return tasks, replace(start, variables=variables)


def _left_over(request: RunRequest, target: str) -> tuple[Path, list[Task], Submission]:
    if request.command or request.batch or request.job_file or request.directory:
        raise BotError(
            "`--rerun` takes its tasks and its directory from the earlier run.",
            "Leave out the command, `--batch-parameter`, `--job-file` and `--directory`.",
        )
    if request.compact:
        raise BotError("A rerun keeps the layout of its run.", "Leave out `--compact`.")
    run = find_run(target)
    results = Results(run)
    if not is_over(run, results.submission):
        raise BotError(
            f"The run in `{run.path}` has not ended, so some tasks would run twice.",
            "Wait for it with `eessi-bot follow`, or cancel it.",
        )
    left = [each.task for each in results.read(job_is_over=True) if each.state != "succeeded"]
    return run.path, left, results.submission


def _mode(request: RunRequest, before: Mode) -> Mode:
    ways = {"--array": request.array, "--launcher": request.launcher, "--local": request.local}
    if len(chosen := [flag for flag, is_given in ways.items() if is_given]) > 1:
        raise BotError(
            f"`{chosen[0]}` and `{chosen[1]}` are two ways to run the tasks.", "Keep one."
        )
    if request.array or (before == "array" and not chosen and request.array is None):
        return "array"
    if request.launcher == "tacc" or (before == "tacc" and not chosen):
        home = os.environ.get("LAUNCHER_DIR")
        if not home or not os.access(Path(home, "paramrun"), os.X_OK):
            cause = f"there is no `paramrun` in `{home}`" if home else "`LAUNCHER_DIR` is not set"
            raise BotError(
                f"TACC's launcher can't be found: {cause}.",
                "Run `module load launcher` first, or use `--launcher srun`, which needs nothing.",
            )
        return "tacc"
    return "packed"


def _container(request: RunRequest, before: Submission) -> Container | None:
    chosen = Container(**known_fields(Container, before.container)) if before.container else None
    if request.image is not None:
        image = container.find_image(request.image, Path.cwd())
        chosen = replace(chosen, image=image) if chosen else Container(image)
    if chosen is None:
        if request.binds or request.image_cache:
            flag = "--bind" if request.binds else "--container-cachedir"
            raise BotError(f"`{flag}` means nothing without `--container`.", "Name an image.")
        return None
    binds = [
        each if each.startswith(("/", "$", "~")) else f"{Path.cwd()}/{each}"
        for each in request.binds
    ]
    cache = request.image_cache.expanduser().absolute() if request.image_cache else None
    return replace(
        chosen,
        binds=tuple(map(os.path.expanduser, binds)) or tuple(chosen.binds),
        cache_directory=str(cache or chosen.cache_directory),
    )


def _check_cluster(options: Sequence[Option], numbers: Sequence[int], mode: Mode) -> dict[str, str]:
    """Returns the cluster's settings."""
    # For another cluster, only sbatch itself can check the options.
    if value_of(options, "clusters") or "SBATCH_CLUSTERS" in os.environ:
        return {}
    client, groups = Client(), []
    if mode == "array":
        capacity.check_array(numbers, client.settings())
    if partition := os.environ.get("SBATCH_PARTITION"):
        options = merge(parse_options([f"--partition={partition}"], "SBATCH_PARTITION"), options)
    with contextlib.suppress(BotError):  # a site may keep its partitions private
        groups = client.node_groups()
    capacity.check_partition(options, groups)
    capacity.check_fit(options, client.partition_limits(options))
    return client.settings()


def _cards_by_slot(each: int) -> list[str]:
    """The values of CUDA_VISIBLE_DEVICES for local slots."""
    present = ",".join(map(str, range(len(list(Path("/dev").glob("nvidia[0-9]*"))))))
    cards = list(filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", present).split(",")))
    return [",".join(cards[at : at + each]) for at in range(0, len(cards) - each + 1, each)]


def _notes_on_slots(shape: allocation.Shape, count: int) -> list[str]:
    if shape.slots > count:
        return [f"There are {shape.slots} slots for {units.count(count, 'task')}; some stay idle."]
    if count > shape.slots and not (shape.tasks or shape.per_node):
        return ["Without `--tasks` or `--tasks-per-node`, one task runs at a time on each node."]
    return []
