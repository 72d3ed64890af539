"""Give prepared jobs to the scheduler, once. The intent is stored before sbatch is called."""

import logging
import re
import time
from dataclasses import replace
from pathlib import Path

from tasks import failures
from tasks.bot import Bot
from tasks.jobs.dependencies import dependency_options
from tasks.jobs.pack import allocation, packing_key, write_pack_script
from tasks.jobs.refusal import refuse
from tasks.jobs.waiting import join_line, wait_in_line
from tools.common import meters
from tools.common.errors import BotError, TemporaryError
from tools.jobdir import job_links
from tools.model import UNFINISHED, Build, Job, JobRef, JobState, Pack
from tools.slurm.client import BusyError
from tools.slurm.options import Layer, Option, merge, with_sources

log = logging.getLogger(__name__)

# An sbatch whose answer was lost may still be on its way. Looking too early would double the job.
SBATCH_SETTLES_S = 10
_NOT_ABOUT_SIZE = re.compile("invalid (partition|account|qos|feature|generic res)", re.IGNORECASE)
_ALONE = (
    "It is not packed, since no other build of its comment has `pack:on`, the same node type and "
    "the same options apart from cores, memory and time."
)


def submit(bot: Bot, build: Build, job: Job) -> None:
    """With the jobs that can share its allocation, once all of those are prepared."""
    event = job.setup.pack_event
    if not event:
        _as_one_job(bot, build, [job])
        return
    of_comment = bot.store.jobs.packed_by(event)
    if bot.store.inbox.is_waiting(event) or any(each.state is JobState.NEW for each in of_comment):
        bot.store.jobs.postpone(job, 0.5)
        return
    together = [
        each
        for each in of_comment
        if each.state is job.state and not each.cancel
        if packing_key(each, bot.store.builds.get(each.build_id).target)
        == packing_key(job, build.target)
    ]
    if len(together) == 1 and build.overrides.pack:
        with bot.store.jobs.edit(together[0].id) as alone:
            alone.warn(_ALONE)
    if together:
        _as_one_job(bot, build, together)


def _as_one_job(bot: Bot, build: Build, jobs: list[Job]) -> None:
    if bot.store.pause.get():  # it began during the checkout
        return
    if join_line(bot, jobs):
        return
    first, pack = jobs[0], None
    script, directory = first.setup.script, first.directory
    options = [option for option in first.options if option.source != Layer.SCRIPT]
    options = merge(options, dependency_options(bot, first))
    if len(jobs) > 1:
        options, slots = allocation(jobs, bot.scheduler.limits(first.options))
        directory = job_links.event_directory(build) / f"pack_{first.id}"
        script = write_pack_script(directory, jobs, slots)
        pack = Pack(directory, 0, len(jobs), slots, tuple(options))
    with bot.store.jobs.edit_all(jobs) as jobs:
        if any(job.cancel for job in jobs):  # the next step withdraws it
            return
        for number, job in enumerate(jobs):
            job.pack = pack and replace(pack, number=number)
            job.state, job.times.sbatch = JobState.SUBMITTING, time.time()
            job.not_before = time.time() + SBATCH_SETTLES_S
    assert script
    try:
        ref = bot.scheduler.submit(script, options, directory)
    except TemporaryError:
        raise
    except BusyError as error:
        wait_in_line(bot, jobs, error)
        return
    except BotError as error:
        found = _taken_all_the_same(bot, directory, options, jobs[0].times.sbatch)
        if found is None:
            _after_rejection(bot, jobs, error)
            return
        ref = found
    _record(bot, build, jobs, ref)


def look_for_job(bot: Bot, build: Build, job: Job) -> None:
    """After an sbatch whose answer is not stored."""
    jobs = bot.store.jobs.in_same_allocation(job)
    directory = job.pack.directory if job.pack else job.directory
    if ref := bot.scheduler.find(directory, job.options, job.times.sbatch):
        _record(bot, build, jobs, ref)
    elif job.wait or failures.BRIEFLY.gives_up(job.failed_tries):
        detail = job.problem.detail if job.problem else ""
        wait_in_line(bot, jobs, BotError("Slurm does not answer sbatch.", detail=detail))
    else:
        with bot.store.jobs.edit_all(jobs) as jobs:
            for each in jobs:
                each.state, each.pack = JobState.NEW, None


def _taken_all_the_same(
    bot: Bot, directory: Path, options: list[Option], since: float
) -> JobRef | None:
    """A failure in words that we don't know may have come after Slurm took the job."""
    try:
        return bot.scheduler.find(directory, options, since)
    except TemporaryError:
        raise
    except BotError:  # as for a cluster that doesn't exist
        return None


def _after_rejection(bot: Bot, jobs: list[Job], error: BotError) -> None:
    """A limit that the bot can't see, such as that of a QOS, must not cost a build its job."""
    first = jobs[0]
    earlier = map(bot.store.jobs.get, first.work.after)
    if "dependency problem" in error.detail and any(each.state in UNFINISHED for each in earlier):
        # Slurm has forgotten a job whose end the bot has not seen yet.
        with bot.store.jobs.edit(first.id) as first:
            first.state, first.not_before = JobState.NEW, time.time() + SBATCH_SETTLES_S
        return
    is_sized = any(option.source == Layer.SIZING for option in first.options) and not first.attempt
    if (not first.pack and not is_sized) or _NOT_ABOUT_SIZE.search(error.detail):
        hint = f"The options were {with_sources(first.options)}."
        if first.attempt:
            hint += " With `[sizing] max_mem` and `max_time` an admin can keep retries below that."
        for job in jobs:
            refuse(bot, job, BotError(error.message, hint, error.detail))
        return
    what = "the shared allocation" if first.pack else "what sizing chose"
    with bot.store.jobs.edit_all(jobs) as jobs:
        for job in jobs:
            job.setup.is_unsized = job.setup.is_unsized or not job.pack
            job.state, job.not_before = JobState.NEW, 0
            job.pack = job.setup.pack_event = None
            job.warn(f"Slurm rejected {what}: {error.detail}")


def _record(bot: Bot, build: Build, jobs: list[Job], ref: JobRef) -> None:
    """`build` is that of one of the jobs. They all come from the same comment."""
    with bot.store.jobs.edit_all(jobs) as jobs:
        for job in jobs:
            job.ref, job.state, job.not_before, job.failed_tries = ref, JobState.HELD, 0, 0
            job.link, job.problem = job_links.origin_directory(build) / job.name, None
            log.info("%s: submitted for %s", build.name_of(job), job.directory)
    for job in jobs:
        if build.asked_at and not (job.attempt or job.work.is_surveyed):
            meters.latency("comment_to_sbatch_seconds", time.time() - build.asked_at)
