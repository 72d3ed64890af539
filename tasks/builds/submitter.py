"""Take each new job into the queue, a step at a time, and decide what follows a failed step."""

import logging
import time
from collections.abc import Mapping
from functools import partial

from tasks import failures
from tasks.bot import Bot, Queue
from tasks.builder.start import NothingToBuildError
from tasks.builds.conclude import conclude
from tasks.builds.prepare import prepare
from tasks.builds.restored import Restored
from tasks.jobs.refusal import problem_of, refuse, withdraw
from tasks.jobs.release import give_up_release, hand_over
from tasks.jobs.submit import SBATCH_SETTLES_S, look_for_job, submit
from tools.common.errors import BotError, NotYetError, TemporaryError
from tools.common.log_lines import about
from tools.model import BEFORE_QUEUE, Build, Job, JobState, Origin, Report, Result

log = logging.getLogger(__name__)

_LONG_OUTAGE_S = 300
_DEPENDENCY_WAIT_S = 2


def submit_queue(bot: Bot) -> Queue:
    def due() -> Mapping[Origin, int]:
        jobs = bot.store.jobs
        return jobs.due_despite_pause() if bot.store.pause.get() else jobs.due(*BEFORE_QUEUE)

    return Queue(due, partial(_work_on, bot, Restored(bot)))


def _work_on(bot: Bot, restored: Restored, job_id: int) -> None:
    job = bot.store.jobs.get(job_id)
    build = bot.store.builds.get(job.build_id)
    with about(build.name_of(job)):
        try:
            _next_step(bot, restored, build, job)
        except NothingToBuildError as error:
            with bot.store.transaction():
                withdraw(bot, job)
                conclude(
                    bot, build, Report(Result.NOTHING_TO_BUILD, time.time(), problem_of(bot, error))
                )
        except NotYetError:
            bot.store.jobs.postpone(job, _DEPENDENCY_WAIT_S)
        except Exception as error:
            _after_failure(bot, job, failures.logged(build.name_of(job), error))


def _next_step(bot: Bot, restored: Restored, build: Build, job: Job) -> None:
    if job.state is JobState.HELD:
        hand_over(bot, job)
    elif job.state is JobState.SUBMITTING:
        look_for_job(bot, build, job)
    elif restored.catch_up(build, job):
        log.info("it was submitted after the backup, and is followed again")
    elif job.cancel:
        withdraw(bot, job)
    elif bot.store.pause.get():
        with bot.store.jobs.edit(job.id) as job:
            job.times.paused = time.time()
        log.info("waits, since submissions are paused")
    elif job.state is not JobState.NEW or (job := prepare(bot, build, job)).state is JobState.NEW:
        submit(bot, build, job)


def _after_failure(bot: Bot, before: Job, error: BotError) -> None:
    job, is_temporary = bot.store.jobs.get(before.id), isinstance(error, TemporaryError)
    wait_s = failures.SUBMISSION.wait_s(job.failed_tries)
    # While Slurm may have the job, giving up would lose it.
    if job.state is before.state is JobState.SUBMITTING:
        # A failed squeue call does not count as an attempt to submit.
        is_long = time.time() - job.times.sbatch > _LONG_OUTAGE_S
        _postpone(bot, job, error, 60 if is_long else SBATCH_SETTLES_S, tries=0)
    elif job.state is JobState.SUBMITTING:
        _postpone(bot, job, error, max(wait_s, SBATCH_SETTLES_S))
    elif job.ref and not is_temporary and failures.BRIEFLY.gives_up(job.failed_tries):
        give_up_release(bot, job, error)
    elif job.cancel and not job.ref:
        withdraw(bot, job)
    elif job.ref or (is_temporary and not failures.SUBMISSION.gives_up(job.failed_tries)):
        _postpone(bot, job, error, wait_s)
    else:
        refuse(bot, job, error)


def _postpone(bot: Bot, job: Job, error: BotError, wait_s: float, tries: int = 1) -> None:
    with bot.store.jobs.edit_all(bot.store.jobs.in_same_allocation(job)) as jobs:
        for each in jobs:
            each.failed_tries, each.problem = each.failed_tries + tries, problem_of(bot, error)
            each.not_before = time.time() + wait_s
