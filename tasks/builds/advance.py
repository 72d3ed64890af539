"""Move each build on when one of its jobs has news. Every step starts from what is stored."""

import time
from dataclasses import replace
from functools import partial

from tasks import failures
from tasks.bot import Bot, Queue
from tasks.builder import advance as builder
from tasks.builder.finish import report_of_graph
from tasks.builds import scripted
from tasks.builds.conclude import conclude
from tasks.builds.logs import pack_logs
from tasks.builds.news import tell_of_progress
from tasks.jobs.cancel import cancel_jobs
from tasks.jobs.refusal import problem_of
from tools.common.errors import BotError, TemporaryError
from tools.common.log_lines import about
from tools.model import Build, Cancel, Cause, Job, JobState, Report, Result

# A job that builds several easyconfigs has news without a change of state.
_LOOK_GAP_S = 2
_AFTER_ERROR_S = 10
# At its end, each draws its plots in a process of about 100 MB.
_BUILDS_AT_ONCE = 6


def build_queue(bot: Bot) -> Queue:
    return Queue(bot.store.builds.due, partial(_work_on, bot), _BUILDS_AT_ONCE)


def _work_on(bot: Bot, build_id: int) -> None:
    # First, so that news which comes meanwhile makes it due again.
    news, rest_s = bot.store.builds.news(build_id), float(_AFTER_ERROR_S)
    try:
        job, build = bot.store.jobs.first_of(build_id), bot.store.builds.get(build_id)
        with about(build):
            try:
                rest_s = _LOOK_GAP_S * _advance(bot, build, job)
            except (TemporaryError, OSError) as error:
                failures.logged("it will be looked at again", error)
            except Exception as error:
                _give_up(bot, build, job, failures.logged(build, error))
    finally:
        bot.store.builds.rest(build_id, news, rest_s or None)


def _advance(bot: Bot, build: Build, job: Job) -> bool:
    """`job` is its first. True if it is to be looked at again soon, also without any news."""
    if job.state is JobState.NOT_SUBMITTED:
        result = Result.NOT_SUBMITTED if job.problem else Result.CANCELLED
        conclude(bot, build, Report(result, time.time(), job.problem))
    elif build.staging:
        failed = bot.store.installations.counts(build.id).get("failed", 0)
        looks_again = builder.advance(bot, build)
        build = bot.store.builds.get(build.id)
        if bot.store.jobs.open_ids(build.id) or _is_installing(bot, build):
            tell_of_progress(bot, build, failed)
            return looks_again
        report = report_of_graph(bot, build)
        conclude(bot, build, report, has_packed_logs=pack_logs(bot, replace(build, report=report)))
    elif job.state is JobState.FINISHED:
        report = scripted.report_of(bot, build, job)
        has_packed_logs = pack_logs(bot, replace(build, report=report))
        with bot.store.transaction():
            conclude(
                bot,
                build,
                scripted.with_retry(bot, build, job, report),
                has_packed_logs=has_packed_logs,
            )
    else:
        tell_of_progress(bot, build, 0)
    return False


def _is_installing(bot: Bot, build: Build) -> bool:
    if not build.sync or build.cancel:
        return False
    is_left = bot.store.installations.counts(build.id).keys() & {"built", "reused"}
    return bool(is_left) or "" in bot.store.follow_ups.problems_of(build.id)


def _give_up(bot: Bot, build: Build, job: Job, error: BotError) -> None:
    """After a fault of the bot's own, so that no job is left behind and people know."""
    story = f"{error.message} {error.hint}".rstrip(". ")
    report = Report(Result.FAILED, time.time(), causes=(Cause("", None, story=story),))
    if not job.is_announced:
        report = Report(Result.NOT_SUBMITTED, time.time(), problem_of(bot, error))
    with bot.store.transaction():
        cancel = Cancel(bot.config().instance_name, "bot_failed")
        cancel_jobs(bot, bot.store.jobs.open_of(build.id), cancel)
        conclude(bot, build, report)
