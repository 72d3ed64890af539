"""What EasyBuild has to be told, so that the code is for the target and not for the node."""

import re
from collections.abc import Sequence

from tools.common.errors import BotError
from tools.easybuild.easystack.wanted import Wanted
from tools.model import Target


def defaults(target: Target) -> dict[str, str | list[str]]:
    """By the names in EasyBuild's options. Each applies unless the site sets it."""
    found: dict[str, str | list[str]] = {
        "optarch": "GENERIC" if target.arch.endswith("/generic") else "",
        "cuda_compute_capabilities": [
            f"{major}.{minor}"
            for major, minor in re.findall(r"nvidia[/=]cc(\d+)(\d[a-z]?)", target.accelerator)
        ],
        "amdgcn_capabilities": re.findall(r"amd[/=](gfx\w+)", target.accelerator),
    }
    return {name: value for name, value in found.items() if value}


def needs_optarch(target: Target, node_arch: str) -> bool:
    """Whether this node's own code would be wrong for it."""
    return target.arch != node_arch or target.arch.endswith("/generic")


def check(target: Target, node_arch: str, entries: Sequence[Wanted]) -> None:
    """The first job checks the site's own `optarch`."""
    family, has_family, _ = node_arch.partition("/")
    if has_family and target.arch.partition("/")[0] != family:
        raise BotError(
            f"A node with `{node_arch}` can't build for `{target.arch}`.",
            "Choose another with `on:arch=`, or ask an admin for a node type with that CPU.",
        )
    allowed = f"--optarch={defaults(target).get('optarch')}"
    for entry in entries if needs_optarch(target, node_arch) else ():
        # `eb` takes any abbreviation of a long option.
        if any(each.startswith("--opta") and each != allowed for each in entry.options):
            raise BotError(
                f"`{entry.easyconfig}` sets `optarch`. For `{target.arch}`, only the site may.",
                "Leave it out, or build this entry only for the node's own CPU.",
            )
