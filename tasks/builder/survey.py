"""Take in what a graph's first job has found to be missing, and decide what shares a job."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

from tasks.bot import Bot
from tasks.builder.blocking import block_dependents
from tasks.builder.comparison import keep_comparison
from tasks.builder.schedule import room_for_jobs
from tools.builder import grouping
from tools.builder.staging import read_survey
from tools.easybuild.software import split
from tools.model import Build, Estimate, Installation, Job
from tools.sizing.cores import time_on_all_cores
from tools.sizing.policy import expected
from tools.slurm.options import requested

_WAITS_COUNT, _WAITS_AGE_S = 9, 7 * 86400


def take_survey(bot: Bot, build: Build, job: Job) -> Build:
    """The build as it is afterwards; unchanged if the job has not got that far."""
    assert build.staging
    if not (found := read_survey(build.staging)):
        return build
    staging, installations = found
    waiting = [each for each in installations if each.stage == "waiting"]
    batches = _batches(bot, build, waiting)
    _note_slack(bot, build, batches)
    for number, batch in enumerate(batches):
        for each in batch:
            each.batch, each.job_id = number, job.id if job.work.builds_all else 0
    with bot.store.transaction():
        if build.sync:
            keep_comparison(bot, build)
        bot.store.installations.add(build.id, installations)
        block_dependents(bot, build, [each for each in installations if each.stage == "failed"])
        if job.work.only_surveys:
            # The installations say it better now, and the first job is loaded for every edit.
            with bot.store.jobs.edit(job.id) as job:
                job.work = replace(job.work, named=(), estimate=Estimate())
        with bot.store.builds.edit(build.id) as build:
            build.staging = staging
    return build


def queue_wait_s(bot: Bot, build: Build) -> float:
    since = time.time() - _WAITS_AGE_S
    waits = bot.store.jobs.queue_waits(build.target.node_type, since, _WAITS_COUNT)
    config = bot.config()
    is_delayed = config.buildenv.job_handover_protocol == "delayed_begin"
    return max(0, statistics.median(waits or [0]) - is_delayed * config.begin_delay_s)


def _batches(bot: Bot, build: Build, waiting: Sequence[Installation]) -> list[list[Installation]]:
    assert build.staging
    node_type, cores = build.target.node_type, requested(build.staging.options).cpus or 1
    with bot.store.measurements.history() as history:
        times = {
            each.easyconfig: expected(
                history, each.software or split(each.easyconfig), node_type, cores
            )[0]
            or grouping.GUESSED_S
            for each in waiting
        }
    by_name = {each.easyconfig: each for each in waiting}
    work = grouping.Work({name: each.needs for name, each in by_name.items()}, times)
    groups = grouping.groups(work, queue_wait_s(bot, build))
    return [[by_name[name] for name in group] for group in groups]


def _note_slack(bot: Bot, build: Build, batches: Sequence[Sequence[Installation]]) -> None:
    assert build.staging
    node_type, cores = build.target.node_type, requested(build.staging.options).cpus or 1
    needs, times = {}, {}
    with bot.store.measurements.history() as history:
        for each in (each for batch in batches for each in batch):
            needs[each.easyconfig], software = each.needs, each.software or split(each.easyconfig)
            if time_s := time_on_all_cores(history, software, node_type, cores):
                times[each.easyconfig] = time_s
    jobs = [[each.easyconfig for each in batch] for batch in batches]
    work, wait_s = grouping.Work(needs, times), queue_wait_s(bot, build)
    # The first job is about to leave its place.
    shares = grouping.slack_of(work, jobs, wait_s, max(0, room_for_jobs(bot, build)) + 1)
    for batch, slack in zip(batches, shares, strict=True):
        for each in batch:
            each.slack = slack
