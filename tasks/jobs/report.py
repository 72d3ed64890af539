"""Make the report of each job that has ended, and learn from it."""

import logging
import math
import os
import time
from dataclasses import replace
from functools import partial

from tasks import failures
from tasks.analysis.usage import Measured
from tasks.bot import Bot, Queue
from tasks.jobs.ending import disk_was_full, final_record, has_run, judge, judge_tests
from tasks.jobs.logs import causes_of
from tasks.jobs.measure import measure
from tasks.jobs.next_step import advice_on, next_step
from tasks.jobs.refusal import problem_of
from tasks.jobs.resubmit import with_retry
from tasks.jobs.sizing import limits, measurements_of
from tools.comments import status_table
from tools.common import safe_files, trees, units
from tools.common.errors import TemporaryError
from tools.common.log_lines import about
from tools.config.model import Config
from tools.jobdir import job_links
from tools.jobdir.result_file import ResultFile, read_result
from tools.model import Build, Earlier, EasyconfigUsage, FinalReport, Job, JobState, StoppedAt
from tools.sizing.measurements import Measurement
from tools.sizing.policy import comparison, regression
from tools.slurm.ending import Ending, had_memory_kill
from tools.upload.artefact import checksums_in

log = logging.getLogger(__name__)

_MERGE_JOB_WAIT_S = 900
_REPORTS_AT_ONCE = 4
# Two of them, and the rest of the comment, must fit the forge's limit.
_MAX_DESCRIPTION = 24_000
MAX_REGRESSIONS = 5


def report_queue(bot: Bot) -> Queue:
    return Queue(
        lambda: bot.store.jobs.due(JobState.ENDED), partial(_work_on, bot), _REPORTS_AT_ONCE
    )


def _work_on(bot: Bot, job_id: int) -> None:
    job, result, test = bot.store.jobs.get(job_id), None, None
    is_merging = job.setup.merge_job and not os.path.lexists(job.files.merged)
    if is_merging and time.time() - job.times.seen_over < _MERGE_JOB_WAIT_S:
        bot.store.jobs.postpone(job, 2)
        return
    build = bot.store.builds.get(job.build_id)
    with about(build.name_of(job)):
        try:
            _check_file_system(job)
            # A job that never ran has no results, whatever files the pull request brought along.
            if has_run(job):
                # Both or neither, since a result without its failed test would be green.
                result, test = read_result(job.files.result), read_result(job.files.test)
            report, learned = _report(bot, build, job, result, test)
            _finish(bot, job, _described(bot.config(), job, report, result, test), learned)
        except Exception as error:
            known = failures.logged("its report could not be made", error)
            # With its result read, only the store is worth waiting for.
            may_pass = isinstance(error, TemporaryError) or (
                isinstance(error, OSError) and not result
            )
            gives_up = failures.REPORT.gives_up(job.failed_tries, job.times.seen_over)
            if may_pass and not gives_up and not job.cancel:
                with bot.store.jobs.edit(job.id) as job:
                    job.not_before = time.time() + failures.REPORT.wait_s(job.failed_tries)
                    job.failed_tries, job.problem = job.failed_tries + 1, problem_of(bot, known)
                return
            report = FinalReport(
                result.verdict if result else "UNKNOWN",
                test_verdict=test.verdict if test else None,
                notes=(
                    f"The bot failed to measure this job. {known.message} Its log has details.",
                ),
            )
            _finish(bot, job, _described(bot.config(), job, report, result, test), [])


def _finish(bot: Bot, job: Job, report: FinalReport, learned: list[Measurement]) -> None:
    try:
        job_links.list_as_finished(bot.config().job_manager.job_ids_dir, job)
        trees.remove(job.files.snapshot)
    except OSError as error:
        log.warning("its link could not be moved, or its snapshot removed: %s", error)
    with bot.store.jobs.edit(job.id) as job:
        job.state, job.report, job.problem = JobState.FINISHED, report, None
        # Never before its start, nor after now, whatever the cluster's clock says.
        ended_at = (job.record and job.record.end) or job.times.seen_over or math.inf
        job.times.ended = max(min(ended_at, time.time()), job.times.latest)
        bot.store.measurements.add(learned)
    log.info("reported as %s", report.ending or report.verdict)


def _check_file_system(job: Job) -> None:
    """Raises if it is away, as opposed to a job whose directory was removed."""
    # The link lies in MONTH/pr_N.
    if job.link and not any(map(os.path.lexists, (job.files.result, job.link.parents[1]))):
        raise TemporaryError(f"`{job.link.parents[1]}` can't be reached.")


