"""The most that a partition grants."""

import re

from tools.scheduler.base import Limits
from tools.slurm.values import parse_time_limit
from tools.units import MIB

SINFO_FORMAT = "%R %m"


def limits(scontrol_output: str, sinfo_output: str, wanted: str | None) -> Limits:
    """Of several partitions the most generous counts; of none, the default one."""
    memories, times = [], []
    for line in scontrol_output.splitlines():
        field = dict(re.findall(r"(\w+)=(\S*)", line))
        name = field.get("PartitionName")
        if name in wanted.split(",") if wanted else field.get("Default") == "YES":
            nodes = re.findall(rf"^{re.escape(name or '')} (\d+)", sinfo_output, re.MULTILINE)
            caps = [max(map(int, nodes), default=0), *re.findall(r"MaxMemPerNode=(\d+)", line)]
            memories.append(min(filter(None, map(int, caps)), default=0) * MIB)
            most = field.get("MaxTime", "")
            times.append(parse_time_limit(most) or 0 if most[:1].isdigit() else 0)
    return Limits(*(max(each) if each and all(each) else None for each in (memories, times)))
