"""`eessi-bot follow`."""

from typing import Annotated

import typer

from eessi_bot.terminal.records import Format, FormatOption


def follow(
    job: Annotated[str, typer.Argument(help="Any Slurm job id, or the directory of a run.")],
    task: Annotated[
        int | None, typer.Option(help="Show this task of a run now: usage, output and profile.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait/--no-wait", help="Wait for the end, or print its state now.")
    ] = True,
    cluster: Annotated[
        str | None, typer.Option(help="The job's cluster, if it is not the local one.")
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Follow a job to its end: state, why it waits, task counts, and then how it went.

    Ctrl-C leaves the job alone, and the same command resumes. The exit status is 1 if the job or
    any of its tasks did not succeed.
    """
    from eessi_bot.terminal.follow import follow_target, show_task

    if task is not None:
        show_task(job, cluster, task, format)
    else:
        raise typer.Exit(follow_target(job, cluster, format, wait=wait))
