"""Have Slurm start a job only after those that it needs."""

from tasks.bot import Bot
from tools.common.errors import NotYetError
from tools.model import LIVE, Job, JobState
from tools.slurm.options import Option, parse_options

GRAPH = "the graph"


def dependency_options(bot: Bot, job: Job) -> list[Option]:
    """As things stand now: Slurm soon forgets a job that has ended, and then rejects its id."""
    ids = []
    for earlier in map(bot.store.jobs.get, job.work.after):
        if earlier.ref and earlier.state in (JobState.HELD, *LIVE) and not earlier.cancel:
            ids.append(earlier.ref.id)
        elif not (earlier.succeeded or _only_lacks_its_report(earlier)):
            raise NotYetError("A job that it needs is not in the queue.")
    words = [f"--dependency=afterok:{':'.join(ids)}", "--kill-on-invalid-dep=yes"]
    return parse_options(words if ids else [], GRAPH)


def lets_others_start(job: Job) -> bool:
    """Of one that is over: whether it satisfies Slurm's `afterok`."""
    return job.succeeded and job.record is not None and job.record.state in (None, "COMPLETED")


def _only_lacks_its_report(job: Job) -> bool:
    """Slurm would have started the jobs after it by now."""
    has_completed = job.record is not None and job.record.state == "COMPLETED"
    return job.state is JobState.ENDED and has_completed and not job.cancel
