"""Which node types and repositories a command means."""

import re
from collections.abc import Iterable, Iterator

from tools.comments.commands import Arguments, Platform, check_target
from tools.common.errors import BotError
from tools.common.patterns import all_match
from tools.config.model import Config, real_accelerator
from tools.config.repos import DEFAULT_ID, read_repositories
from tools.config.sections import NodeType
from tools.model import Target

# Name, node type, what is built there, and the one accelerator pattern if there is one.
_Match = tuple[str, NodeType, Platform, str | None]
_MAX_SUGGESTED = 6


def requested_targets(config: Config, arguments: Arguments) -> list[Target]:
    """One for each matching node type and repository."""
    found = _targets(config, _matching_nodes(config, arguments))
    found = [each for each in found if all_match(arguments.repository, each.repo_id)]
    if arguments.build_on or not arguments.build_for or not found:
        return found
    # `for:` is built literally, so as a pattern it would give a target that no node is.
    if whole := [each for each in found if _names_its_node(config, each)]:
        return whole
    nodes = dict.fromkeys(config.node_types[each.node_type] for each in found)
    commands = dict.fromkeys(f"`{native_command(node)}`" for node in nodes)
    raise BotError(
        "That `for:` is only a part of a node type's name, so nothing was built.",
        f"Did you mean {' or '.join(list(commands)[:_MAX_SUGGESTED])}? To build for another "
        "target than the node's own, name the node with `on:`.",
    )


def native_targets(config: Config, node_types: Iterable[str]) -> list[Target]:
    nodes = ((name, config.node_types[name]) for name in node_types)
    return _targets(config, ((name, node, _native(node), None) for name, node in nodes))


def native_target(config: Config, node_type: str) -> Target:
    """For its first repository id."""
    unused = Target(node_type, DEFAULT_ID, config.node_types[node_type].cpu_subdir)
    return next(iter(native_targets(config, [node_type])), unused)


def _targets(config: Config, nodes: Iterable[_Match]) -> list[Target]:
    repositories = read_repositories(config)
    return [
        Target(
            node_type=name,
            repo_id=repo_id,
            arch=platform.arch,
            accelerator=platform.accel,
            node_arch=node.cpu_subdir,
            node_accelerator=real_accelerator(node),
            accelerator_pattern=pattern,
        )
        for name, node, platform, pattern in nodes
        for repo_id in repositories.built_on(node)
    ]


def _native(node: NodeType) -> Platform:
    return Platform(node.cpu_subdir, real_accelerator(node))


def _names_its_node(config: Config, target: Target) -> bool:
    own = config.node_types[target.node_type].accel or ""
    has_accel = config.is_legacy or target.accelerator in ("", own, own.replace("=", "/"))
    return target.arch == target.node_arch and has_accel


def passes_filters(target: Target, arguments: Arguments) -> bool:
    on, wanted = arguments.build_on or Platform(), arguments.build_for
    accelerator = target.accelerator or target.node_accelerator
    return (
        (wanted is None or wanted == Platform(target.arch, target.accelerator))
        and all_match(arguments.repository, target.repo_id)
        and _arch_matches([*arguments.architecture, on.arch], target.node_arch)
        and _accel_matches([*arguments.accelerator, on.accel], accelerator)
    )


def native_command(node: NodeType) -> str:
    """The command that builds on this node type, for what it is."""
    platform = f"arch={node.cpu_subdir}"
    if node.accel and not real_accelerator(node):
        return f"bot: build on:{platform},accel={node.accel} for:{platform}"
    return f"bot: build for:{platform}" + (f",accel={node.accel}" if node.accel else "")


def _matching_nodes(config: Config, arguments: Arguments) -> Iterator[_Match]:
    wanted = arguments.build_for
    on = arguments.build_on or wanted or Platform()
    arch_patterns = [*arguments.architecture, on.arch]
    accel_patterns = list(filter(None, [*arguments.accelerator, on.accel]))
    pattern = accel_patterns[0] if len(accel_patterns) == 1 else None
    for name in config.node_types if wanted else config.default_targets:
        node = config.node_types[name]
        if config.is_legacy:
            # That format knows no accelerators of nodes: the one given is simply the target's.
            if _arch_matches(arch_patterns, name):
                accel = check_target("accel", pattern) if pattern else ""
                yield name, node, wanted or Platform(node.cpu_subdir, accel), pattern
            continue
        if accel_patterns:
            has_accel = node.accel is not None and _accel_matches(accel_patterns, node.accel)
        else:
            has_accel = node.accel is None or not wanted
        if has_accel and _arch_matches(arch_patterns, node.cpu_subdir):
            native = _native(node)
            yield name, node, wanted or native, pattern if wanted else native.accel or None


def _arch_matches(patterns: list[str], arch: str) -> bool:
    return all_match((_dashes_to_slashes(p) for p in patterns), arch.replace("-", "/"))


def _dashes_to_slashes(pattern: str) -> str:
    """Not inside brackets, so that `zen[2-4]` stays a range."""
    return re.sub(r"(\[[^\]]*\])|-", lambda found: found[1] or "/", pattern)


def _accel_matches(patterns: list[str], accel: str) -> bool:
    return all_match((p.replace("=", "/") for p in patterns), accel.replace("=", "/"))
