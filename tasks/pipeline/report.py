"""Make the report of each job that has ended, and act on it: learn, and perhaps try again."""

import logging
import math
import os
import time
from dataclasses import replace
from functools import partial

from tasks import failures
from tasks.analysis.usage import Measured
from tasks.bot import Bot, Queue
from tasks.pipeline.ending import (
    disk_was_full,
    final_record,
    has_run,
    judge,
    judge_tests,
    why_refused,
)
from tasks.pipeline.logs import causes_of, pack_logs
from tasks.pipeline.measure import measure
from tasks.pipeline.next_step import advice_on, how_to_reproduce, next_step
from tasks.pipeline.resubmit import Decision, decide_on_retry, next_attempt
from tasks.pipeline.sizing import limits, measurements_of
from tools.comments import status_table
from tools.comments.markdown import code, problem
from tools.common import safe_files, trees, units
from tools.common.errors import BotError, TemporaryError
from tools.common.log_lines import about
from tools.jobdir import job_links
from tools.jobdir.result_file import Result, read_result
from tools.model import TEST_RESULT, Build, Earlier, Report, State, StoppedAt
from tools.sizing.measurements import Measurement
from tools.sizing.policy import comparison, regression
from tools.slurm.ending import Ending, had_memory_kill
from tools.upload.artefact import checksums_in

log = logging.getLogger(__name__)

_MERGE_JOB_WAIT_S = 900
_TELL_OF_WAIT_AFTER_S = 300
# Each draws its plots in a process of about 100 MB.
_REPORTS_AT_ONCE = 4
# Two of them, and the rest of the comment, must fit the forge's limit.
_MAX_DESCRIPTION = 24_000
_MAX_REGRESSIONS = 5


def report_queue(bot: Bot) -> Queue:
    return Queue(
        lambda: bot.store.builds.due(State.ENDED), partial(_work_on, bot), _REPORTS_AT_ONCE
    )


def _work_on(bot: Bot, build_id: int) -> None:
    build, result, test = bot.store.builds.get(build_id), None, None
    is_merging = build.merge_job and not os.path.lexists(build.files.merged)
    if is_merging and time.time() - (build.over_since or 0) < _MERGE_JOB_WAIT_S:
        with bot.store.builds.edit(build.id) as build:
            build.not_before = time.time() + 2
        return
    try:
        with about(build):
            _check_file_system(build)
            # A job that never ran has no results, whatever files the pull request brought along.
            if has_run(build):
                # Both or neither, since a result without its failed test would be green.
                result, test = read_result(build.files.result), read_result(build.files.test)
            report, learned = _report(bot, build, result, test)
            _finish(bot, build, report, result, test, learned, decide_on_retry(bot, build, report))
    except Exception as error:
        known = failures.logged(f"{build}: its report could not be made", error)
        # With its result read, only the store is worth waiting for.
        may_pass = isinstance(error, TemporaryError) or (isinstance(error, OSError) and not result)
        gives_up = failures.REPORT.gives_up(build.failed_tries, build.over_since or 0)
        if may_pass and not gives_up and not build.cancelled_by:
            _postpone(bot, build, known)
            return
        note = f"The bot failed to measure this job. {known.message} Its log has details."
        report = Report(
            result.verdict if result else "UNKNOWN",
            test_verdict=test.verdict if test else None,
            notes=(note,),
        )
        _finish(bot, build, report, result, test, [], None)


def _postpone(bot: Bot, build: Build, error: BotError) -> None:
    with bot.store.builds.edit(build.id) as build:
        build.not_before = time.time() + failures.REPORT.wait_s(build.failed_tries)
        build.failed_tries += 1
        if time.time() - (build.over_since or 0) > _TELL_OF_WAIT_AFTER_S:
            lead = f"⏳ Job {code(build.job_name)} has ended, but its report has to wait."
            bot.reply(build.pr, f"wait of {build.token}", f"{lead} {problem(error)}")


def _finish(
    bot: Bot,
    build: Build,
    report: Report,
    result: Result | None,
    test: Result | None,
    learned: list[Measurement],
    retry: Decision | None,
) -> None:
    config = bot.config()
    try:
        job_links.list_as_finished(config.job_manager.job_ids_dir, build)
        trees.remove(build.files.snapshot)
    except OSError as error:
        log.warning("%s: its link could not be moved, or its snapshot removed: %s", build, error)
    words = config.finished_job_comments
    finished = _description(result, words.job_result_unknown_fmt, build.files.result.name)
    tested = _description(test, words.job_test_unknown_fmt, build.files.test.name)
    if (
        report.ending
        and report.verdict == "FAILURE"
        and not (result and result.verdict == "FAILURE")
    ):
        # Other bots look for this word.
        finished = "FAILURE"
    if report.ending and test is None:
        tested = "No tests ran, since the job was stopped."
        if report.test_verdict:
            tested = "FAILURE: the job was stopped before its tests had ended."
    with bot.store.builds.edit(build.id) as build:
        # A cancel may have come while the report was being made.
        if retry and not build.cancelled_by:
            told = retry.text if retry.attempt else f"{retry.text} {report.next_step}"
            report = replace(report, next_step=told)
            if build.part:  # its graph knows which easyconfig to try again
                build.part = replace(build.part, retry=retry.attempt)
            elif retry.attempt:
                bot.store.builds.add(next_attempt(build, retry.attempt))
        build.state, build.report = State.FINISHED, report
        # Never before the rows above it, nor after now, whatever the cluster's clock says.
        ended_at = min(
            (build.record and build.record.end) or build.over_since or math.inf, time.time()
        )
        at = max([ended_at, *(row.at for row in build.rows)])
        build.add_row("finished", f"{report.ending}; {finished}" if report.ending else finished, at)
        build.add_row(TEST_RESULT, tested, at)
        bot.store.measurements.add(learned)
        bot.show(build)
        bot.show_status(build)
    log.info("%s: reported as %s", build, report.ending or report.verdict)


