"""`eessi-bot run` on a terminal: what would be submitted, what was, and local processes."""

import shlex
import signal
from pathlib import Path

from eessi_bot.terminal.lines import say, short_path, tell
from eessi_bot.terminal.records import Format, print_records
from tasks.runs.prepare import PreparedRun
from tasks.runs.submit import run_locally, submit
from tools.common import units
from tools.runs.batch_script import SCRIPT
from tools.runs.directory import DEFAULT_PARENT

_TASKS_SHOWN = 20


def start_run(prepared: PreparedRun, format: Format, *, follow: bool, dry_run: bool) -> int:
    """The exit status."""
    if not prepared.tasks:
        tell("All tasks have succeeded, so there is nothing to run again.")
        return 0
    for note in prepared.notes:
        tell(note)
    if dry_run:
        _print_dry_run(prepared, format)
        return 0
    if prepared.submission.mode == "local":
        return _run_here(prepared, format)
    run = submit(prepared)
    job_id, where = run.submission().job_id, short_path(run.path)
    submitted = f"Submitted job {job_id}: {_size(prepared)}. Results: {where}"
    if follow:
        # Imported after the submission, so that the job already waits in the queue meanwhile.
        from eessi_bot.terminal import follow as following

        tell(submitted)
        return following.follow_run(run, format, tasks=prepared.tasks)
    if format is Format.TABLE:
        say(f"{submitted}\nFollow it with: eessi-bot follow {shlex.quote(job_id)}")
    else:
        record = {"job_id": job_id, "directory": run.path, "tasks": len(prepared.tasks)}
        print_records([record], list(record), format)
    return 0


def _run_here(prepared: PreparedRun, format: Format) -> int:
    """No scheduler would outlive this process, so it stays, and its end stops the tasks."""
    from eessi_bot.terminal import follow as following

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    with run_locally(prepared) as (run, processes):
        tell(f"Running {_size(prepared)}. Results: {short_path(run.path)}")
        try:
            return following.follow_run(
                run, format, has_ended=processes.is_over, tasks=prepared.tasks
            )
        except KeyboardInterrupt:
            tell("Stopping the tasks.")
    following.follow_run(run, format)
    return following.INTERRUPTED


def _size(prepared: PreparedRun) -> str:
    tasks = units.count(len(prepared.tasks), "task")
    return (
        f"{tasks}, {min(prepared.slots, len(prepared.tasks))} at a time"
        if prepared.slots
        else tasks
    )


def _print_dry_run(prepared: PreparedRun, format: Format) -> None:
    run = (prepared.directory or DEFAULT_PARENT / "NEW").absolute()
    directory = Path(run, "submissions", str(prepared.submission.number))
    words = ["sbatch", *(option.argument for option in prepared.options), "--parsable"]
    sbatch = shlex.join([*words, f"--chdir={directory}", str(directory / SCRIPT)])
    how = {
        "packed": "by one srun step with a worker in each slot",
        "array": "as a job array",
        "tacc": "by $LAUNCHER_DIR/paramrun",
        "local": "as local processes",
    }[prepared.submission.mode]
    image = f", in the image {prepared.container.image}" if prepared.container else ""
    show = say if format is Format.TABLE else tell
    show(f"With Slurm it would be: {sbatch}" if prepared.submission.mode == "local" else sbatch)
    show(f"{_size(prepared)}, {how}, in {prepared.submission.work_dir}{image}:")
    if format is not Format.TABLE:
        records = ({"task": task.number, "command": task.command} for task in prepared.tasks)
        print_records(records, ["task", "command"], format)
        return
    for task in prepared.tasks[:_TASKS_SHOWN]:
        say(f"{task.number:6}  {task.command}")
    if len(prepared.tasks) > _TASKS_SHOWN:
        say(f"and {len(prepared.tasks) - _TASKS_SHOWN} more, which `--format csv` lists.")
