"""`eessi-bot report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eessi_bot.commands.history_options import with_filter_options
from eessi_bot.terminal.records import Format, FormatOption

if TYPE_CHECKING:
    from tools.history.filters import Filters


@with_filter_options
def report(
    filters: "Filters",
    job: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="JOB", help="One or more, such as 123, 123_4, 123+1 or slurm-123.out."
        ),
    ] = None,
    db: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A history, for jobs that Slurm has forgotten."),
    ] = None,
    plot_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where job-JOB.png goes. For one job it is by default here, if this directory is "
            "yours. Several get plots only with this option.",
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show how Slurm jobs went: their outcome, their efficiency, and advice.

    One job gets a full report with a plot, and several get a table. Without JOB it takes the jobs
    that pass the filters: by default your own, of the last 7 days.
    """
    from eessi_bot.terminal.jobs import print_reports

    raise typer.Exit(print_reports(job or [], filters, db, plot_dir, format))
