"""Why a job waits, in words for people who don't know Slurm."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tools.slurm.client import Client
from tools.slurm.options import Option
from tools.slurm.record import JobRecord

_NEVER = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|DependencyNeverSatisfied|BadConstraints"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|MaxMemPerLimit|QOSMin"
    r"|(QOS|Assoc)Max\w*Per(Job|Node)"
)
# Slurm writes these with spaces or with underscores.
_NEEDS_ADMIN = {
    "launch failed requeued held": "it could not be started on its node, and Slurm holds it",
    "user env retrieval failed requeued held": "its environment could not be set up on its node",
    "JobHoldMaxRequeue": "it was requeued too often, and Slurm holds it",
    "ReservationDeleted": "its reservation was deleted",
    "JobHeldAdmin": "an admin has put it on hold",
}
# A part of a reason, and the options that it can be about.
_OPTIONS_BY_REASON = {
    "Time|Wall": "time",
    "Mem": "mem|exclusive",
    "Cpu": "cpus|ntasks|mincpus|exclusive",
    "Node(Limit|Per)": "nodes|ntasks",
    "GRES": "gres|gpus",
    "^(Invalid)?Account": "account",
    "^InvalidQOS|^QOSNotAllowed": "qos",
}
_RESOURCES = (
    "time$|mem|cpus|ntasks|mincpus|nodes|gres|gpus|exclu|constraint|nodelist|tmp|licenses"
    "|reservation|sockets|cores|threads"
)
_LIMITED_BY = "partition|qos|account|clusters"
_SHARED_LIMIT = re.compile(r"(QOS|Assoc)?(Max|Grp)(Mem|Cpu)(ory)?(Limit|Per(User|Account)\w*)")
_MEANINGS = {
    **_NEEDS_ADMIN,
    "Resources": "it will start when a node is free",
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


def needs_admin(reason: str) -> bool:
    return reason.replace("_", " ").startswith(tuple(_NEEDS_ADMIN))


def is_too_large(client: Client, cluster: str, job: JobRecord, reason: str) -> bool:
    """Whether it waits for a limit on all of an account's jobs, and exceeds that all by itself."""
    if not _SHARED_LIMIT.match(reason):
        return False
    given = {
        "clusters": cluster,
        "qos": job.qos,
        "account": job.account,
        "partition": job.partition,
    }
    options = [Option(name, value, "Slurm", "") for name, value in given.items() if value]
    most = replace(client, user=job.user).qos_limits(options)
    pairs = (job.memory_bytes, most.memory_bytes), (job.cpus, most.cpus)
    return any(asked and limit and asked > limit for asked, limit in pairs)


def options_behind(reason: str, options: Sequence[Option]) -> list[Option]:
    """Those that the reason is about, and those that choose whose limits apply."""
    named = [names for part, names in _OPTIONS_BY_REASON.items() if re.search(part, reason)]
    concerned = [o for o in options if named and re.match("|".join(named), o.name)]
    concerned = concerned or [o for o in options if re.match(_RESOURCES, o.name)]
    placing = [o for o in options if re.match(_LIMITED_BY, o.name) and o not in concerned]
    return [*concerned, *placing]


def explain(reason: str, too_large: bool = False) -> str:
    """Plain text."""
    name, words = "`{}`".format(reason[:100].replace("`", "'")), reason.replace("_", " ")
    meaning = next((text for start, text in _MEANINGS.items() if words.startswith(start)), "")
    if too_large:
        meaning = "it alone asks for more than its account may use"
    return f"{meaning} ({name})" if meaning else f"Slurm's reason is {name}"
