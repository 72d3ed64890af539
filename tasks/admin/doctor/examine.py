"""All checks, in the order in which a build needs what they try."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tasks.admin.doctor import (
    builder,
    cluster,
    containers,
    deploy,
    gitea,
    github,
    host,
    probe,
    repository,
    stack,
)
from tasks.admin.doctor.branch import Remote
from tasks.admin.doctor.finding import Finding, finding_for
from tools.config.load import check_config
from tools.config.model import Config


def examine(
    path: Path, repositories: Sequence[str] = (), with_jobs: bool = False
) -> Iterator[Finding]:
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
    readable: list[Remote] = []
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
    if with_jobs:
        groups["jobs"] = probe.findings(config)
    for name, findings in groups.items():
        try:
            yield from findings
        except Exception as error:
            yield finding_for(name, error)


def forge_findings(
    config: Config, repositories: Sequence[str], readable: list[Remote]
) -> Iterator[Finding]:
    check = gitea.findings if config.git.hosting_platform == "gitea" else github.findings
    return check(config, repositories or config.event_handler.repositories, readable)