def _report(
    bot: Bot, build: Build, job: Job, result: ResultFile | None, test: ResultFile | None
) -> tuple[FinalReport, list[Measurement]]:
    # First, since until then another build could replace them unnoticed.
    is_built = result is not None and result.verdict == "SUCCESS"
    checksums = checksums_in(job.directory, result.artefacts) if result and is_built else {}
    config, record, skips_tests = bot.config(), final_record(job), build.overrides.skips_tests
    verdict, ending = judge(job, record, result)
    measured = measure(bot, job, record, ending) if has_run(job) else Measured(record)
    succeeded = verdict == "SUCCESS"
    if job.work.tests:  # a test may run EasyBuild, but that is no build to learn from
        measured = replace(measured, easyconfigs=())
    learned = measurements_of(job, build.target.node_type, measured, succeeded, ending)
    used, regressions = _compared(bot, measured, learned)
    survived_kill = not ending and has_run(job) and had_memory_kill(record, job.log_file("error"))
    is_advised = not ending and (succeeded or survived_kill)
    causes = causes_of(
        config,
        job,
        has_failed=verdict == "FAILURE" and ending is not Ending.CANCELLED and has_run(job),
        was_killed=bool(ending),
        have_tests_failed=bool(test and test.verdict == "FAILURE") and not skips_tests,
    )
    report = FinalReport(
        verdict=verdict,
        survived_kill=survived_kill,
        ending=ending,
        usage=measured.usage,
        disk_was_full=(not result or result.verdict == "UNKNOWN") and disk_was_full(job),
        test_verdict=judge_tests(job, verdict, ending, test, are_skipped=skips_tests),
        artefacts=result.artefacts if result else (),
        checksums=checksums,
        stopped_at=None if succeeded else _stopped_at(measured),
        causes=causes,
        easyconfigs=used,
        regressions=regressions,
        advice=advice_on(job, measured, survived_kill) if is_advised else (),
        notes=tuple(filter(None, [measured.note, _of_requeues(job), _of_sandbox(job)])),
    )
    told = next_step(config, build, job, report, lambda: limits(bot, job.options))
    return with_retry(bot, job, build.target.node_type, replace(report, next_step=told)), learned


def _of_requeues(job: Job) -> str:
    if not (count := len(job.times.requeues)):
        return ""
    note = f"It was requeued {units.count(count, 'time')}; this is the last run."
    if os.path.lexists(kept := job.files.earlier_log(count)):
        note += f" The log of the run before is `{kept.name}` in its directory."
    return note


def _of_sandbox(job: Job) -> str:
    why = safe_files.read_tail(job.files.unconfined, 500).strip()
    return why and f"It ran without a sandbox: {why}."


def _compared(
    bot: Bot, measured: Measured, learned: list[Measurement]
) -> tuple[tuple[EasyconfigUsage, ...], tuple[str, ...]]:
    """The easyconfigs with what is usual for them, and a line for each that did much worse."""
    with bot.store.measurements.history() as history:
        typical = [comparison(history, each) for each in learned]
        worse = list(filter(None, (regression(history, each) for each in learned)))
    used = zip(measured.easyconfigs, typical, strict=False)
    with_usual = (replace(each, usual=usual and Earlier(*usual)) for each, usual in used)
    return tuple(with_usual), tuple(worse[:MAX_REGRESSIONS])


def _stopped_at(measured: Measured) -> StoppedAt | None:
    failed = [each for each in measured.easyconfigs if each.outcome != "completed"]
    return StoppedAt(failed[-1].easyconfig, failed[-1].last_step) if failed else None


def _described(
    config: Config,
    job: Job,
    report: FinalReport,
    result: ResultFile | None,
    test: ResultFile | None,
) -> FinalReport:
    """With what the comment's rows `finished` and `test result` say."""
    words = config.finished_job_comments
    finished = _description(result, words.job_result_unknown_fmt, job.files.result.name)
    tested = _description(test, words.job_test_unknown_fmt, job.files.test.name)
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
    finished = f"{report.ending}; {finished}" if report.ending else finished
    return replace(report, description=finished, test_description=tested)


def _description(result: ResultFile | None, unknown: str, filename: str) -> str:
    if result is None:
        return unknown.format(filename=filename)
    if len(status_table.cell(result.description)) > _MAX_DESCRIPTION:
        return f"{result.verdict}; the description in `{filename}` is too long to show"
    return result.description or result.verdict
