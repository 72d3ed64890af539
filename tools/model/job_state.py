"""The states of a job."""

from enum import StrEnum


class JobState(StrEnum):
    NEW = "new"
    PACKING = "packing"  # prepared, and waiting for the jobs that will share its allocation
    WAITING = "waiting"  # prepared, but Slurm takes no such job at present
    SUBMITTING = "submitting"  # sbatch was called, or is about to be; its answer is not stored
    HELD = "held"
    QUEUED = "queued"
    RUNNING = "running"
    ENDED = "ended"  # it is over, and its report is still to be made
    FINISHED = "finished"
    NOT_SUBMITTED = "not submitted"


BEFORE_SBATCH = (JobState.NEW, JobState.PACKING, JobState.WAITING)
BEFORE_QUEUE = (*BEFORE_SBATCH, JobState.SUBMITTING, JobState.HELD)
LIVE = (JobState.QUEUED, JobState.RUNNING)
UNFINISHED = (*BEFORE_QUEUE, *LIVE, JobState.ENDED)

# The store refuses any other change of state. docs/architecture.md shows this table.
TRANSITIONS = {
    JobState.NEW: (JobState.PACKING, JobState.WAITING, JobState.SUBMITTING, JobState.NOT_SUBMITTED),
    JobState.PACKING: (JobState.WAITING, JobState.SUBMITTING, JobState.NOT_SUBMITTED),
    JobState.WAITING: (JobState.SUBMITTING, JobState.NOT_SUBMITTED),
    # Back to NEW if Slurm did not get the job, or rejected what sizing or packing had chosen.
    JobState.SUBMITTING: (JobState.HELD, JobState.NEW, JobState.WAITING, JobState.NOT_SUBMITTED),
    JobState.HELD: (JobState.QUEUED,),
    JobState.QUEUED: (JobState.RUNNING, JobState.ENDED),
    JobState.RUNNING: (JobState.QUEUED, JobState.ENDED),
    JobState.ENDED: (JobState.FINISHED,),
    JobState.FINISHED: (),
    JobState.NOT_SUBMITTED: (),
}
