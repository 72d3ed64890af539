"""What `sinfo` and `scontrol` say about partitions and their nodes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from tools.common.units import MIB
from tools.slurm.values import first_host, parse_time_limit

FORMAT = "--format=%P|%a|%l|%f|%G|%m|%c|%N"


@dataclass(frozen=True)
class Limits:
    """The most that a job may ask for; memory and CPUs are per node. None is no known limit."""

    memory_bytes: int | None = None
    time_s: int | None = None
    cpus: int | None = None
    nodes: int | None = None

    def within(self, other: "Limits") -> "Limits":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Limits(*(min(filter(None, pair), default=None) for pair in pairs))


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
    first_node: str


def parse_sinfo(output: str) -> list[NodeGroup]:
    # With --clusters there are also lines like `CLUSTER: name`.
    rows = [line.strip().split("|") for line in output.splitlines() if line.count("|") == 7]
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
            first_node=first_host(nodes),
        )
        for name, state, limit, features, gres, memory, cpus, nodes in rows
    ]


def chosen_partitions(scontrol_output: str, wanted: str | None) -> list[Mapping[str, str]]:
    """Those that `--partition` names, or else the default one."""
    return [
        field
        for field in map(_fields, scontrol_output.splitlines())
        if (field["PartitionName"] in wanted.split(",") if wanted else field["Default"] == "YES")
    ]


def limits(
    partitions: str, groups: Sequence[NodeGroup], wanted: str | None, nodes: str = ""
) -> Limits:
    """From scontrol's partitions and nodes. Of several partitions the most generous counts."""
    described = map(_fields, nodes.splitlines())
    reserved = {each["NodeName"]: _number(each["MemSpecLimit"]) for each in described}
    found = []
    for field in chosen_partitions(partitions, wanted):
        its = [each for each in groups if each.partition == field["PartitionName"]]
        usable = [each.memory_mib - reserved.get(each.first_node, 0) for each in its]
        time_s = field["MaxTime"][:1].isdigit() and parse_time_limit(field["MaxTime"])
        cpus = _largest([each.cpus for each in its], field["MaxCPUsPerNode"])
        count = _largest([_number(field["TotalNodes"])], field["MaxNodes"])
        found.append((_largest(usable, field["MaxMemPerNode"]) * MIB, time_s or 0, cpus, count))
    return Limits(*(max(each) if all(each) else None for each in zip(*found, strict=True)))


def _fields(line: str) -> Mapping[str, str]:
    return defaultdict(str, re.findall(r"(\w+)=(\S*)", line))


def _largest(amounts: list[int], cap: str) -> int:
    """0 where it is unknown."""
    return min(filter(None, [max(amounts, default=0), _number(cap)]), default=0)


def _number(text: str) -> int:
    return int(digits) if (digits := text.rstrip("+")).isdecimal() else 0


def _gpu_type(gres: str) -> str | None:
    """From `gpu:4`, `gpu:a100:4(S:0-1)` and the like."""
    found = re.search(r"(?:^|,)gpu:(?:([^:,(]+):)?\d+", gres)
    return (found[1] or "") if found else None
