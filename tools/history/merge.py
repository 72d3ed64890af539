"""Which records are of the same attempt at a job, and what to keep of them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from tools.history.job import RECORD_FIELDS
from tools.slurm.record import JobRecord

WAITING = "waiting"

# A record that has ended (2) can still turn into REQUEUED.
_STAGES = {"PENDING": 0, "RUNNING": 1, "SUSPENDED": 1, "REQUEUED": 3, "RESIZING": 3}
# Slurm's limit on MaxArraySize.
_MOST_TASKS = 4_000_001


def with_attempts(records: Iterable[JobRecord]) -> Iterator[tuple[str, JobRecord]]:
    """Each record with the key of its attempt. It has `job_id`, as a dump may lack the raw id."""
    previous, repeats = "", 0
    for record in records:
        # The range in the id of an array's waiting tasks shrinks as they start.
        is_waiting = "[" in record.job_id and record.state in ("PENDING", None)
        key = f"{WAITING if is_waiting else record.job_id} {record.cluster or ''} "
        if record.submit is not None:
            yield f"{key}{record.submit}", record
            continue
        # Without Submit, only their order in `sacct -D` tells attempts apart.
        current = record.job_id + key
        previous, repeats = current, repeats + 1 if current == previous else 0
        yield f"{key}#{repeats}", record


def merged(stored: JobRecord, new: JobRecord) -> JobRecord:
    """The later of two records of one attempt. If they are as late, each fills the other's gaps."""
    for ours, theirs in zip(_progress(stored), _progress(new), strict=True):
        if ours is not None and theirs is not None and ours != theirs:
            return stored if ours > theirs else filled(new, stored)
    # A dump with fewer columns gives rougher figures, such as a peak without NTasks.
    return filled(new, stored) if _known(new) >= _known(stored) else filled(stored, new)


def filled(record: JobRecord, source: JobRecord) -> JobRecord:
    gaps: dict[str, Any] = {
        name: getattr(source, name) for name in RECORD_FIELDS if getattr(record, name) is None
    }
    gaps["step_out_of_memory"] = record.step_out_of_memory or source.step_out_of_memory
    if record.memory_includes_cache is None:
        gaps["memory_includes_cache"] = source.memory_includes_cache
    if record.state == source.state:
        gaps["found_outcome"] = record.found_outcome or source.found_outcome
    return replace(record, extra=source.extra | record.extra, **gaps)


def _progress(record: JobRecord) -> tuple[float | None, ...]:
    """What only grows during an attempt. Steps may be accounted for after their job's end."""
    stage = _STAGES.get(record.state, 2) if record.state else 2 if record.end else None
    tasks = record.job_count
    cpu_s = record.cpu_used_s and math.floor(record.cpu_used_s)
    return stage, record.elapsed_s, tasks and -tasks, cpu_s, record.max_rss_bytes


def _known(record: JobRecord) -> int:
    return sum(getattr(record, name) is not None for name in RECORD_FIELDS)


def still_waiting(waiting: JobRecord, others: Iterable[JobRecord]) -> JobRecord | None:
    """An array's waiting tasks, less those that have a record of their own by now."""
    tasks = _tasks(waiting)
    left = tasks.difference(*map(_tasks, others))
    if left == tasks:
        return waiting
    if not left:
        return None
    from ClusterShell.RangeSet import RangeSet

    _, percent, throttle = waiting.job_id.rstrip("]").partition("%")
    ranges = RangeSet.fromlist(map(str, left))
    return replace(waiting, job_id=f"{waiting.parent_id}_[{ranges}{percent}{throttle}]")


def _tasks(record: JobRecord) -> set[int]:
    if record.array_task is not None:
        return {record.array_task}
    if (record.job_count or 0) > _MOST_TASKS:
        return set()
    return {task for tasks in record.task_ranges or () for task in tasks}
