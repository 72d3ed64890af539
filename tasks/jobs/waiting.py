"""Jobs that Slurm does not take yet. They keep their directory and options, and wait in line."""

import time

from tasks import failures
from tasks.bot import Bot
from tasks.jobs.refusal import refuse
from tools.comments.commands import command_to_repeat
from tools.comments.markdown import problem
from tools.common.errors import BotError
from tools.model import Job, JobState, Wait
from tools.slurm.options import value_of


def wait_in_line(bot: Bot, jobs: list[Job], error: BotError) -> None:
    """After Slurm has not taken them."""
    first, policy = jobs[0], failures.BUSY_SLURM
    with bot.store.transaction():
        if policy.gives_up(first.failed_tries, first.wait.since if first.wait else time.time()):
            for job in jobs:
                again = command_to_repeat(bot.store.builds.get(job.build_id))
                hint = f"The build has waited for a week. Try `{again}` later."
                refuse(bot, job, BotError(error.message, hint, error.detail))
        else:
            _wait(bot, jobs, problem(error), policy.wait_s(first.failed_tries), tries=1)


def join_line(bot: Bot, jobs: list[Job]) -> bool:
    """If earlier jobs wait for Slurm, these wait behind them and don't call sbatch."""
    with bot.store.transaction():
        first = bot.store.jobs.first_in_line(_line_of(jobs[0]))
        if first is None or first.wait is None or _place(bot, first) >= _place(bot, jobs[0]):
            return False
        _wait(bot, jobs, first.wait.reason, 0, tries=0)
    return True


def _place(bot: Bot, job: Job) -> tuple[bool, int]:
    return bot.store.builds.get(job.build_id).sync is not None, job.id


def _line_of(job: Job) -> str:
    """Jobs that agree in these options meet the same limits."""
    names = "clusters", "partition", "account", "qos"
    return "|".join(value_of(job.options, name) or "" for name in names)


def _wait(bot: Bot, jobs: list[Job], reason: str, wait_s: float, tries: int) -> None:
    with bot.store.jobs.edit_all(jobs) as jobs:
        for job in jobs:
            job.state, job.pack = JobState.WAITING, None
            job.wait = Wait(_line_of(job), reason, job.wait.since if job.wait else time.time())
            job.failed_tries, job.not_before = job.failed_tries + tries, time.time() + wait_s
