"""Move a graph on, whenever one of its jobs has news. A step loads only what that news concerns."""

import time
from dataclasses import replace

from tasks.bot import Bot
from tasks.builder import results, schedule, testing
from tasks.builder.causes import cause_of_job
from tasks.builder.jobs import add_job
from tasks.builder.survey import take_survey
from tasks.jobs.dependencies import lets_others_start
from tools.model import Build, Cancel, Job, JobState, Kind

# On a shared file system, what a job has written may show here only later.
_FILES_SETTLE_S = 120
_HAS_NEWS = JobState.RUNNING, JobState.FINISHED, JobState.NOT_SUBMITTED


def advance(bot: Bot, build: Build) -> bool:
    """True if there may be news soon that no job's state will announce."""
    looks_again = False
    for job in bot.store.jobs.open_of(build.id, _HAS_NEWS):
        if job.work.surveys and not _is_surveyed(build):
            build = take_survey(bot, build, job)
        if job.work.tests:
            looks_again |= job.state is not JobState.RUNNING and not _take_in_tests(bot, build, job)
        elif job.state is JobState.RUNNING:
            looks_again |= results.follow(bot, build, job)
        # Slurm may have cancelled it because of an earlier job, whose end is still to be read.
        elif job.cancel or not set(job.work.after) & bot.store.jobs.open_ids(build.id):
            looks_again |= not _take_in(bot, build, job)
    schedule.withdraw_hopeless(bot, build)
    schedule.add_jobs(bot, build)
    return looks_again


def _is_surveyed(build: Build) -> bool:
    return build.staging is not None and build.staging.is_surveyed


def _take_in_tests(bot: Bot, build: Build, job: Job) -> bool:
    if testing.lacks_results(job) and time.time() - job.times.seen_over < _FILES_SETTLE_S:
        return False
    testing.take_in(bot, build, job)
    return True


def _take_in(bot: Bot, build: Build, job: Job) -> bool:
    """False if the files that it has written are still to be waited for."""
    own = bot.store.installations.of_job(job.id)
    outcomes = results.outcomes_of(own, job)
    ended = {name for name in outcomes if outcomes[name].state != "building"}
    lacks_files = not _is_surveyed(build) or any(
        e.is_open and e.easyconfig not in ended for e in own
    )
    if job.succeeded and lacks_files and time.time() - job.times.seen_over < _FILES_SETTLE_S:
        return False
    has_run = bool(job.record and job.record.node_list)
    earlier = (bot.store.jobs.get(each) for each in job.work.after)
    was_doomed = not has_run and any(not lets_others_start(each) for each in earlier)
    is_not_needed = job.cancel.because == "not_needed" if job.cancel else was_doomed
    was_withdrawn = is_not_needed or bool(bot.store.builds.get(build.id).cancel)
    again = results.settle(bot, job, own, outcomes, was_withdrawn=was_withdrawn)
    with bot.store.transaction():
        is_wanted = not bot.store.builds.get(build.id).cancel
        results.store_settled(bot, build, job, own, again if is_wanted else [])
        bot.store.jobs.close(job)
        if is_not_needed and not job.cancel:
            with bot.store.jobs.edit(job.id) as job:
                job.cancel = Cancel(bot.config().instance_name, "not_needed")
        if not lets_others_start(job):
            schedule.withdraw_after(bot, build, job)
        if job.work.surveys and is_wanted:
            _after_survey(bot, build, job)
    return True


def _after_survey(bot: Bot, build: Build, job: Job) -> None:
    """If it has not found what is missing, it is tried again, or else the build has failed."""
    assert build.staging
    retry, found = job.report and job.report.retry, build.staging.cause
    if retry and not _is_surveyed(build):
        add_job(bot, build, job.work, retry)
    # No log would add anything to a refusal that is meant for an admin.
    elif not _is_surveyed(build) or (found and found.kind is not Kind.SITE):
        cause = cause_of_job(job)
        with bot.store.builds.edit(build.id) as build:
            assert build.staging
            build.staging.cause = replace(cause, story=found.story) if found else cause
