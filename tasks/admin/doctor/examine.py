"""All checks, in the order in which a build needs what they try."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tasks.admin.doctor import builder, cluster, containers, deploy, gitea, github, host, probe
from tasks.admin.doctor.finding import Finding, finding_for
from tools.config.load import check_config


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
    forge = gitea if config.git.hosting_platform == "gitea" else github
    groups = {
        "forge": forge.findings(config, repositories or config.event_handler.repositories),
        "this host": host.findings(config),
        "Slurm": cluster.findings(config),
        "EasyBuild": builder.findings(config),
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
