"""`eessi-bot run`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from eessi_bot.terminal.records import Format, FormatOption


class Launcher(StrEnum):
    SRUN = "srun"
    TACC = "tacc"


def run(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND", help="Runs as written, without a shell."),
    ] = None,
    batch_parameter: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A,B,...",
            help="A task for each value, which replaces {p[NAME]}. Every combination is run.",
        ),
    ] = None,
    batch_range: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=1..100", help="Whole numbers. Also 001..100 and 0..100..5."),
    ] = None,
    batch_glob: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME='*.nii'", help="The files that match, sorted."),
    ] = None,
    batch_file: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="The lines of a file. - is stdin."),
    ] = None,
    batch_table: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.csv", help="A task for each row. The header has the names."),
    ] = None,
    job_file: Annotated[
        Path | None,
        typer.Option(help="A launcher job file: a shell command on each line. - is stdin."),
    ] = None,
    rerun: Annotated[
        str | None,
        typer.Option(
            metavar="RUN",
            help="Take the failed and unfinished tasks of this run (a directory or a job id), "
            "with its options unless you give others.",
        ),
    ] = None,
    tasks: Annotated[
        int | None,
        typer.Option("--tasks", "--ntasks", "-n", help="How many run at once, over all nodes."),
    ] = None,
    tasks_per_node: Annotated[
        int | None,
        typer.Option("--tasks-per-node", "--ntasks-per-node", help="How many at once on a node."),
    ] = None,
    cpus_per_task: Annotated[
        int | None,
        typer.Option("--cpus-per-task", "-c", help="CPUs for each one, for its threads."),
    ] = None,
    gpus_per_task: Annotated[
        str | None, typer.Option(metavar="[TYPE:]N", help="GPUs that each one has for itself.")
    ] = None,
    nodes: Annotated[
        str | None, typer.Option("--nodes", "-N", metavar="N[-MAX]", help="Nodes to spread over.")
    ] = None,
    time: Annotated[
        str | None,
        typer.Option("--time", "-t", help="The limit for the whole run; with --array, for a task."),
    ] = None,
    task_time: Annotated[
        str | None, typer.Option(help="The limit for one task, as --time: 10 is ten minutes.")
    ] = None,
    retries: Annotated[
        int | None, typer.Option(min=0, max=100, help="How often a failed task is tried again.")
    ] = None,
    fail_fast: Annotated[
        bool | None,
        typer.Option("--fail-fast/--no-fail-fast", help="Start no task after one has failed."),
    ] = None,
    compact: Annotated[
        bool, typer.Option("--compact", help="Tasks that succeed share a few files for results.")
    ] = False,
    partition: Annotated[str | None, typer.Option("--partition", "-p", help="As sbatch.")] = None,
    account: Annotated[str | None, typer.Option("--account", "-A", help="As sbatch.")] = None,
    job_name: Annotated[str | None, typer.Option("--job-name", "-J", help="As sbatch.")] = None,
    mem: Annotated[str | None, typer.Option(help="Memory on a node, shared by its tasks.")] = None,
    mem_per_cpu: Annotated[str | None, typer.Option(help="Memory for each CPU.")] = None,
    slurm_params: Annotated[
        str, typer.Option(help="Further sbatch options, such as '--qos=short --exclusive'.")
    ] = "",
    array: Annotated[
        bool | None,
        typer.Option("--array/--no-array", help="A job array: each task is a job of its own."),
    ] = None,
    launcher: Annotated[
        Launcher | None,
        typer.Option(help="What starts the tasks: srun, or the launcher in $LAUNCHER_DIR."),
    ] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Run on this machine even if there is Slurm.")
    ] = False,
    container: Annotated[
        str | None,
        typer.Option(metavar="IMAGE", help="Run each task in this SIF file, directory or URI."),
    ] = None,
    container_cachedir: Annotated[
        Path | None, typer.Option(help="Where images are kept. [default: ~/.cache/eessi-bot]")
    ] = None,
    bind: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE[:DEST[:ro]]", help="A further path for the container."),
    ] = None,
    directory: Annotated[
        Path | None,
        typer.Option(help="A new directory for the results. [default: under ./eessi-bot-runs]"),
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Wait for the end, and fail if any task does.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the submission and the tasks, and stop.")
    ] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Run many tasks in one Slurm allocation, or on this machine. Needs no app.cfg.

    \b
        eessi-bot run --follow --batch-parameter sub=1,2,3,4 --nodes 2 --tasks 4 \\
            --time 00:02:00 -- sh analyse.sh 'sub-{p[sub]}'

    The parameters or the job file say how many tasks there are. --tasks says how many of them run
    at once, and --tasks-per-node how many of those share a node. Neither makes one task faster:
    --cpus-per-task gives it more CPUs. So --tasks 4 --cpus-per-task 8 takes 32 CPUs, for 4 tasks
    or for 4,000.
    """
    from eessi_bot.terminal.start_run import start_run
    from tasks.runs.prepare import RunRequest, prepare_run
    from tools.runs.parameters import Batch

    batch = batch_parameter, batch_range, batch_glob, batch_file, batch_table
    request = RunRequest(
        command=command or (),
        batch=Batch(*(each or () for each in batch)),
        job_file=job_file,
        rerun=rerun,
        flags={
            "nodes": nodes,
            "ntasks": tasks,
            "ntasks-per-node": tasks_per_node,
            "cpus-per-task": cpus_per_task,
            "gpus-per-task": gpus_per_task,
            "time": time,
            "partition": partition,
            "account": account,
            "job-name": job_name,
            "mem": mem,
            "mem-per-cpu": mem_per_cpu,
        },
        slurm_params=slurm_params,
        task_time=task_time,
        retries=retries,
        fail_fast=fail_fast,
        compact=compact,
        array=array,
        launcher=launcher,
        local=local,
        image=container,
        image_cache=container_cachedir,
        binds=bind or (),
        directory=directory,
    )
    raise typer.Exit(start_run(prepare_run(request), format, follow=follow, dry_run=dry_run))
