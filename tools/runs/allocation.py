"""The sbatch options of a run, and what is wrong with them on any cluster."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby

from tools.common.errors import BotError
from tools.runs.directory import Mode
from tools.slurm import option_table
from tools.slurm.options import Option, merge, parse_options, value_of
from tools.slurm.values import parse_memory, parse_time_limit

_FLAGS = {"ntasks": "tasks", "ntasks-per-node": "tasks-per-node"}
_OURS = {
    "array": "Use the `--array` of `eessi-bot run`.",
    "container": "Use the `--container` of `eessi-bot run`.",
    "wrap": "Give the command after `--`.",
    "chdir": "Tasks run in the current directory.",
    "wait": "Use `--follow`.",
    **dict.fromkeys(("output", "error", "input"), "Each task gets its own files in `--directory`."),
    **dict.fromkeys(("test-only", "help", "usage", "version"), "Use `--dry-run`."),
    "quiet": "It would hide the job's id.",
}


@dataclass(frozen=True)
class Shape:
    """None where it is left to Slurm."""

    least_nodes: int | None
    most_nodes: int | None
    tasks: int | None
    per_node: int | None
    cpus_per_task: int | None

    @property
    def slots(self) -> int:
        return self.tasks or (self.per_node or 1) * (self.least_nodes or 1)


def given_options(flags: Mapping[str, object], slurm_params: str) -> list[Option]:
    """`flags` has sbatch's long names, and None for what was not given."""
    options = [
        Option(name, str(value), "the command line", f"--{_FLAGS.get(name, name)} {value}")
        for name, value in flags.items()
        if value is not None
    ]
    options += parse_options(slurm_params, "--slurm-params")
    for option in options:
        if option.name in _OURS:
            raise BotError(f"`{option.written}` can't be passed on to sbatch.", _OURS[option.name])
        if option.value == "":
            raise BotError(f"`--{option.name}` is empty.", "Look for a variable that is not set.")
    for first, second in combinations(options, 2):
        if first.argument != second.argument and len(merge([first, second])) == 1:
            raise BotError(
                f"`{first.written}` and `{second.written}` contradict each other.", "Keep one."
            )
    return merge(options)


def shape_of(options: Sequence[Option]) -> Shape:
    nodes = value_of(options, "nodes")
    least, dash, most = (nodes or "").partition("-")
    counts = [value_of(options, name) for name in ("ntasks", "ntasks-per-node", "cpus-per-task")]
    return Shape(
        _count("nodes", least if nodes else None),
        _count("nodes", most if dash else nodes),
        *map(_count, ("tasks", "tasks-per-node", "cpus-per-task"), counts),
    )


def check_options(options: Sequence[Option], mode: Mode) -> None:
    for option in options:
        if option.name == "time":
            parse_time_limit(option.value or "")
        elif option.name in option_table.RIVALS[0]:
            parse_memory(option.value or "")
    if gpus_per_task(options) and mode == "tacc":
        raise BotError(
            "TACC's launcher gives its slots no GPUs of their own.", "Use `--launcher srun`."
        )
    shape = shape_of(options)
    least, most, tasks = shape.least_nodes or 1, shape.most_nodes, shape.tasks
    if most and most < least:
        raise BotError(f"`--nodes {least}-{most}` is backwards.", f"Write `{most}-{least}`.")
    if mode == "array" and (least > 1 or shape.per_node):
        flag = "--nodes" if least > 1 else "--tasks-per-node"
        raise BotError(
            f"`{flag}` contradicts `--array`, where each task is a job that Slurm places alone.",
            "Leave one of them out. `--tasks` limits how many of an array run at once.",
        )
    if tasks and tasks < least:
        raise BotError(
            f"`--tasks {tasks}` would leave some of `--nodes {least}` empty.",
            "`--tasks` counts over all nodes. Raise it, or use `--tasks-per-node`.",
        )
    if mode != "array" and tasks and most and shape.per_node and tasks > most * shape.per_node:
        raise BotError(
            f"`--tasks {tasks}` do not fit on `--nodes {most}` with "
            f"`--tasks-per-node {shape.per_node}`, which makes {most * shape.per_node}.",
            "Give two of the three, and Slurm works out the other.",
        )


def for_array(options: Sequence[Option], numbers: Sequence[int]) -> list[Option]:
    """An index is a task's number, and `--tasks` becomes the array's throttle."""
    ranges = []
    for _, group in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
    throttle = value_of(options, "ntasks")
    indices = ",".join(ranges) + (f"%{throttle}" if throttle else "")
    kept = [option for option in options if option.name != "ntasks"]
    return [*kept, Option("array", indices, "the command line", "--array")]


def gpus_per_task(options: Sequence[Option]) -> int:
    """Of all types: the value may be `a100:2`."""
    wanted = (value_of(options, "gpus-per-task") or "").split(",")
    return sum(_count("gpus-per-task", each.rpartition(":")[2]) or 0 for each in wanted if each)


def with_task_count(options: Sequence[Option]) -> list[Option]:
    """Slurm takes `--gpus-per-task` only with a number of tasks."""
    if not gpus_per_task(options) or value_of(options, "ntasks"):
        return list(options)
    slots = shape_of(options).slots
    return [*options, Option("ntasks", str(slots), "the command line", f"--tasks {slots}")]


def _count(flag: str, text: str | None) -> int | None:
    if text is not None and not re.fullmatch(r"0*[1-9][0-9]{0,8}", text):
        raise BotError(f"`--{flag}` needs a whole number from 1 up, not `{text}`.")
    return None if text is None else int(text)
