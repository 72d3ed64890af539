"""The states of a build."""

from enum import StrEnum


class State(StrEnum):
    NEW = "new"
    PACKING = "packing"  # prepared, and waiting for the builds that will share its allocation
    WAITING = "waiting"  # prepared, but Slurm takes no such job at present
    SUBMITTING = "submitting"  # sbatch was called, or is about to be; its answer is not stored
    HELD = "held"
    QUEUED = "queued"
    RUNNING = "running"
    ENDED = "ended"  # the job is over, and its report is still to be made
    IN_PARTS = "in parts"  # the bot's own builder has it, and its parts have the jobs
    FINISHED = "finished"
    NOT_SUBMITTED = "not submitted"


BEFORE_SBATCH = (State.NEW, State.PACKING, State.WAITING)
BEFORE_QUEUE = (*BEFORE_SBATCH, State.SUBMITTING, State.HELD)
LIVE = (State.QUEUED, State.RUNNING)
UNFINISHED = (*BEFORE_QUEUE, *LIVE, State.ENDED, State.IN_PARTS)

# The store refuses any other change of state. docs/architecture.md shows this table.
TRANSITIONS = {
    State.NEW: (
        State.PACKING,
        State.WAITING,
        State.SUBMITTING,
        State.IN_PARTS,
        State.NOT_SUBMITTED,
    ),
    State.PACKING: (State.WAITING, State.SUBMITTING, State.NOT_SUBMITTED),
    State.WAITING: (State.SUBMITTING, State.NOT_SUBMITTED),
    # Back to NEW if Slurm did not get the job, or rejected what sizing or packing had chosen.
    State.SUBMITTING: (State.HELD, State.NEW, State.WAITING, State.NOT_SUBMITTED),
    State.HELD: (State.QUEUED,),
    State.QUEUED: (State.RUNNING, State.ENDED),
    State.RUNNING: (State.QUEUED, State.ENDED),
    State.ENDED: (State.FINISHED,),
    State.IN_PARTS: (State.FINISHED, State.NOT_SUBMITTED),
    State.FINISHED: (),
    State.NOT_SUBMITTED: (),
}
