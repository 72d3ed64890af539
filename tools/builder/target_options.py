"""What EasyBuild has to be told, so that the code is for the target and not for the node."""

import re

from tools.model import Target


def defaults(target: Target) -> dict[str, str | list[str]]:
    """By the names in EasyBuild's options. Each applies unless the site sets it."""
    found: dict[str, str | list[str]] = {}
    accelerator = target.accelerator.replace("=", "/")
    if target.arch.endswith("/generic"):
        found["optarch"] = "GENERIC"
    if nvidia := re.fullmatch(r"nvidia/cc(\d+)(\d[a-z]?)", accelerator):
        found["cuda_compute_capabilities"] = [f"{nvidia[1]}.{nvidia[2]}"]
    if amd := re.fullmatch(r"amd/(gfx\w+)", accelerator):
        found["amdgcn_capabilities"] = [amd[1]]
    return found


def needs_optarch(target: Target, node_arch: str) -> bool:
    """Whether only the site can say how this node is to compile for it."""
    family = node_arch.partition("/")[0]
    return target.arch not in (node_arch, f"{family}/generic")
