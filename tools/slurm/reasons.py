"""Why a job waits, in words for people who don't know Slurm."""

import re

_NEVER = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|DependencyNeverSatisfied|BadConstraints"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|MaxMemPerLimit|QOSMin"
    r"|(QOS|Assoc)Max\w*Per(Job|Node)"
)
_MEANINGS = {
    "Resources": "it is next, when a node is free",
    "Priority": "other jobs are ahead of it",
    "Packed": "its allocation has started, and other builds in it go first",
    "BeginTime": "its start is deferred",
    "JobHeld": "it is on hold",
    "ReqNodeNotAvail": "its nodes are down or reserved, perhaps for maintenance",
    "PartitionTimeLimit": "its `--time` is above the partition's limit",
    "PartitionNodeLimit": "the partition does not allow that number of nodes",
    "PartitionConfig": "no node of the partition has what it asks for",
    "PartitionDown": "the partition is down",
    "BadConstraints": "no node has what it asks for",
    "Invalid": "its account may not run it",
    "QOS": "a limit of its account applies",
    "Assoc": "a limit of its account applies",
}


def can_never_start(reason: str) -> bool:
    """Not unless an admin changes the job or the cluster."""
    return bool(_NEVER.match(reason))


def explain(reason: str) -> str:
    """Plain text."""
    name = "`{}`".format(reason[:100].replace("`", "'"))
    meaning = next((text for start, text in _MEANINGS.items() if reason.startswith(start)), "")
    return f"{meaning} ({name})" if meaning else f"Slurm's reason is {name}"
