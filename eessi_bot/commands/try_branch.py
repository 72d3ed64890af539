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
    eb_command: Annotated[
        str | None, typer.Option(help="EasyBuild, for a repository without scripts. [default: eb]")
    ] = None,
    eb_installpath: Annotated[
        str | None, typer.Option(help="The live stack to build against. It is not changed.")
    ] = None,
    eb_robot_paths: Annotated[
        str | None, typer.Option(help="Directories of easyconfigs. [default: easyconfigs]")
    ] = None,
    eb_options: Annotated[str | None, typer.Option(help="More options for eb.")] = None,
) -> None:
    """Build a local branch as the bot would build a pull request. Needs no App and no app.cfg.

    The report is printed, and left as HTML with its plot under ./eessi-bot-try.
    """
    from eessi_bot.service.trial import run_trial

    given = {
        "command": eb_command,
        "installpath": eb_installpath,
        "robot_paths": eb_robot_paths,
        "options": eb_options,
    }
    easybuild = {key: value for key, value in given.items() if value is not None}
    branch = None if example else repo
    succeeded = run_trial(branch, base, comment, slurm_params, local, profile, easybuild)
    raise typer.Exit(0 if succeeded else 1)
