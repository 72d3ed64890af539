"""The most that a QOS and an association allow one job, from the output of sacctmgr."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import astuple

from tools.slurm.options import Option, value_of
from tools.slurm.sacct import cells
from tools.slurm.sinfo import Limits

# After its first columns, each has a time and then lists of resources.
QOS_FORMAT = "format=Name,Flags,MaxWall,MaxTRES,MaxTRESPerNode,GrpTRES,MaxTRESPU,MaxTRESPA"
USER_FORMAT = (
    "format=DefaultAccount,Account,Partition,QOS,DefaultQOS,MaxWall,MaxTRES,MaxTRESPerNode,GrpTRES"
)


def limits(
    qos_output: str,
    user_output: str,
    partitions: Sequence[Mapping[str, str]],
    options: Sequence[Option],
) -> Limits:
    by_name = {row[0]: row for row in _rows(qos_output, QOS_FORMAT)}
    # Slurm chooses among several partitions, so then no one partition's limits are certain.
    partition = partitions[0] if len(partitions) == 1 else {}
    associations = [
        row
        for row in _rows(user_output, USER_FORMAT)
        if row[1] == (value_of(options, "account") or row[0]).lower()
        and row[2] in ("", partition.get("PartitionName"))
    ]
    own = max(associations, key=lambda row: row[2], default=[""] * 6)
    only = own[3] if own[3] and "," not in own[3] else "normal"
    of_job = by_name.get((value_of(options, "qos") or own[4] or only).lower(), [""] * 3)
    layers = [by_name.get(partition.get("QoS", ""), [""] * 3)[2:], of_job[2:]]
    if "overpartqos" in of_job[1].lower():
        layers.reverse()
    # For each resource, the first layer that sets a limit overrules the others.
    found = (astuple(_limits(*layer)) for layer in (*layers, own[5:]))
    return Limits(*(next(filter(None, each), None) for each in zip(*found, strict=True)))


def _rows(output: str, format: str) -> list[list[str]]:
    return [line.split("|") for line in output.splitlines() if line.count("|") == format.count(",")]


def _limits(wall: str, *resources: str) -> Limits:
    found = Limits()
    with contextlib.suppress(ValueError):
        found = Limits(time_s=int(cells.duration(wall) or 0) or None)
        for each in map(cells.resources, resources):
            found = found.within(Limits(each.memory_bytes, None, each.cpus, each.nodes))
    return found
