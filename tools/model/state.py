"""The states of a build."""

from enum import StrEnum


class State(StrEnum):
    """
    NEW -> [PACKING] -> SUBMITTING -> HELD -> QUEUED <-> RUNNING -> ENDED -> FINISHED
     '---------'------------'-> NOT_SUBMITTED   '-----------------------^
    """

    NEW = "new"
    PACKING = "packing"  # prepared, and waiting for the builds that will share its allocation
    SUBMITTING = "submitting"  # sbatch was called, or is about to be; its answer is not stored
    HELD = "held"
    QUEUED = "queued"
    RUNNING = "running"
    ENDED = "ended"  # the job is over, and its report is still to be made
    FINISHED = "finished"
    NOT_SUBMITTED = "not submitted"


BEFORE_SBATCH = (State.NEW, State.PACKING)
BEFORE_QUEUE = (*BEFORE_SBATCH, State.SUBMITTING, State.HELD)
LIVE = (State.QUEUED, State.RUNNING)
UNFINISHED = (*BEFORE_QUEUE, *LIVE, State.ENDED)
