"""Cancel jobs."""

from collections.abc import Iterable

from tasks.bot import Bot
from tools.model import BEFORE_SBATCH, UNFINISHED, Cancel, Job


def cancel_jobs(bot: Bot, jobs: Iterable[Job], cancel: Cancel) -> None:
    """Only the request is stored. The watcher, which knows if an id is still ours, calls Slurm."""
    with bot.store.jobs.edit_all(jobs) as stored:
        for job in stored:
            if job.state in UNFINISHED and not job.cancel:
                job.cancel = cancel
                job.not_before = 0 if job.state in BEFORE_SBATCH else job.not_before
