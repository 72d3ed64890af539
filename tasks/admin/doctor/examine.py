"""All checks, in the order in which a build needs what they try."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tasks.admin.doctor import cluster, containers, deploy, gitea, github, host, pause
from tasks.admin.doctor.finding import Finding
from tools.config.load import check_config


def examine(path: Path, repositories: Sequence[str] = ()) -> Iterator[Finding]:
    checked = check_config(path)
    for problem in checked.errors:
        yield Finding("configuration", "failed", problem.at(path), "Correct the file.")
    for problem in checked.warnings:
        yield Finding("configuration", "warning", problem.at(path))
    if checked.config is None:
        yield Finding("everything else", "skipped", "It needs a valid configuration.")
        return
    yield Finding("configuration", "ok", f"`{path}` is valid.")
    polled = checked.config.event_handler.repositories
    of_forge = gitea if checked.config.git.hosting_platform == "gitea" else github
    yield from of_forge.findings(checked.config, repositories or polled)
    yield from host.findings(checked.config)
    yield from pause.findings(checked.config)
    yield from cluster.findings(checked.config)
    yield from containers.findings(checked.config)
    yield from deploy.findings(checked.config)
