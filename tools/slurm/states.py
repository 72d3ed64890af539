"""What a job state from squeue or sacct says about the job."""

# Not Slurm's: the state of a packed build that went down with its allocation.
ALLOCATION_ENDED = "ALLOCATION_ENDED"
_FINAL = {
    ALLOCATION_ENDED,
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "OUT_OF_MEMORY",
    "REVOKED",
    "TIMEOUT",
}


def is_final(state: str | None) -> bool:
    """Whether the attempt is over. An unknown or unfamiliar state is not final.

    After NODE_FAIL or PREEMPTED, only squeue can tell whether another attempt follows.
    """
    return _first_word(state) in _FINAL


def is_running(state: str | None) -> bool:
    return _first_word(state) == "RUNNING"


def _first_word(state: str | None) -> str:
    # sacct prints `CANCELLED by 1234`, and ends a value that it had to cut with `+`.
    return (state or "").strip().partition(" ")[0].rstrip("+")
