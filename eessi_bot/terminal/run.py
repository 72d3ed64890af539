"""How a job, a run or one task went, for a terminal."""

import os
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path

from eessi_bot.terminal.job import print_failure, print_logs
from eessi_bot.terminal.lines import USAGE_HEAD, say, short_path, show_table, tell
from eessi_bot.terminal.records import Format, print_records
from tasks.analysis.explain import explain
from tasks.runs.follow import Snapshot
from tools.comments import outcome
from tools.common import safe_files, units
from tools.common.text import visible
from tools.profile import plot
from tools.profile.model import Granted
from tools.profile.samples_file import read_samples
from tools.runs import timeline, wording
from tools.runs.directory import Run, Submission
from tools.runs.results import Result, counts, output_of
from tools.slurm.job_id import JobId
from tools.slurm.job_status import Status

_ROWS_SHOWN = 30
_FAILURES_QUOTED = 3
_JOB_COLUMNS = (
    *("job_id", "state", "exit_status", "exit_signal", "node_list", "elapsed_s"),
    *("cpu_efficiency", "mem_efficiency", "max_rss_bytes"),
)


def print_job(job: JobId, status: Status, format: Format) -> None:
    reports = explain(status, job.cluster, asks_slurm=status.done)
    if format is not Format.TABLE:
        records = ({c: getattr(each.usage, c) for c in _JOB_COLUMNS} for each in reports)
        print_records(records, _JOB_COLUMNS, format)
        return
    say(wording.progress(f"Job {job}", status, ()))
    if not status.done or not reports:
        return
    for each in [each for each in reports if each.usage.state != "COMPLETED"][:_ROWS_SHOWN]:
        say(f"{each.usage.job_id}: {each.headline}" if len(reports) > 1 else str(each.headline))
    if len(reports) == 1:
        print_failure(reports[0])
        show_table(USAGE_HEAD, outcome.usage_rows(reports[0].usage))
    if not status.is_array:
        print_logs(reports[0])


def print_run(run: Run, submission: Submission, last: Snapshot, format: Format) -> None:
    status, results = last.status, last.results
    name = f"Job {submission.job_id}" if submission.job_id else "Local run"
    latest = [each for each in results if each.submission == submission.number]
    picture = run.timeline(submission.number)
    title = f"{name}{', a rerun. In all' if submission.number > 1 else ''}: {counts(results)}"
    has_plot = status.done and _draw(picture, latest, title)
    if format is not Format.TABLE:
        _print_tasks(run, results, format)
        return

    bad = [each for each in results if each.state in ("failed", "unfinished")]
    bad.sort(key=lambda each: (each.state != "failed", each.start is None))
    shown = results if len(results) <= _ROWS_SHOWN else bad[:_ROWS_SHOWN]
    show_table(wording.TABLE_HEAD, [wording.task_row(each) for each in shown])
    for each in [each for each in bad if each.state == "failed"][:_FAILURES_QUOTED]:
        _quote(f"Task {each.task.number}", run.task_directory(each.task.number) / "stderr", most=3)
    say(wording.progress(name, status, results))
    if status.done:
        _explain_unfinished(run, submission, status, bad)
        if use := wording.use_of_allocation(latest, [part.record for part in status.parts]):
            say(use)
    where = shlex.quote(short_path(run.path))
    say(f"Output:    {short_path(run.path / 'tasks')}/N/stdout and stderr")
    if submission.compact:
        say(f"           {short_path(run.path / 'succeeded')}/*.stdout and *.stderr")
    if has_plot:
        say(f"Timeline: {short_path(picture)}")
    say(f"One task:  eessi-bot follow {where} --task {(bad or results)[0].task.number}")
    if len(shown) < len(results):
        say(f"All tasks: eessi-bot follow {where} --format csv")
    if bad and status.done:
        say(f"Try again: eessi-bot run --rerun {where}")


def print_task(run: Run, result: Result, format: Format) -> None:
    number = result.task.number
    directory = run.task_directory(number)
    profile, picture = read_samples(directory / "profile.txt"), None
    if profile and not profile.too_short:
        ending = None if result.state in ("succeeded", "running") else result.outcome
        title = visible(f"Task {number}: {result.task.label}")
        png = plot.png(profile, Granted(result.cpus, result.memory_bytes), title, ending)
        picture = directory / "profile.png" if _saved(directory / "profile.png", png) else None
    if format is not Format.TABLE:
        _print_tasks(run, [result], format)
        return
    say(f"Task {number}: {result.outcome}" + (f", on {result.node}" if result.node else ""))
    say(f"Command: {result.task.command}")
    if result.start:
        show_table(USAGE_HEAD, outcome.usage_rows(result.usage))
        for name in ("stdout", "stderr"):
            _quote("Its output", *output_of(run, result, name), most=20)
        say(
            f"Files: {short_path(run.path / result.shared)}.*"
            if result.shared
            else f"Files: {short_path(directory)}"
        )
        say(f"Plot: {short_path(picture)}" if picture else "There is no plot: too few samples.")


def _print_tasks(run: Run, results: Sequence[Result], format: Format) -> None:
    columns = list(wording.task_record(run, results[0]))
    print_records((wording.task_record(run, each) for each in results), columns, format)


def _explain_unfinished(
    run: Run, submission: Submission, status: Status, bad: Sequence[Result]
) -> None:
    if any(
        each.has_ended and each.exit_status == 137 and not (each.out_of_memory or each.timed_out)
        for each in bad
    ):
        say("A task that is killed by signal 9 has usually run out of memory.")
    if not any(each.state == "unfinished" for each in bad):
        return
    if submission.fail_fast and any(each.state == "failed" for each in bad):
        say("No task was started after the first failure, because of --fail-fast.")
        if not any(each.state == "unfinished" and each.start for each in bad):
            return
    # In an array, many parts end alike.
    reports = explain(status, "", asks_slurm=False)
    stops = {each.usage.state: each.headline for each in reports if each.ending}
    for stop in stops.values():
        say(str(stop))
    logs = sorted(run.submission_directory(submission.number).glob("slurm-*.out"))
    if logs and not stops:
        _quote("The job's own output", logs[0], most=6)


def _draw(path: Path, results: Sequence[Result], title: str) -> bool:
    if not any(each.elapsed_s is not None for each in results):
        return False
    return _saved(path, timeline.png(results, title))


def _saved(path: Path, content: bytes) -> bool:
    """Write the file, or warn and return False: someone else's run may be read-only."""
    try:
        safe_files.write(path, content)
    except OSError as error:
        tell(f"`{path}` can't be written: {error.strerror}.")
        return False
    return True


def _quote(what: str, path: Path, part: Sequence[int] = (), *, most: int) -> None:
    """`part` has the first byte and the one after the last."""
    if (file := safe_files.open_regular(path)) is None:
        return
    with file:
        start, end = part or (0, file.seek(0, os.SEEK_END))
        text = file.read(end - file.seek(max(start, end - 4 * units.KIB))).decode(errors="replace")
    if lines := visible(text).rstrip().splitlines()[-most:]:
        say(f"{what}, {'in' if part else 'at the end of'} {short_path(path)}:")
        say(textwrap.indent("\n".join(line[:300] for line in lines), "  "))