def _check_file_system(build: Build) -> None:
    """Raises if it is away, as opposed to a job whose directory was removed."""
    # The link lies in MONTH/pr_N.
    if build.link and not any(map(os.path.lexists, (build.files.result, build.link.parents[1]))):
        raise TemporaryError(f"`{build.link.parents[1]}` can't be reached.")


def _report(
    bot: Bot, build: Build, result: Result | None, test: Result | None
) -> tuple[Report, list[Measurement]]:
    # First, since until then another build could replace them unnoticed.
    is_built = result is not None and result.verdict == "SUCCESS"
    checksums = checksums_in(build.directory, result.artefacts) if result and is_built else {}
    config, record = bot.config(), final_record(build)
    verdict, ending = judge(build, record, result)
    measured = measure(bot, build, record, ending) if has_run(build) else Measured(record)
    succeeded = verdict == "SUCCESS"
    learned = measurements_of(build, measured, succeeded, ending)
    earlier, regressions = _compared(bot, measured, learned)
    charts = measured.charts if config.profiling.plots != "off" else ""
    requeues = f"It was requeued {units.count(build.requeues, 'time')}; this is the last run."
    if build.requeues and os.path.lexists(kept := build.files.earlier_log(build.requeues)):
        requeues += f" The log of the run before is `{kept.name}` in its directory."
    why = safe_files.read_tail(build.files.unconfined, 500).strip()
    unconfined = why and f"It ran without a sandbox: {why}."
    survived_kill = (
        not ending and has_run(build) and had_memory_kill(record, build.log_file("error"))
    )
    is_advised = not ending and (succeeded or survived_kill)
    advice, advised = advice_on(config, build, measured, survived_kill) if is_advised else ((), ())
    has_failed = verdict == "FAILURE" and ending is not Ending.CANCELLED and has_run(build)
    causes = causes_of(
        config,
        build,
        has_failed=has_failed,
        was_killed=bool(ending),
        have_tests_failed=bool(test and test.verdict == "FAILURE") and not build.skips_tests,
    )
    report = Report(
        verdict=verdict,
        survived_kill=survived_kill,
        ending=ending,
        usage=measured.usage,
        disk_was_full=(not result or result.verdict == "UNKNOWN") and disk_was_full(build),
        test_verdict=judge_tests(build, verdict, ending, test),
        artefacts=result.artefacts if result else (),
        checksums=checksums,
        stopped_at=None if succeeded else _stopped_at(measured),
        excerpts=tuple(excerpt for each in causes for excerpt in each.excerpts),
        causes=causes,
        easyconfigs=measured.easyconfigs,
        earlier=earlier,
        regressions=regressions,
        advice=advice,
        advised=advised,
        charts=charts,
        plot_wanted=bool(charts) and config.profiling.plots == "image",
        notes=tuple(filter(None, [measured.note, requeues if build.requeues else "", unconfined])),
    )
    told = next_step(config, build, report, lambda: limits(bot, build.options))
    if has_failed and build.source and not (ending or build.part or why_refused(build)):
        names = [each.easyconfig for each in causes if each.easyconfig] or build.easyconfigs
        report = replace(report, reproduce=how_to_reproduce(build, names))
    if (has_failed or causes) and not build.part:
        report = replace(report, log_wanted=pack_logs(bot, build, [replace(build, report=report)]))
    return replace(report, next_step=told), learned


def _compared(
    bot: Bot, measured: Measured, learned: list[Measurement]
) -> tuple[dict[str, Earlier], tuple[str, ...]]:
    with bot.store.measurements.history() as history:
        typical = [comparison(history, each) for each in learned]
        worse = list(filter(None, (regression(history, each) for each in learned)))
    names = (each.easyconfig for each in measured.easyconfigs)
    earlier = {name: Earlier(*each) for name, each in zip(names, typical, strict=False) if each}
    return earlier, tuple(worse[:_MAX_REGRESSIONS])


def _stopped_at(measured: Measured) -> StoppedAt | None:
    failed = [each for each in measured.easyconfigs if each.outcome != "completed"]
    return StoppedAt(failed[-1].easyconfig, failed[-1].last_step) if failed else None


def _description(result: Result | None, unknown: str, filename: str) -> str:
    if result is None:
        return unknown.format(filename=filename)
    if len(status_table.cell(result.description)) > _MAX_DESCRIPTION:
        return f"{result.verdict}; the description in `{filename}` is too long to show"
    return result.description or result.verdict
