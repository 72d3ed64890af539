"""`eessi-bot doctor`."""

from dataclasses import asdict
from typing import Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption
from eessi_bot.terminal.lines import console
from eessi_bot.terminal.records import Format, FormatOption, print_records

RepoOption = Annotated[
    list[str] | None,
    typer.Option(metavar="OWNER/NAME", help="A repository to try; by default the bot's first."),
]


def doctor(
    config: ConfigOption = DEFAULT_CONFIG,
    repo: RepoOption = None,
    job: Annotated[
        bool, typer.Option("--job", help="Also run a brief job on each node type.")
    ] = False,
    scratch: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="NUMBER",
            help="On GitLab, also write on this scratch merge request of `--repo`, to confirm "
            "what the bot assumes about the server.",
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Try the forge, Slurm and all else that the bot needs, and say how to fix what fails."""
    from tasks.admin.doctor.examine import examine
    from tools.common import units

    findings = []
    with console(stderr=True).status("Checking") as progress:
        for finding in examine(config, repo or (), job, scratch):
            findings.append(finding)
            progress.update(f"Checking: {len(findings)} done")
    print_records(map(asdict, findings), ("check", "status", "found", "mend"), format)
    if failed := sum(finding.status == "failed" for finding in findings):
        typer.echo(f"eessi-bot: {units.count(failed, 'check')} failed.", err=True)
        raise typer.Exit(1)
