"""All that people get to see of a build, as plain text in which backticks mark code.

The comment, the terminal and the dashboard only lay it out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tools.comments import easyconfigs, outcome
from tools.comments.easyconfigs import Table, names, short_name
from tools.comments.estimate import changed_names
from tools.comments.headline import headline, next_step
from tools.comments.outcome import Headline
from tools.comments.tested import lines_of
from tools.common import units
from tools.config.model import Config
from tools.model import Build, Cause, Estimate, Excerpt, Job, JobState, Kind, Records, Sizing
from tools.slurm.cores import CORE_OPTIONS
from tools.slurm.ending import Ending
from tools.slurm.options import Layer, Option, as_text

# A comment has room for so many rows of easyconfigs.
MAX_ROWS = 150
_MAX_WARNINGS = 10
_MAX_FAILURES = 20
_MAX_OPEN_FAILURES = 3


@dataclass(frozen=True)
class Failure:
    # Empty where the headline has said it.
    line: str
    excerpts: Sequence[Excerpt]
    # Whether its first excerpt is what the reader came for. After a kill, it is a side note.
    is_open: bool


@dataclass(frozen=True)
class View:
    headline: Headline
    next_step: str = ""
    # Which attempt this is, and what the change names, while no table has it.
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    # Only until it is known what is really built.
    estimate: Estimate | None = None
    failures: Sequence[Failure] = ()
    regressions: Sequence[str] = ()
    # Resource, used, granted and efficiency.
    usage: Sequence[Sequence[str]] = ()
    advice: Sequence[str] = ()
    easyconfigs: Table = field(default_factory=Table)
    remarks: Sequence[str] = ()
    notes: Sequence[str] = ()
    reproduce: str = ""
    options: Sequence[Option] = ()
    packing: str = ""
    sizing: Sizing | None = None


def view_of(config: Config, records: Records, *, is_newest: bool = True) -> View:
    build, job, require_tests = records.build, records.job, config.deploycfg.require_tests
    report, is_refused = build.report, job.state is JobState.NOT_SUBMITTED
    own = _of_graph(records) if build.staging else view_of_job(config, job)
    is_known = bool(own.easyconfigs.total) or bool(build.staging and build.staging.is_surveyed)
    running = [each.cause for each in records.installations if each.cause]
    view = replace(
        own,
        headline=headline(records, require_tests),
        next_step=next_step(records, config, is_newest=is_newest),
        lines=[
            *own.lines,
            *filter(None, [_purpose(build), "" if is_known else changed_names(build.change)]),
        ],
        warnings=list(
            dict.fromkeys(
                [*build.change.warnings, *(() if is_refused else job.warnings), *own.warnings]
            )
        )[:_MAX_WARNINGS],
        estimate=None if is_known or report else job.work.estimate,
        failures=_failures(config, report.causes if report else running, bool(records.counts)),
    )
    if report is None:
        return view
    return replace(
        view,
        regressions=report.regressions,
        advice=report.advice,
        notes=[*report.notes, *filter(None, [build.comment.note])],
        reproduce=report.reproduce,
    )


def _purpose(build: Build) -> str:
    if not (rebuild := build.rebuild):
        return ""
    will_be = " What it builds is deployed without another label." * build.is_open
    return f"The label of `{rebuild.approved_by}` has started this build. {rebuild.why}{will_be}"


def view_of_job(config: Config, job: Job) -> View:
    attempt, report = job.attempt, job.report
    view = View(
        outcome.job_headline(job),
        lines=[f"Attempt {attempt.number} of {attempt.of}, since {attempt.reason}."]
        if attempt
        else [],
        warnings=() if job.state is JobState.NOT_SUBMITTED else job.warnings,
        options=job.options,
        packing=_packing(job),
        sizing=_undisputed(job),
    )
    if report is None:
        return view
    return replace(
        view,
        failures=_failures(config, report.causes, names_each=False),
        regressions=report.regressions,
        usage=outcome.usage_rows(report.usage) if report.usage else (),
        advice=[each.text for each in report.advice],
        easyconfigs=easyconfigs.of_one_job(report.easyconfigs, MAX_ROWS),
        notes=report.notes,
    )


def _of_graph(records: Records) -> View:
    staging, total = records.build.staging, sum(records.counts.values())
    assert staging
    report, remarks = records.build.report, []
    if reused := [each.easyconfig for each in records.installations if each.stage == "reused"]:
        listed = names(reused, total=records.counts["reused"])
        whose = "an earlier sync" if records.build.sync else "this pull request's earlier builds"
        remarks.append(f"Reused from {whose}: {listed}.")
    if staging.installed and total:
        remarks.append(f"Installed already: {names(staging.installed)}.")
    test_only = f"This is a test only, and can't be installed, since {staging.test_only}."
    return View(
        Headline("", ""),
        warnings=[*[test_only] * bool(staging.test_only), *staging.warnings],
        lines=list(lines_of(report.tested)) if report and report.tested else (),
        usage=list(_totals(records)) if total else (),
        easyconfigs=easyconfigs.of_installations(records.installations, total),
        remarks=remarks,
        options=staging.options,
    )


def _totals(records: Records) -> Iterator[list[str]]:
    """What a job held counts towards efficiency only if its use was measured."""
    amounts, report, gib = records.amounts, records.build.report, units.GIB

    def row(name: str, used: float, measured: float, held: float, unit: str) -> list[str]:
        worth_s, time = (60, "minutes") if held < 3600 else (3600, "hours")
        figures = [units.number(each / worth_s) for each in (used, measured, held)]
        part = f", {figures[1]} measured" if measured and figures[1] != figures[2] else ""
        return [
            name,
            f"{figures[0]} {unit}-{time}" if measured else "not measured",
            f"{figures[2]} {unit}-{time}{part}",
            units.percent(used / measured) if measured else "",
        ]

    if not report:
        return
    if amounts.core_s:
        yield row("CPU", amounts.used_core_s, amounts.measured_core_s, amounts.core_s, "core")
    if amounts.byte_s:
        memory = amounts.peak_byte_s / gib, amounts.measured_byte_s / gib, amounts.byte_s / gib
        yield row("Memory", *memory, "GiB")
    took = units.duration(max(1, report.ended_at - records.job.times.sbatch))
    yield ["Time", f"{took}, in {units.count(amounts.jobs, 'job')}", "", ""]


def _failures(config: Config, causes: Sequence[Cause], names_each: bool) -> list[Failure]:
    """Without `names_each`, the headline has told of the first."""
    found = []
    for number, cause in enumerate(causes[:_MAX_FAILURES]):
        name, is_test = (
            f"`{short_name(cause.easyconfig) or 'Another easyconfig'}`",
            cause.kind is Kind.TEST_STEP,
        )
        how = _how(cause) + outcome.in_extensions(cause)
        line = f"{name} failed{'' if names_each else ' too'}{how}."
        has_line = (names_each and cause.easyconfig) or (number and not is_test)
        if cause.is_of_tests and cause.story:
            line, has_line, is_test = cause.story, True, False
        # Tests that ran after a failed build say little.
        is_wanted = not cause.ending and not (number and is_test) and number < _MAX_OPEN_FAILURES
        is_repeated = any(each.next_step == cause.next_step for each in causes[:number])
        failure = Failure(
            f"{line if has_line else ''} {'' if is_repeated else cause.next_step}".strip(),
            cause.excerpts if config.reports.log_excerpts else (),
            is_wanted,
        )
        found += [failure] if failure.line or failure.excerpts else []
    return found


def _how(cause: Cause) -> str:
    if told := cause.story or cause.words:
        return f": {told.rstrip('.')}"
    return cause.step and f" while {cause.step}"


def _undisputed(job: Job) -> Sizing | None:
    """A suggestion from before the job gives way to what the job itself has shown."""
    sizing, report = job.setup.sizing, job.report
    if sizing and report:
        ran_out = report.ending in (Ending.OUT_OF_MEMORY, Ending.TIME_LIMIT)
        advised = {each.option.partition("=")[0] for each in report.advice}
        advised |= {f"--{name}" for name in CORE_OPTIONS if job.needed_more_cores}
        kept = [
            each
            for each in sizing.options
            if each in job.options or not (ran_out or f"--{each.name}" in advised)
        ]
        sizing = replace(sizing, options=tuple(kept))
    return sizing if sizing and sizing.options else None


def _packing(job: Job) -> str:
    if job.pack is None:
        return ""
    size = as_text([option for option in job.pack.options if option.source == Layer.PACKING])
    return (
        f"It is one of {job.pack.builds} builds in job {job.files.job_id}, which runs "
        f"{job.pack.slots} at a time with `{size}`."
    )
