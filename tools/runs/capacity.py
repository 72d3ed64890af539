"""Whether this cluster can ever start a run. Slurm accepts some that then wait for ever."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tools.common import units
from tools.common.errors import BotError
from tools.runs.allocation import shape_of
from tools.slurm.client import Client
from tools.slurm.options import Option, requested, value_of
from tools.slurm.sinfo import Limits, NodeGroup
from tools.slurm.values import format_time_limit, parse_memory


def has_slurm() -> bool:
    """Raises if it only doesn't answer: a login node is no place for the tasks."""
    if "SLURM_CONF" in os.environ and not Path(os.environ["SLURM_CONF"]).is_file():
        return False
    answers = Client().ping(timeout_s=30)
    if answers is False:
        raise BotError(
            "Slurm is installed here, but its controller does not answer.",
            "Try again later, or run on this machine with `--local`.",
        )
    return bool(answers)


def check_array(numbers: Sequence[int], settings: dict[str, str]) -> None:
    hint = "Leave out `--array`: one allocation has no such limit."
    size = settings.get("MaxArraySize", "")
    if size.isdigit() and numbers[-1] >= int(size):
        raise BotError(
            f"Task {numbers[-1]} is too many for an array: this cluster's MaxArraySize is {size}.",
            hint,
        )
    most = re.search(r"max_array_tasks=(\d+)", settings.get("SchedulerParameters", ""))
    if most and len(numbers) > int(most[1]):
        raise BotError(f"{len(numbers)} tasks are more than this cluster's {most[0]}.", hint)


def check_partition(options: Sequence[Option], groups: Sequence[NodeGroup]) -> None:
    known = dict.fromkeys(group.partition for group in groups)
    for name in (value_of(options, "partition") or "").split(","):
        if name and known and name not in known:
            raise BotError(f"There is no partition `{name}`.", f"There are: {', '.join(known)}.")


def check_fit(options: Sequence[Option], limits: Limits) -> None:
    shape, asked = shape_of(options), requested(options)
    names = {option.name for option in options}
    wanted = value_of(options, "partition")
    where = f"partition `{wanted}`" if wanted else "the default partition"
    nodes = limits.nodes

    # These two can lift a partition's limit.
    may_exceed = names & {"qos", "reservation", "time-min"}
    if limits.time_s and (asked.time_limit_s or 0) > limits.time_s and not may_exceed:
        raise BotError(
            f"`--time {value_of(options, 'time')}` is more than the "
            f"{format_time_limit(limits.time_s)} that {where} allows.",
            "Ask for less. `--rerun` runs the tasks that did not finish in time.",
        )
    if nodes and (shape.least_nodes or 1) > nodes and not may_exceed:
        raise BotError(
            f"`--nodes {shape.least_nodes}` is more than the {nodes} that {where} can give a job.",
            "Ask for fewer, or for another `--partition`.",
        )
    nodes = shape.most_nodes or nodes
    each = shape.cpus_per_task or 1
    on_a_node = -(-shape.tasks // nodes) if shape.tasks and nodes else shape.per_node or 1
    load = f"{units.count(on_a_node, 'task')} at once"
    hint = "Lower `--tasks`, `--tasks-per-node` or what each gets. All tasks still run, in turn."
    if limits.cpus and on_a_node * each > limits.cpus and "overcommit" not in names:
        raise BotError(
            f"A node would need {on_a_node * each} CPUs for {load} with `--cpus-per-task {each}`, "
            f"but those of {where} have at most {limits.cpus}.",
            hint,
        )
    per_cpu = parse_memory(value_of(options, "mem-per-cpu") or "0")
    memory = parse_memory(value_of(options, "mem") or "0") or per_cpu * each * on_a_node
    if limits.memory_bytes and memory > limits.memory_bytes:
        raise BotError(
            f"A node would need {units.size(memory)} of memory, but those of {where} have at most "
            f"{units.size(limits.memory_bytes)}.",
            hint if per_cpu else "Lower `--mem`, or choose another `--partition`.",
        )
