"""What `sinfo` says about partitions and their nodes."""

import os
import re
from dataclasses import dataclass

from tools.common import process
from tools.common.errors import BotError
from tools.slurm.values import parse_time_limit

_TIMEOUT_S = 60


@dataclass(frozen=True)
class Limits:
    """The most that a job may ask for; memory and CPUs are per node. None is no known limit."""

    memory_bytes: int | None = None
    time_s: int | None = None
    cpus: int | None = None


@dataclass(frozen=True)
class NodeGroup:
    """The nodes of one partition that have the same features and GPUs."""

    partition: str
    is_default: bool
    is_up: bool
    time_limit_s: int | None
    features: tuple[str, ...]
    # None without GPUs; empty where the site gives them no type.
    gpu: str | None


def node_groups(program: str = "sinfo", *options: str) -> list[NodeGroup]:
    done = process.run(
        [program, *options, "--noheader", "--exact", "--format=%P|%a|%l|%f|%G"],
        env={name: value for name, value in os.environ.items() if not name.startswith("SINFO_")},
        timeout_s=_TIMEOUT_S,
    )
    if done.returncode:
        raise BotError(f"`{program}` failed.", detail=process.text(done.stderr))
    return parse_sinfo(process.text(done.stdout))


def parse_sinfo(output: str) -> list[NodeGroup]:
    # With --clusters there are also lines like `CLUSTER: name`.
    rows = [line.strip().split("|") for line in output.splitlines() if line.count("|") == 4]
    return [
        NodeGroup(
            partition=name.removesuffix("*"),
            is_default=name.endswith("*"),
            is_up=state == "up",
            time_limit_s=parse_time_limit(limit) if limit[:1].isdigit() else None,
            features=() if features in ("", "(null)") else tuple(features.split(",")),
            gpu=_gpu_type(gres),
        )
        for name, state, limit, features, gres in rows
    ]


def _gpu_type(gres: str) -> str | None:
    """From `gpu:4`, `gpu:a100:4(S:0-1)` and the like."""
    found = re.search(r"(?:^|,)gpu:(?:([^:,(]+):)?\d+", gres)
    return (found[1] or "") if found else None
