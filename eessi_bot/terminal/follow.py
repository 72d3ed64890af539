"""`eessi-bot follow` on a terminal: a live line on standard error, and then the summary."""

import logging
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Sequence

from rich.text import Text

from eessi_bot.terminal import run as run_summary
from eessi_bot.terminal.lines import console, short_path, tell
from eessi_bot.terminal.records import Format
from tasks.runs import follow as run_follow
from tasks.runs.follow import Snapshot
from tools.common.errors import BotError
from tools.common.text import visible
from tools.runs.directory import Run
from tools.runs.results import Results
from tools.runs.task_list import Task
from tools.runs.wording import progress

INTERRUPTED = 130
_SHORTEST_LINE_GAP_S = 2

# The live line tells of a poll that failed.
logging.getLogger("tools.slurm").setLevel(logging.ERROR)


def follow_target(target: str, cluster: str | None, format: Format, *, wait: bool) -> int:
    """The exit status."""
    try:
        found = run_follow.look_up(target, cluster)
        if isinstance(found, Run):
            return follow_run(found, format, wait=wait)
        last = _show(f"Job {found}", run_follow.follow_job(found), wait)
    except KeyboardInterrupt:
        return _leave(f"{target};{cluster}" if cluster else target)
    if isinstance(last, Run):
        return follow_run(last, format, wait=wait)
    run_summary.print_job(found, last.status, format)
    return int(last.status.done and last.status.state != "COMPLETED")


def follow_run(
    run: Run,
    format: Format,
    *,
    wait: bool = True,
    has_ended: Callable[[], bool] | None = None,
    tasks: Sequence[Task] = (),
) -> int:
    """`has_ended` is for the owner of local processes, who also deals with Ctrl-C."""
    try:
        results = Results(run, tasks)
        job_id = results.submission.job_id
        name = f"Job {job_id}" if job_id else "Local run"
        last = _show(name, run_follow.follow_run(results, has_ended), wait)
    except KeyboardInterrupt:
        if has_ended:
            raise
        return _leave(short_path(run.path))
    assert isinstance(last, Snapshot)
    run_summary.print_run(run, results.submission, last, format)
    good = ("succeeded", "running", "waiting")
    return int(any(each.state not in good for each in last.results))


def show_task(target: str, cluster: str | None, number: int, format: Format) -> None:
    run = run_follow.find_run(target, cluster)
    results = next(run_follow.follow_run(Results(run))).results
    result = next((each for each in results if each.task.number == number), None)
    if result is None:
        raise BotError(
            f"This run has no task {number}.",
            f"Its numbers go from {results[0].task.number} to {results[-1].task.number}.",
        )
    run_summary.print_task(run, result, format)


def _show(name: str, snapshots: Iterable[Snapshot | Run], wait: bool) -> Snapshot | Run:
    """Each change of state gets a line. In a log, so do the counts, ever more rarely."""
    began = told_at = time.monotonic()
    told, told_state = "", None
    with console(stderr=True).status("") as spinner:
        for seen in snapshots:
            if isinstance(seen, Run) or seen.status.done or not wait:
                return seen
            line, now = progress(name, seen.status, seen.results), time.monotonic()
            spinner.update(Text(visible(line)))
            state = seen.status.state, seen.status.reason, bool(seen.status.problem)
            is_due = now - told_at > max(_SHORTEST_LINE_GAP_S, (now - began) / 10)
            if state != told_state or (line != told and is_due and not sys.stderr.isatty()):
                told, told_state, told_at = line, state, now
                tell(line)
    raise AssertionError("following ends only when the job is done")


def _leave(target: str) -> int:
    tell(f"The job goes on. Resume with: eessi-bot follow {shlex.quote(target)}")
    return INTERRUPTED
