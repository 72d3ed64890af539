"""The report on any job, for a terminal or a program."""

import contextlib
import os
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from eessi_bot.api.slurm_job import SlurmJob
from eessi_bot.terminal.build import plain, print_table
from eessi_bot.terminal.records import Format, print_records
from tasks.analysis.explain import JobReport, explain
from tasks.analysis.find_profile import profile_of
from tools.comments.outcome import usage_rows
from tools.common import safe_files, units
from tools.common.errors import BotError, TemporaryError
from tools.common.text import visible
from tools.history.job import DERIVED_FIELDS, RECORD_FIELDS, HistoryJob, flat_record
from tools.profile import plot
from tools.profile.model import Granted, Profile
from tools.runs.directory import Run
from tools.slurm.client import Client
from tools.slurm.log_path import log_path
from tools.slurm.record import JobRecord
from tools.slurm.totals import efficiency_of

_COLUMNS = (*RECORD_FIELDS, *DERIVED_FIELDS, "outcome", "advice", "note", "requeues", "log", "plot")
_MAX_TASKS_SHOWN = 20


@dataclass(frozen=True)
class _Reported:
    report: JobReport
    requeues: int
    log: Path | None
    plot: Path | None

    def as_record(self) -> dict[str, object]:
        return flat_record(HistoryJob(self.report.usage)) | {
            "outcome": str(self.report.headline),
            "advice": " ".join(self.report.advice) or None,
            "note": self.report.note or None,
            "requeues": self.requeues,
            "log": self.log,
            "plot": self.plot,
        }


def print_report(
    job: SlurmJob, plot_dir: Path | None = None, format: Format = Format.TABLE
) -> None:
    # One moment's picture, however long the plots take.
    status = next(job.follow())
    if not status.parts:
        raise TemporaryError(
            f"Slurm can't tell about job {job.job_id} now.", "Try again later.", status.problem
        )
    # A profile costs two processes, which is too much for each task of an array.
    is_array = len(status.parts) > 1 and status.parts[0].record.kind == "array"
    counts_cache = Client().counts_page_cache(job.id.cluster)
    reported = []
    for part in status.parts:
        log = log_path(part)
        profile = None if is_array else profile_of(part.record, job.id.cluster)
        report = explain(part.record, part.reason, log, profile, counts_cache)
        drawn = _draw(report, profile, plot_dir) if profile and not profile.too_short else None
        reported.append(_Reported(report, part.requeues, log, drawn))

    if format is not Format.TABLE:
        print_records((each.as_record() for each in reported), _COLUMNS, format)
    elif is_array:
        _print_array(job.job_id, [each.report for each in reported])
    else:
        for each in reported:
            _print_one(each)
    if status.problem:
        _say(f"Warning: this may be out of date. {status.problem}", "yellow", stderr=True)


def _draw(report: JobReport, profile: Profile, directory: Path | None) -> Path:
    usage = report.usage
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


def _print_one(reported: _Reported) -> None:
    report, usage = reported.report, reported.report.usage
    name = f" ({usage.name})" if usage.name else ""
    _say(f"{report.headline.symbol} Job {usage.job_id}{name}: {report.headline}", "bold")
    print_table(_console(), ["", "Used", "Granted", "Efficiency"], usage_rows(usage))
    for line in (*report.advice, report.note):
        _say(line)
    if reported.requeues:
        _say(f"It was requeued {units.count(reported.requeues, 'time')}; this is the last run.")
    for label, path in (("Log", reported.log), ("Plot", reported.plot)):
        _say(f"{label}: {path}" if path else "")
    with contextlib.suppress(BotError):
        if Run.of_job(usage.work_dir):
            _say(f"Each task's outcome and efficiency: eessi-bot follow {usage.parent_id}")


def _print_array(job_id: str, reports: list[JobReport]) -> None:
    records = [each.usage for each in reports]
    states: Counter[str] = Counter()
    for record in records:
        states[(record.state or "unknown").lower().replace("_", " ")] += record.job_count or 1
    counts = ", ".join(f"{count} {state}" for state, count in states.most_common())
    name = f" ({records[0].name})" if records[0].name else ""
    _say(f"Array {job_id}{name}, {units.count(states.total(), 'task')}: {counts}.", "bold")

    shown = sorted(reports, key=lambda each: each.usage.state == "COMPLETED")[:_MAX_TASKS_SHOWN]
    rows = [[each.usage.job_id, *_task_cells(each)] for each in shown]
    overall = efficiency_of(records)
    rows.append(["All", "", *map(_percent, (overall.cpu, overall.memory, overall.time))])
    print_table(_console(), ["Task", "Outcome", "CPU", "Memory", "Time"], rows)
    if len(shown) < len(reports):
        _say(f"{len(reports) - len(shown)} more rows are left out; `--format csv` has all.")
    # The tasks share one request, which has to suit the most demanding of them.
    short_of = [each for each in reports if each.ending and each.advice]
    neediest = max(short_of or reports, key=lambda each: _demand(each.usage))
    if short_of or states.keys() == {"completed"}:
        for line in neediest.advice:
            _say(f"{neediest.usage.job_id}, the most demanding: {line}")
    if "[" not in (first := shown[0].usage.job_id):
        _say(f"`eessi-bot report {first}` shows one task, with its log and plot.")


def _task_cells(report: JobReport) -> list[str]:
    usage = report.usage
    shares = (usage.cpu_efficiency, usage.mem_efficiency, usage.time_efficiency)
    return [plain(str(report.headline)), *(_percent(x if usage.start else None) for x in shares)]


def _demand(usage: JobRecord) -> tuple[int, int]:
    return usage.peak_memory_bytes or 0, usage.elapsed_s or 0


def _percent(share: float | None) -> str:
    return "" if share is None else units.percent(share)


def _console(stderr: bool = False) -> Console:
    return Console(markup=False, highlight=False, emoji=False, stderr=stderr)


def _say(text: str, style: str = "", stderr: bool = False) -> None:
    if text:
        _console(stderr).print(plain(text), style=style, soft_wrap=True)
