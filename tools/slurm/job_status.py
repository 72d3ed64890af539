"""How a job stands, from what the controller and accounting say. Unknown never means finished."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tools.slurm.job_id import JobId
from tools.slurm.queue import QueueEntry
from tools.slurm.record import JobRecord
from tools.slurm.states import is_final

UNKNOWN = "UNKNOWN"
_MAY_GO_ON = ("REQUEUED", "RESIZING", "PREEMPTED", "NODE_FAIL")
# A job that has ended can be requeued for as long as the controller remembers it.
_REQUEUE_WITHIN_S = 86400


@dataclass(frozen=True)
class Part:
    """A plain job, a component, an array task, or a range of tasks that have not started."""

    # Oldest first, and never empty.
    attempts: tuple[JobRecord, ...]
    reason: str = ""
    in_queue: bool = False
    # The controller's patterns for standard output and error.
    output: str = ""
    error: str = ""
    # The controller's estimate, while it is pending.
    expected_start: int | None = None
    requeues: int = 0
    # Over for the controller, but accounting has yet to deliver the usage.
    awaits_accounting: bool = False

    @property
    def record(self) -> JobRecord:
        return self.attempts[-1]

    @property
    def is_over(self) -> bool:
        return self.awaits_accounting or is_final(self.record.state)


@dataclass(frozen=True)
class Status:
    parts: tuple[Part, ...] = ()
    done: bool = False
    # Why the last poll was incomplete.
    problem: str = ""

    @property
    def state(self) -> str:
        """Of several parts: the one furthest along while any is live, then the first failure."""
        states = [part.record.state or UNKNOWN for part in self.parts]
        live = [state for state in states if not is_final(state)]
        if live:
            return min(live, key=lambda state: (state != "RUNNING", state == "PENDING"))
        return min(states, key=lambda state: state == "COMPLETED", default=UNKNOWN)

    @property
    def is_array(self) -> bool:
        return len(self.parts) > 1 and self.parts[0].record.kind == "array"

    @property
    def reason(self) -> str:
        return next((part.reason for part in self.parts if part.reason), "")


def from_records(records: Iterable[JobRecord], job: JobId) -> Status:
    """By accounting alone, which is right once the controller has forgotten the job."""
    parts = narrowed(parts_of(records, ()), job)
    return Status(parts, bool(parts) and all(part.is_over for part in parts))


def parts_of(records: Iterable[JobRecord], entries: Sequence[QueueEntry]) -> tuple[Part, ...]:
    ordered = sorted(records, key=lambda record: record.submit or 0)
    # In a federation, the clusters on which a job did not run have it as revoked.
    ordered = [each for each in ordered if each.state != "REVOKED"] or ordered
    if not ordered and not entries:
        return ()
    newest = entries[0].record if entries else ordered[-1]
    attempts: dict[str, list[JobRecord]] = defaultdict(list)
    # Ids wrap around, so some records may be an older job's.
    for record in ordered:
        if record.kind == newest.kind and (not entries or record.user in (None, newest.user)):
            earlier = attempts[_key(record)]
            if earlier and not _follows(earlier[-1], record):
                earlier.clear()
            earlier.append(record)
    parts = {
        key: Part(
            tuple(each), requeues=_requeues(each[:-1]), awaits_accounting=_lacks_start(each[-1])
        )
        for key, each in attempts.items()
    }
    for entry in entries:
        parts[_key(entry.record)] = _with_entry(attempts[_key(entry.record)], entry)
    return tuple(sorted(parts.values(), key=_order))


def narrowed(parts: tuple[Part, ...], job: JobId) -> tuple[Part, ...]:
    """An array task is never the whole range that it waits in, or that accounting left it in."""
    if JobRecord(job.text).array_task is None:
        return parts
    own = tuple(part for part in parts if part.record.job_id == job.text)
    return own or tuple(
        replace(part, attempts=(replace(part.record, job_id=job.text, job_id_raw=None),))
        for part in parts[-1:]
    )


def with_memory(
    parts: Sequence[Part], before: Sequence[Part], knows_parent: bool
) -> tuple[Part, ...]:
    """Copy from the earlier poll the details that the controller has forgotten and sacct lacks."""
    now = {part.record.job_id: part for part in parts}
    for old in before:
        job_id = old.record.job_id
        new = now.get(job_id)
        if new is None and not (parts and "[" in job_id):
            # A task that is cancelled while it waits in a range leaves no record.
            record = old.record
            dropped = knows_parent and record.state in ("PENDING", "CANCELLED")
            state = "CANCELLED" if dropped else record.state if old.is_over else UNKNOWN
            attempts = (*old.attempts[:-1], replace(record, state=state))
            now[job_id] = replace(old, attempts=attempts, reason="", awaits_accounting=not dropped)
        elif new and not new.in_queue:
            is_ahead = old.awaits_accounting and is_final(old.record.state) and not new.is_over
            now[job_id] = old if is_ahead else replace(new, output=old.output, error=old.error)
    return tuple(sorted(now.values(), key=_order))


def _requeues(earlier: Sequence[JobRecord]) -> int:
    """A resize closes a record too."""
    return sum(each.state != "RESIZING" for each in earlier)


def _key(record: JobRecord) -> str:
    # A range of tasks changes its name as they start, and its last task inherits its raw id.
    return record.job_id_raw or record.job_id


def _order(part: Part) -> tuple[bool, int]:
    record = part.record
    return "[" in record.job_id, record.array_task or record.het_offset or 0


def _follows(earlier: JobRecord, later: JobRecord) -> bool:
    pairs = (earlier.user, later.user), (earlier.work_dir, later.work_dir)
    if any(one and other and one != other for one, other in pairs) or "[" in earlier.job_id:
        return False
    gap_s = (later.submit or 0) - (earlier.end or earlier.submit or 0)
    return earlier.state in _MAY_GO_ON or gap_s < _REQUEUE_WITHIN_S


def _lacks_start(accounted: JobRecord, has_run: bool = False) -> bool:
    """After an outage slurmdbd may hear of a job's end first, and show it as never started."""
    has_run = has_run or accounted.state in ("COMPLETED", "TIMEOUT", "OUT_OF_MEMORY")
    return has_run and not accounted.node_list


def _with_entry(accounted: list[JobRecord], entry: QueueEntry) -> Part:
    """The controller is right about the state. Accounting may be seconds or an attempt behind."""
    live, over = entry.record, is_final(entry.record.state)
    same = None
    if accounted and (accounted[-1].submit or 0) >= (live.submit or 0):
        *accounted, same = accounted
    elif accounted and not _follows(accounted[-1], live):
        accounted = []
    # A short job's end reaches accounting seconds before details such as its directory.
    settled = (
        same is not None
        and (bool(same.work_dir) and same.job_id == live.job_id)
        and (over and is_final(same.state) and not _lacks_start(same, bool(live.node_list)))
    )
    if same and settled:
        record = same
    elif over:
        record = replace(live, start=live.start if live.node_list else None)
    else:
        # What squeue gives for times to come are estimates.
        start = None if live.state == "PENDING" else live.start
        record = replace(live, start=start, end=None, exit_status=None, exit_signal=None)
    if same and not settled:
        record = replace(record, extra=same.extra)
    return Part(
        (*accounted, record),
        entry.reason if live.state == "PENDING" else "",
        in_queue=True,
        output=entry.output,
        error=entry.error,
        expected_start=live.start if live.state == "PENDING" else None,
        requeues=max(entry.restarts, _requeues(accounted)),
        awaits_accounting=over and not settled,
    )
