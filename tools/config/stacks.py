"""Which targets would install into one live stack, where code for one CPU would reach another."""

from collections.abc import Iterator

from tools.config.model import Config, real_accelerator
from tools.config.repos import DEFAULT_ID
from tools.model import Target


def sharing_stack(config: Config, target: Target) -> list[str]:
    """The node types with another CPU or accelerator whose own stack this target would be in."""
    if config.buildenv.build_job_script:
        return []
    path = config.installpath(target)
    others = (each for each in _native_targets(config) if _clash(config, each, target))
    return list(dict.fromkeys(t.node_type for t in others if config.installpath(t) == path))


def mixed_stack(config: Config) -> str:
    """Why the site's node types can't use its install path; empty if they can."""
    for target in _native_targets(config):
        if others := sharing_stack(config, target):
            return (
                f"the node types `{target.node_type}` and `{others[0]}` have different CPUs or "
                f"accelerators, but would both install in `{config.installpath(target)}`; end the "
                "path with `/{arch}/{accelerator}`"
            )
    return ""


def _native_targets(config: Config) -> Iterator[Target]:
    for name, node in config.node_types.items():
        for repo_id in node.repo_targets if config.repo_targets.repos_cfg_dir else [DEFAULT_ID]:
            yield Target(name, repo_id, node.cpu_subdir, real_accelerator(node))


def _clash(config: Config, *targets: Target) -> bool:
    """Software for one accelerator can share a stack with software that needs none."""
    # With a generic `optarch`, the code is for the whole family of CPUs.
    is_generic = all("--optarch=GENERIC" in config.easybuild_for(each).options for each in targets)
    cpus = {each.arch.partition("/")[0] if is_generic else each.arch for each in targets}
    accelerators = {each.accelerator.replace("=", "/") for each in targets} - {""}
    return len(cpus) > 1 or len(accelerators) > 1
