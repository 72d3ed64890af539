"""What `sinfo` and `scontrol` say about partitions and their nodes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tools.common.units import MIB
from tools.slurm.values import parse_time_limit

FORMAT = "--format=%P|%a|%l|%f|%G|%m|%c"


@dataclass(frozen=True)
class Limits:
    """The most that a job may ask for; memory and CPUs are per node. None is no known limit."""

    memory_bytes: int | None = None
    time_s: int | None = None
    cpus: int | None = None
    nodes: int | None = None


@dataclass(frozen=True)
class NodeGroup:
    """The nodes of one partition that are alike."""

    partition: str
    is_default: bool
    is_up: bool
    time_limit_s: int | None
    features: tuple[str, ...]
    # None without GPUs; empty where the site gives them no type.
    gpu: str | None
    memory_mib: int
    cpus: int


def parse_sinfo(output: str) -> list[NodeGroup]:
    # With --clusters there are also lines like `CLUSTER: name`.
    rows = [line.strip().split("|") for line in output.splitlines() if line.count("|") == 6]
    return [
        NodeGroup(
            partition=name.removesuffix("*"),
            is_default=name.endswith("*"),
            is_up=state == "up",
            time_limit_s=parse_time_limit(limit) if limit[:1].isdigit() else None,
            features=() if features in ("", "(null)") else tuple(features.split(",")),
            gpu=_gpu_type(gres),
            memory_mib=_number(memory),
            cpus=_number(cpus),
        )
        for name, state, limit, features, gres, memory, cpus in rows
    ]


def limits(scontrol_output: str, groups: Sequence[NodeGroup], wanted: str | None) -> Limits:
    """Of several partitions the most generous counts; of none, the default one."""
    found = []
    for line in scontrol_output.splitlines():
        field = defaultdict(str, re.findall(r"(\w+)=(\S*)", line))
        if field["PartitionName"] in wanted.split(",") if wanted else field["Default"] == "YES":
            nodes = [each for each in groups if each.partition == field["PartitionName"]]
            memory = _largest([each.memory_mib for each in nodes], field["MaxMemPerNode"]) * MIB
            time_s = field["MaxTime"][:1].isdigit() and parse_time_limit(field["MaxTime"])
            cpus = _largest([each.cpus for each in nodes], field["MaxCPUsPerNode"])
            count = _largest([_number(field["TotalNodes"])], field["MaxNodes"])
            found.append((memory, time_s or 0, cpus, count))
    return Limits(*(max(each) if all(each) else None for each in zip(*found, strict=True)))


def _largest(amounts: list[int], cap: str) -> int:
    """0 where it is unknown."""
    return min(filter(None, [max(amounts, default=0), _number(cap)]), default=0)


def _number(text: str) -> int:
    return int(digits) if (digits := text.rstrip("+")).isdecimal() else 0


def _gpu_type(gres: str) -> str | None:
    """From `gpu:4`, `gpu:a100:4(S:0-1)` and the like."""
    found = re.search(r"(?:^|,)gpu:(?:([^:,(]+):)?\d+", gres)
    return (found[1] or "") if found else None
