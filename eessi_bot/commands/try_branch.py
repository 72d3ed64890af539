"""`eessi-bot try`."""

from pathlib import Path
from typing import Annotated

import typer

from eessi_bot.commands.options import ProfileOption


def try_branch(
    repo: Annotated[Path, typer.Argument(help="A git repository; its HEAD is the PR.")] = Path(),
    base: Annotated[
        str | None, typer.Option(help="The branch that it is meant for. [default: main or master]")
    ] = None,
    comment: Annotated[str, typer.Option(help="What to comment on the PR.")] = "bot: build",
    example: Annotated[
        bool, typer.Option("--example", help="Build the example that comes with the bot.")
    ] = False,
    slurm_params: Annotated[
        str, typer.Option(help="sbatch options, such as '--account=stack -p short'.")
    ] = "",
    local: Annotated[
        bool, typer.Option("--local", help="Run on this machine even if Slurm answers.")
    ] = False,
    profile: ProfileOption = None,
) -> None:
    """Build a local branch as the bot would build a pull request. Needs no App and no app.cfg.

    The report is printed, and left as HTML with its plot under ./eessi-bot-try.
    """
    from eessi_bot.service.trial import run_trial

    succeeded = run_trial(None if example else repo, base, comment, slurm_params, local, profile)
    raise typer.Exit(0 if succeeded else 1)
