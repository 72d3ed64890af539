"""Checks of the node types' containers, as far as the bot's host can tell."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tasks.jobs.script import container_of
from tools.common.finding import CheckWarning, Finding, tried
from tools.config.model import Config
from tools.container import Container, check, is_local

_ON_NODES = "That is fine if the compute nodes have it."


def findings(config: Config) -> Iterator[Finding]:
    for name in config.node_types:
        if container := container_of(config, name):
            yield tried(f"container {name}", partial(_container, config, container))


def _container(config: Config, container: Container) -> str:
    check(container, config.buildenv.jobs_base_dir)
    paths = [bind.partition(":")[0] for bind in container.binds]
    for path in [container.image, *paths] if is_local(container.image) else paths:
        if "$" not in path and not Path(path).exists():
            raise CheckWarning(f"There is no `{path}` on this host.", _ON_NODES)
    may_be_set_up = container.site_script or container.modules
    if not (may_be_set_up or shutil.which("apptainer") or shutil.which("singularity")):
        raise CheckWarning(
            "This host has neither `apptainer` nor `singularity`.",
            f"{_ON_NODES} Else set `load_modules` or `site_config_script`.",
        )
    if is_local(container.image):
        return f"Builds run in `{container.image}`."
    return f"The first job fetches `{container.image}` into `{container.cache_directory}`."
