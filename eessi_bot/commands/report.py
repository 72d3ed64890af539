"""`eessi-bot report`."""

from pathlib import Path
from typing import Annotated

import typer

from eessi_bot.terminal.records import Format, FormatOption


def report(
    job: Annotated[
        str, typer.Argument(metavar="JOB", help="Such as 123, 123_4 (array task) or 123+1.")
    ],
    cluster: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The job's cluster, if it is not the local one."),
    ] = None,
    db: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A history, for a job that Slurm has forgotten."),
    ] = None,
    plot_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where job-JOB.png goes. By default here, if this directory is yours.",
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show any Slurm job's outcome, efficiency and advice, and plot its profile."""
    from eessi_bot.api.slurm_job import SlurmJob
    from eessi_bot.terminal.job import print_report

    print_report(SlurmJob(job, cluster, db), plot_dir, format)
