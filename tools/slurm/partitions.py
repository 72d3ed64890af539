"""The most that a partition grants."""

import re

from tools.common.units import MIB
from tools.slurm.sinfo import Limits
from tools.slurm.values import parse_time_limit

SINFO_FORMAT = "%R %m %c"


def limits(scontrol_output: str, sinfo_output: str, wanted: str | None) -> Limits:
    """Of several partitions the most generous counts; of none, the default one."""
    memories, times, cpus = [], [], []
    for line in scontrol_output.splitlines():
        field = dict(re.findall(r"(\w+)=(\S*)", line))
        name = field.get("PartitionName", "")
        if name in wanted.split(",") if wanted else field.get("Default") == "YES":
            nodes = re.findall(rf"^{re.escape(name)} (\d+)\S* (\d+)", sinfo_output, re.MULTILINE)
            memories.append(_largest([node[0] for node in nodes], field.get("MaxMemPerNode")) * MIB)
            cpus.append(_largest([node[1] for node in nodes], field.get("MaxCPUsPerNode")))
            most = field.get("MaxTime", "")
            times.append(parse_time_limit(most) or 0 if most[:1].isdigit() else 0)
    return Limits(*(max(each) if each and all(each) else None for each in (memories, times, cpus)))


def _largest(of_nodes: list[str], cap: str | None) -> int:
    """0 where it is unknown."""
    amounts = [max(map(int, of_nodes), default=0), int(cap) if cap and cap.isdigit() else 0]
    return min(filter(None, amounts), default=0)
