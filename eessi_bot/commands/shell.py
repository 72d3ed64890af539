"""`eessi-bot shell`."""

from pathlib import Path
from typing import Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption, site_config


def shell(
    job: Annotated[
        str,
        typer.Argument(metavar="JOB", help="Any job of the build, or the file that `try` names."),
    ],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="Run this, and no shell.")
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    easyconfig: Annotated[
        str, typer.Option(help="One of the build's. By default the first that failed, or all.")
    ] = "",
    slurm_params: Annotated[str, typer.Option(help="Such as '--time=4:00:00'.")] = "",
) -> None:
    """Open a shell in a build's view of the stack, on its node type. It changes nothing."""
    from eessi_bot.commands.operations import open_store
    from tasks.admin import shell as shells
    from tools.slurm.client import Client

    if "/" in job:
        slurm, plan = Client(), shells.read_visit(Path(job))
    else:
        site, store = site_config(config), open_store(config)
        slurm = site.slurm
        plan = shells.plan_visit(site, store, shells.job_named(store, job), easyconfig, True)
    raise typer.Exit(shells.visit(slurm, plan, slurm_params, command or ()))
