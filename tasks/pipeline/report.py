"""Make the report of each job that has ended, and act on it: learn, and perhaps try again."""

import errno
import logging
import os
import time
from dataclasses import replace
from pathlib import Path

from tasks.analysis.usage import Measured
from tasks.bot import Bot
from tasks.pipeline.ending import final_record, has_run, judge
from tasks.pipeline.measure import measure
from tasks.pipeline.next_step import advice_on, next_step
from tasks.pipeline.resubmit import Decision, decide_on_retry
from tasks.pipeline.sizing import limits, measurements_of
from tools.comments import status_table
from tools.common import units
from tools.common.errors import TemporaryError
from tools.common.log_lines import about
from tools.config.model import Config
from tools.easybuild.log_excerpt import failure_excerpts
from tools.jobdir import job_links
from tools.jobdir.result_file import Result, read_result
from tools.model import TEST_RESULT, Build, Earlier, Excerpt, Report, State, StoppedAt
from tools.sizing.measurements import Measurement
from tools.sizing.policy import comparison, regression
from tools.slurm.ending import Ending

log = logging.getLogger(__name__)

_MERGE_JOB_WAIT_S = 900
_FILE_SYSTEM_WAIT_S = 12 * 3600
# Two of them, and the rest of the comment, must fit the forge's limit.
_MAX_DESCRIPTION = 24_000
_MAX_REGRESSIONS = 5


def report_next(bot: Bot) -> bool:
    """Report one job; False if none is due."""
    build = bot.store.builds.next_due(State.ENDED)
    if build is None:
        return False
    if wait_s := _wait_for_files_s(build):
        with bot.store.builds.edit(build.id) as build:
            build.not_before = time.time() + wait_s
        return True
    # A job that never ran has no results, whatever files the pull request brought along.
    result = read_result(build.files.result) if has_run(build) else None
    test = read_result(build.files.test) if has_run(build) else None
    try:
        with about(build):
            report, learnt = _report(bot, build, result, test)
            _finish(bot, build, report, result, test, learnt, decide_on_retry(bot, build, report))
    except TemporaryError:
        raise
    except Exception:
        log.exception("%s: its report could not be made", build)
        note = "The bot failed to measure this job. An admin will find the cause in its log."
        report = Report(result.verdict if result else "UNKNOWN", notes=(note,))
        _finish(bot, build, report, result, test, [], None)
    return True


def _finish(
    bot: Bot,
    build: Build,
    report: Report,
    result: Result | None,
    test: Result | None,
    learnt: list[Measurement],
    retry: Decision | None,
) -> None:
    config = bot.config()
    try:
        job_links.list_as_finished(config.job_manager.job_ids_dir, build)
    except OSError as error:
        log.warning("%s: its link could not be moved: %s", build, error)
    words = config.finished_job_comments
    finished = _description(result, words.job_result_unknown_fmt, build.files.result.name)
    tested = _description(test, words.job_test_unknown_fmt, build.files.test.name)
    with bot.store.builds.edit(build.id) as build:
        # A cancel may have come while the report was being made.
        if retry and not build.cancelled_by:
            told = retry.text if retry.next_build else f"{retry.text} {report.next_step}"
            report = replace(report, next_step=told)
            if retry.next_build:
                bot.store.builds.add(retry.next_build)
        build.state, build.report = State.FINISHED, report
        build.add_row("finished", f"{report.ending}; {finished}" if report.ending else finished)
        build.add_row(TEST_RESULT, tested)
        bot.store.measurements.add(learnt)
        bot.show(build)
        bot.show_status(build)
    log.info("%s: reported as %s", build, report.ending or report.verdict)


def _wait_for_files_s(build: Build) -> float:
    over_s = time.time() - (build.over_since or 0)
    if over_s < _FILE_SYSTEM_WAIT_S and _is_file_system_away(build):
        log.warning("%s: its report waits, since %s can't be reached", build, build.directory)
        return 60
    is_merging = build.merge_job and not os.path.lexists(build.files.merged)
    return 2 if is_merging and over_s < _MERGE_JOB_WAIT_S else 0


def _is_file_system_away(build: Build) -> bool:
    """As opposed to a job that left no result, or whose directory was removed."""
    try:
        build.files.result.lstat()
    except FileNotFoundError:
        # The link lies in MONTH/pr_N.
        return build.link is not None and not os.path.lexists(build.link.parents[1])
    except OSError as error:
        return error.errno not in (errno.EACCES, errno.ENOTDIR, errno.ELOOP)
    return False


def _report(
    bot: Bot, build: Build, result: Result | None, test: Result | None
) -> tuple[Report, list[Measurement]]:
    config, record = bot.config(), final_record(build)
    verdict, ending = judge(build, record, result)
    measured = measure(bot, build, record, ending) if has_run(build) else Measured(record)
    succeeded = verdict == "SUCCESS"
    learnt = measurements_of(build, measured, succeeded, ending)
    earlier, regressions = _compared(bot, measured, learnt)
    charts = measured.charts if config.profiling.plots != "off" else ""
    requeues = f"It was requeued {units.count(build.requeues, 'time')}; this is the last run."
    report = Report(
        verdict=verdict,
        ending=ending,
        usage=measured.usage,
        test_verdict=test.verdict if test else None,
        artefacts=result.artefacts if result else (),
        stopped_at=None if succeeded else _stopped_at(measured),
        excerpts=tuple(_excerpts(config, build, ending)) if verdict == "FAILURE" else (),
        easyconfigs=measured.easyconfigs,
        earlier=earlier,
        regressions=regressions,
        advice=tuple(advice_on(config, build, measured)) if succeeded and not ending else (),
        charts=charts,
        plot_wanted=bool(charts) and config.profiling.plots == "image",
        notes=tuple(filter(None, [measured.note, requeues if build.requeues else ""])),
    )
    told = next_step(config, build, report, lambda: limits(bot, build.options))
    return replace(report, next_step=told), learnt


def _compared(
    bot: Bot, measured: Measured, learnt: list[Measurement]
) -> tuple[dict[str, Earlier], tuple[str, ...]]:
    with bot.store.measurements.history() as history:
        typical = [comparison(history, each) for each in learnt]
        worse = list(filter(None, (regression(history, each) for each in learnt)))
    names = (each.easyconfig for each in measured.easyconfigs)
    earlier = {name: Earlier(*each) for name, each in zip(names, typical, strict=False) if each}
    return earlier, tuple(worse[:_MAX_REGRESSIONS])


def _stopped_at(measured: Measured) -> StoppedAt | None:
    failed = [each for each in measured.easyconfigs if each.outcome != "completed"]
    return StoppedAt(failed[-1].easyconfig, failed[-1].last_step) if failed else None


def _excerpts(config: Config, build: Build, ending: Ending | None) -> list[Excerpt]:
    if not config.reports.log_excerpts or ending is Ending.CANCELLED:
        return []
    # Where EESSI's scripts copy the logs of failed builds.
    logs = config.buildenv.build_logs_dir
    kept_logs = Path(logs, "jobs", build.files.job_id) if logs else None
    return failure_excerpts(build.log_file(), build.directory, kept_logs, was_killed=bool(ending))


def _description(result: Result | None, unknown: str, filename: str) -> str:
    if result is None:
        return unknown.format(filename=filename)
    if len(status_table.cell(result.description)) > _MAX_DESCRIPTION:
        return f"{result.verdict}; the description in `{filename}` is too long to show"
    return result.description or result.verdict
