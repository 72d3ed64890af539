"""Targets that get the same finding share a row."""

from collections.abc import Sequence

from tasks.site.targets import native_target, native_targets
from tools.common.text import first_of
from tools.config.model import Config
from tools.model import Target


def all_targets(config: Config) -> list[Target]:
    """Never none, so that a fault in repos.cfg does not hide the others."""
    names = list(config.node_types)
    return native_targets(config, names) or [native_target(config, names[0])]


def label_of(config: Config, targets: Sequence[Target]) -> str:
    """The end of a check's name. It is empty for all targets."""
    others = [each for each in all_targets(config) if each not in targets]
    split = {each.node_type for each in others}
    names = (e.node_type + (f"/{e.repo_id}" if e.node_type in split else "") for e in targets)
    return f" for {first_of(list(dict.fromkeys(names)), 4)}" if others else ""
