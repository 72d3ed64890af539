"""The report on any job, for a terminal or a program."""

import contextlib
import os
import tempfile
import textwrap
from collections import Counter
from dataclasses import replace
from pathlib import Path

from eessi_bot.api.slurm_job import SlurmJob
from eessi_bot.terminal.lines import USAGE_HEAD, say, short_path, show, show_table, tell
from eessi_bot.terminal.records import Format, print_records
from tasks.analysis.explain import JobReport, explain
from tasks.analysis.overall import shared_advice
from tools.comments.outcome import usage_rows
from tools.common import safe_files, units
from tools.common.errors import BotError, TemporaryError
from tools.common.text import visible
from tools.history.job import DERIVED_FIELDS, RECORD_FIELDS, HistoryJob, flat_record
from tools.profile import plot
from tools.profile.model import Granted
from tools.runs.directory import Run
from tools.slurm.job_status import Status
from tools.slurm.log_path import log_path
from tools.slurm.totals import efficiency_of

COLUMNS = (
    *(*RECORD_FIELDS, *DERIVED_FIELDS, "outcome", "advice", "note", "requeues", "log", "plot"),
    *("headline", "error_log", "excerpt"),
)
_MAX_TASKS_SHOWN = 20


def status_of(job: SlurmJob, log: Path | None = None) -> Status:
    """Poll the job once, so that all of a report is from one moment. `log` is a file that the user
    named."""
    status = next(job.follow())
    if not status.parts:
        raise TemporaryError(
            f"Slurm did not give the status of job {job.job_id}.",
            "Try again later.",
            status.problem,
        )
    if log and len(status.parts) == 1 and not log_path(status.parts[0]):
        # `output` is one of Slurm's file name patterns, so a `%` must be doubled.
        part = replace(status.parts[0], output=str(log.absolute()).replace("%", "%%"))
        return replace(status, parts=(part,))
    return status


def print_report(
    job: SlurmJob, log: Path | None, plot_dir: Path | None, format: Format = Format.TABLE
) -> None:
    status = status_of(job, log)
    reports = explain(status, job.id.cluster)
    plots = [draw(each, plot_dir) for each in reports]
    if format is not Format.TABLE:
        print_records(map(as_record, reports, plots), COLUMNS, format)
    elif status.is_array:
        _print_array(job.job_id, reports)
    else:
        for report, drawn in zip(reports, plots, strict=True):
            _print_one(report, drawn)
    if status.problem:
        tell(f"Warning: this may be out of date. {status.problem}")


def as_record(report: JobReport, drawn: Path | None) -> dict[str, object]:
    return flat_record(HistoryJob(report.usage)) | {
        "headline": str(report.headline),
        "advice": " ".join(each.text for each in report.advice) or None,
        "note": report.note or None,
        "requeues": report.part.requeues,
        "log": report.log,
        "plot": drawn,
        "error_log": report.error_log,
        "excerpt": "\n".join(report.excerpts.values()) or None,
    }


def draw(report: JobReport, directory: Path | None) -> Path | None:
    usage, profile = report.usage, report.profile
    if profile is None or profile.too_short:
        return None
    title = visible(f"Job {usage.job_id}: {usage.name}" if usage.name else f"Job {usage.job_id}")
    picture = plot.png(profile, Granted(usage.cpus, usage.memory_bytes), title, report.ending)
    try:
        if directory is None:
            is_ours = Path().stat().st_uid == os.geteuid() and os.access(".", os.W_OK)
            directory = Path.cwd() if is_ours else Path(tempfile.mkdtemp(prefix="eessi-bot-"))
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"job-{usage.job_id}.png"
        if path.is_dir():
            raise IsADirectoryError(0, f"`{path.name}` is a directory")
        safe_files.write(path, picture)
    except OSError as error:
        raise BotError(
            f"The plot can't be written to `{directory}`: {error.strerror}.",
            "Name another place with `--plot-dir`.",
        ) from error
    return path


def _print_one(report: JobReport, drawn: Path | None) -> None:
    usage = report.usage
    name = f" ({usage.name})" if usage.name else ""
    show(f"{report.headline.symbol} Job {usage.job_id}{name}: {report.headline}", "bold")
    print_failure(report)
    show_table(USAGE_HEAD, usage_rows(usage))
    for line in (*(each.text for each in report.advice), report.note):
        show(line)
    if requeues := report.part.requeues:
        show(f"It was requeued {units.count(requeues, 'time')}; this is the last run.")
    print_logs(report)
    show(f"Plot: {drawn}" if drawn else "")
    with contextlib.suppress(BotError):
        if Run.of_job(usage.work_dir):
            show(f"Each task's outcome and efficiency: eessi-bot follow {usage.parent_id}")


def print_failure(report: JobReport) -> None:
    if report.failed_task:
        result = report.failed_task[0]
        show(f"The first task that failed is number {result.task.number}: {result.outcome}.")
    for source, excerpt in report.excerpts.items():
        say(f"\nFrom {short_path(source)}:\n{textwrap.indent(excerpt, '  ')}")


def print_logs(report: JobReport) -> None:
    errors = report.error_log if report.error_log != report.log else None
    for label, path in ("Log", report.log), ("Errors", errors):
        if path:
            is_empty = os.access(path, os.R_OK) and not path.stat().st_size
            say(f"{label}: {path}{' (empty)' if is_empty else ''}")


def _print_array(job_id: str, reports: list[JobReport]) -> None:
    records = [each.usage for each in reports]
    states: Counter[str] = Counter()
    for record in records:
        states[(record.state or "unknown").lower().replace("_", " ")] += record.job_count or 1
    counts = ", ".join(f"{count} {state}" for state, count in states.most_common())
    name = f" ({records[0].name})" if records[0].name else ""
    show(f"Array {job_id}{name}, {units.count(states.total(), 'task')}: {counts}.", "bold")

    shown = sorted(reports, key=lambda each: each.usage.state == "COMPLETED")[:_MAX_TASKS_SHOWN]
    rows = [[each.usage.job_id, *_task_cells(each)] for each in shown]
    overall = efficiency_of(records)
    rows.append(["All", "", *map(_percent, (overall.cpu, overall.memory, overall.time))])
    show_table(["Task", "Outcome", "CPU", "Memory", "Time"], rows)
    if len(shown) < len(reports):
        show(f"{len(reports) - len(shown)} more rows are left out; `--format csv` has all.")
    # The tasks share one request, which has to suit the most demanding of them.
    short_of = [each for each in reports if each.ending and each.advice]
    if short_of or states.keys() == {"completed"}:
        for each, advice in shared_advice(short_of or reports):
            show(f"{each.usage.job_id}, the most demanding: {advice.text}")
    if "[" not in (first := shown[0].usage.job_id):
        show(f"`eessi-bot report {first}` shows one task, with its log and plot.")


def _task_cells(report: JobReport) -> list[str]:
    usage = report.usage
    shares = (usage.cpu_efficiency, usage.mem_efficiency, usage.time_efficiency)
    return [
        str(report.headline).replace("`", ""),
        *(_percent(x if usage.start else None) for x in shares),
    ]


def _percent(share: float | None) -> str:
    return "" if share is None else units.percent(share)
