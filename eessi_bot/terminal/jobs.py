"""The report on several jobs: one table, the total waste, and the advice that matters most."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from eessi_bot.api.listing import list_jobs
from eessi_bot.api.slurm_job import SlurmJob
from eessi_bot.terminal.job import COLUMNS, as_record, draw, print_report, status_of
from eessi_bot.terminal.lines import console, show, tell
from eessi_bot.terminal.records import Format, one_line, print_records
from tasks.analysis.explain import JobReport, explain
from tasks.analysis.overall import best_advice, waste
from tools.common import units
from tools.common.errors import BotError
from tools.common.text import clipped
from tools.history import values
from tools.history.filters import Filters
from tools.slurm.job_cache import UnknownJobError
from tools.slurm.job_id import ids_in_name
from tools.slurm.record import LIVE_STATES

_MOST_ROWS = 500
# Merging Slurm's own profile takes two processes for each job.
_MOST_MERGED = 20
_COLOURS = {"completed": "green", "running": "cyan", "waiting": "", "cancelled": "yellow"}


def print_reports(
    names: Sequence[str], filters: Filters, db: Path | None, plot_dir: Path | None, format: Format
) -> int:
    """The exit status. `names` are job ids, or the names of log files."""
    clusters = values.names(filters.cluster or ())
    job_of = partial(SlurmJob, cluster=clusters[0] if clusters else None, db=db)
    logs = {_id_of(each, job_of): Path(each) for name in names for each in _split(name)}
    logs_found = {job_id: path for job_id, path in logs.items() if path.is_file()}
    if not logs or clusters[1:] or replace(filters, cluster=None).conditions:
        jobs = list_jobs(replace(filters, job=list(logs)) if logs else filters, db)
    else:
        jobs = list(map(job_of, logs))
        if len(jobs) == 1:
            print_report(jobs[0], next(iter(logs_found.values()), None), plot_dir, format)
            return 0
    reports: dict[object, JobReport] = {}
    problems, has_failed = set(), False
    with console(stderr=True).status("Reading the jobs"):
        for job in jobs:
            try:
                status = status_of(job, logs_found.get(job.job_id))
            except BotError as error:
                problems.add(f"eessi-bot: {error.message}")
                has_failed = True
                continue
            problems.add(status.problem and f"Warning: this may be out of date. {status.problem}")
            for each in explain(status, job.id.cluster, merges=len(jobs) <= _MOST_MERGED):
                reports[each.usage.cluster, each.usage.job_id, each.usage.submit] = each
    plots = [plot_dir and draw(each, plot_dir) for each in reports.values()]
    if format is not Format.TABLE:
        print_records(map(as_record, reports.values(), plots), COLUMNS, format)
    elif reports:
        _print_table(list(reports.values()))
    elif not has_failed:
        show(
            "No job matches."
            + " `--since 30d` looks further back." * (not (db or filters.since or logs))
        )
    for problem in sorted(problems - {""}):
        tell(problem)
    return int(has_failed)


def _id_of(name: str, job_of: Callable[[str], SlurmJob]) -> str:
    """The job id for a name. Of several numbers in a file's name, it is the id of the job that
    wrote such a file."""
    ids = ids_in_name(name)
    for job in list(map(job_of, ids)) if ids[1:] else ():
        with suppress(UnknownJobError):
            if Path(name).name in (path.name for path in (job.log_path, job.error_path) if path):
                return job.job_id
    if ids[1:]:
        raise BotError(f"It is not known which job wrote `{name}`.", "Give the job's id instead.")
    return ids[0]


def _split(name: str) -> list[str]:
    """A list with commas, as sacct takes it."""
    return values.names(name) if name.strip("0123456789_+,") == "" and name.strip(",") else [name]


def _print_table(reports: Sequence[JobReport]) -> None:
    records = [each.usage for each in reports]
    has_gpus = any(each.gpus for each in records)
    has_users = len({each.user for each in records}) > 1
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in "Job", *["User"] * has_users, "Name", "Outcome":
        table.add_column(heading, overflow="fold", no_wrap=heading == "Job")
    for heading in "Ran for", "CPU", "Memory", *["GPU"] * has_gpus, "Time":
        table.add_column(heading, justify="right", no_wrap=True)
    for job in records[-_MOST_ROWS:]:
        is_over, outcome = job.start and job.state not in LIVE_STATES, job.outcome or "unknown"
        table.add_row(
            *map(one_line, [job.job_id, *[job.user] * has_users, clipped(job.name or "", 24)]),
            Text(outcome, _COLOURS.get(outcome, "red")),
            units.duration(job.elapsed_s or 0) if job.start else "",
            _share(job.cpu_efficiency),
            _share(job.mem_efficiency, has_limit=not job.memory_includes_cache),
            *[_share(job.gpu_efficiency)] * has_gpus,
            _share(job.time_efficiency if is_over else None, has_limit=True),
        )
    console().print(table)
    print()
    if len(records) > _MOST_ROWS:
        show(f"These are the last {_MOST_ROWS}; `--format csv` has all.")
    outcomes: Counter[str] = Counter()
    for job in records:
        outcomes[job.outcome or "unknown"] += job.job_count or 1
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    show(f"{units.count(outcomes.total(), 'job')}: {counts}.", "bold")
    for line in (*waste(records), *best_advice(reports)):
        show(line)
    failed = [each for each in records if (each.outcome or "") not in _COLOURS]
    example = next((e.job_id for e in reversed(failed or records) if "[" not in e.job_id), "JOB")
    show(f"`eessi-bot report {example}` shows one job, with the lines that matter and a plot.")


def _share(share: float | None, *, has_limit: bool = False) -> Text:
    """Red for much waste, or for a job that came close to being killed."""
    if share is None:
        return Text()
    is_bad = share < 0.2 or (has_limit and share > 0.9)
    text = "<1 %" if share < 0.01 else units.percent(share)
    return Text(text, "red" if is_bad else "yellow" if share < 0.5 else "green")
