"""All checks, in the order in which a build needs what they try."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tasks.admin.doctor import (
    builder,
    cluster,
    containers,
    deploy,
    host,
    probe,
    repository,
    stack,
)
from tools.common.environment import take_forge_secrets
from tools.common.errors import BotError
from tools.common.finding import Finding, finding_for, tried
from tools.config.load import check_config
from tools.config.model import Config
from tools.forge.checks import GitAccess
from tools.forge.connect import platform_of
from tools.model import PullRef


def examine(
    path: Path,
    repositories: Sequence[str] = (),
    with_jobs: bool = False,
    scratch: int | None = None,
) -> Iterator[Finding]:
    take_forge_secrets()
    checked = check_config(path)
    for problem in checked.errors:
        yield Finding("configuration", "failed", problem.at(path), "Correct the file.")
    for problem in checked.warnings:
        yield Finding("configuration", "warning", problem.at(path))
    if checked.config is None:
        yield Finding("everything else", "skipped", "It needs a valid configuration.")
        return
    yield Finding("configuration", "ok", f"`{path}` is valid.")
    config = checked.config
    # The checks of the forge fill it, before those of the repositories begin.
    readable: list[GitAccess] = []
    eb = builder.SiteEb()
    groups = {
        "forge": forge_findings(config, repositories, readable),
        "this host": host.findings(config),
        "Slurm": cluster.findings(config),
        "EasyBuild": builder.findings(config, eb),
        "stack": stack.findings(config),
        "repositories": repository.findings(config, eb, readable),
        "containers": containers.findings(config),
        "deploy": deploy.findings(config),
    }
    if scratch:
        groups["scratch"] = _scratch_findings(config, repositories, scratch)
    if with_jobs:
        groups["jobs"] = probe.findings(config)
    for name, findings in groups.items():
        try:
            yield from findings
        except Exception as error:
            yield finding_for(name, error)


def _scratch_findings(
    config: Config, repositories: Sequence[str], number: int
) -> Iterator[Finding]:
    if len(repositories) != 1:
        raise BotError("`--scratch` writes to one repository.", "Name it with one `--repo`.")
    yield from platform_of(config).scratch_findings(config, PullRef(repositories[0], number))


def forge_findings(
    config: Config, repositories: Sequence[str], readable: list[GitAccess]
) -> Iterator[Finding]:
    platform, settings = platform_of(config), config.event_handler
    if settings.source == "webhook":
        yield tried("webhook secret", platform.webhooks.check_secret)
    yield from platform.findings(config, repositories or settings.repositories, readable)
