"""Jobs that are not submitted."""

import logging

from tasks.bot import Bot
from tasks.failures import explain
from tools.common.errors import BotError
from tools.hook.run import HookTimeoutError
from tools.model import Job, JobState, Problem

log = logging.getLogger(__name__)


def problem_of(bot: Bot, error: BotError) -> Problem:
    explanation = explain(bot.config(), error)
    return Problem(str(error), explanation, error.detail, isinstance(error, HookTimeoutError))


def refuse(bot: Bot, job: Job, error: BotError) -> None:
    log.info("not submitted: %s", error)
    with bot.store.jobs.edit(job.id) as job:
        job.state, job.problem = JobState.NOT_SUBMITTED, problem_of(bot, error)


def withdraw(bot: Bot, job: Job) -> None:
    """It was cancelled before Slurm had it."""
    with bot.store.jobs.edit(job.id) as job:
        job.state, job.problem = JobState.NOT_SUBMITTED, None
