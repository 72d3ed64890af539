"""Node types for a first app.cfg. Slurm knows no CPU models, so they are guessed from names."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tools.slurm.sinfo import NodeGroup
from tools.slurm.values import format_time_limit

_DEFAULT_TIME_S = 24 * 3600
_CPUS = {
    "x86_64/amd/zen2": "zen2|rome",
    "x86_64/amd/zen3": "zen3|milan",
    "x86_64/amd/zen4": "zen4|genoa|bergamo",
    "x86_64/amd/zen5": "zen5|turin",
    "x86_64/intel/haswell": "haswell|broadwell",
    "x86_64/intel/skylake_avx512": "skylake|skx",
    "x86_64/intel/cascadelake": "cascade[_-]?lake|clx",
    "x86_64/intel/icelake": "ice[_-]?lake|icx",
    "x86_64/intel/sapphirerapids": "sapphire[_-]?rapids|spr",
    "aarch64/a64fx": "a64fx",
    "aarch64/neoverse_n1": "neoverse[_-]?n1|graviton2|altra",
    "aarch64/neoverse_v1": "neoverse[_-]?v1|graviton3",
    "aarch64/nvidia/grace": "grace|gh200",
    "aarch64/generic": "aarch64|arm|arm64",
}
_GPUS = {
    "nvidia/cc70": "v100s?",
    "nvidia/cc75": "t4",
    "nvidia/cc80": "a100|a30",
    "nvidia/cc86": "a10|a40",
    "nvidia/cc89": "l4|l40s?",
    "nvidia/cc90": "h100|h200|gh200",
    "nvidia/cc100": "b200",
}


@dataclass(frozen=True)
class Proposal:
    # As `node_type_map` holds them. The first is the best for a bare `bot: build`.
    node_types: dict[str, dict[str, str]]
    # What was guessed or left out.
    notes: list[str]


def propose(groups: Sequence[NodeGroup], machine: str) -> Proposal:
    """One node type for each CPU and GPU, since a command builds on every type that matches."""
    nodes: dict[str, dict[str, str]] = {}
    notes = []
    platforms = set()
    usable = [group for group in groups if group.is_up]
    for group in sorted(usable, key=_preference):
        cpu, clue = _recognise(_CPUS, [*group.features, group.partition])
        accel = "" if group.gpu is None else _recognise(_GPUS, [group.gpu, *group.features])[0]
        cpu = cpu or f"{machine}/generic"
        if (cpu, accel) in platforms:
            continue
        platforms.add((cpu, accel))
        name = _name(cpu, accel)
        is_mixed = any(g.partition == group.partition and clue not in g.features for g in usable)
        constraint = clue if is_mixed and clue in group.features else ""
        nodes[name] = {"cpu_subdir": cpu, "slurm_params": _options(group, constraint, bool(accel))}
        if accel:
            nodes[name]["accel"] = accel
        origin = f"from the name `{clue}`" if clue else "from this host; sinfo gave no clue"
        notes.append(f"{name}: cpu_subdir `{cpu}` is a guess {origin}.")
        if cpu.endswith("/generic"):
            notes.append(f"{name}: with `/generic`, its software is not optimised for its CPU.")
        if group.gpu is not None:
            gpus = f"accel `{accel}` is a guess too" if accel else "its GPUs are unknown and unused"
            notes.append(f"{name}: {gpus}.")
    if not nodes:
        nodes["default"] = {"cpu_subdir": f"{machine}/generic", "slurm_params": ""}
        notes.append(f"default: cpu_subdir `{machine}/generic` is a guess from this host.")
    used = {word for node in nodes.values() for word in shlex.split(node["slurm_params"])}
    if left := sorted({g.partition for g in groups if f"--partition={g.partition}" not in used}):
        notes.append(
            f"Skipped, because they are down or like another node type: {', '.join(left)}."
        )
    return Proposal(nodes, notes)


def _preference(group: NodeGroup) -> tuple[bool, bool, int]:
    time_s = min(group.time_limit_s or _DEFAULT_TIME_S, _DEFAULT_TIME_S)
    return group.gpu is not None, not group.is_default, -time_s


def _recognise(table: dict[str, str], names: Iterable[str]) -> tuple[str, str]:
    """The first entry that one of the names hints at, and that name."""
    names = list(names)
    for meaning, words in table.items():
        for name in names:
            if re.search(rf"(?<![a-z0-9])({words})(?![a-z0-9])", name.lower()):
                return meaning, name
    return "", ""


def _name(cpu: str, accel: str) -> str:
    short = cpu.replace("/", "_") if cpu.endswith("/generic") else cpu.rpartition("/")[2]
    return f"{short}_{accel.rpartition('/')[2]}" if accel else short


def _options(group: NodeGroup, constraint: str, with_gpu: bool) -> str:
    words = [f"--partition={group.partition}"]
    if constraint:
        words.append(f"--constraint={constraint}")
    if with_gpu:
        words.append(f"--gres=gpu:{group.gpu}:1" if group.gpu else "--gres=gpu:1")
    if group.time_limit_s and group.time_limit_s < _DEFAULT_TIME_S:
        words.append(f"--time={format_time_limit(group.time_limit_s)}")
    return shlex.join(words)
