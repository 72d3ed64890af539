"""The output of squeue, which knows a job from its submission until minutes after its end."""

from collections.abc import Iterator
from dataclasses import dataclass

from tools.slurm.record import JobRecord
from tools.slurm.sacct import cells
from tools.slurm.sacct.parse import DELIMITER

_FIELDS = (
    *("JobID", "State", "Reason", "SubmitTime", "StartTime", "EndTime", "TimeUsed", "TimeLimit"),
    *("tres-alloc", "NodeList", "exit_code", "RestartCnt", "Partition", "Cluster"),
    *("JobArrayID", "UserName", "Account", "QOS", "STDOUT", "STDERR", "Name", "WorkDir"),
)
# A field with a suffix and no width is neither cut nor padded.
FORMAT = ",".join(f"{field}:{DELIMITER}" for field in _FIELDS)


@dataclass(frozen=True)
class QueueEntry:
    record: JobRecord
    reason: str
    restarts: int
    # Standard output and error, with `%j` and the like still in them.
    output: str
    error: str = ""


def parse_squeue(output: str) -> Iterator[QueueEntry]:
    for line in output.split("\n"):
        values = line.split(DELIMITER)
        # With --clusters there are headings in between.
        if len(values) > len(_FIELDS):
            yield _entry(dict(zip(_FIELDS, map(str.strip, values), strict=False)))


def _entry(field: dict[str, str]) -> QueueEntry:
    try:
        granted = cells.resources(field["tres-alloc"])
    except ValueError:  # a job's name can pass for a line, and must not fail the whole poll
        granted = cells.Resources()
    has_started = field["State"] != "PENDING" and bool(field["NodeList"])
    exit_status, exit_signal = _exit_code(field["exit_code"])
    record = JobRecord(
        job_id=field["JobArrayID"],
        job_id_raw=field["JobID"],
        user=field["UserName"],
        account=_text(field["Account"]),
        qos=_text(field["QOS"]),
        name=field["Name"],
        cluster=field["Cluster"],
        partition=field["Partition"],
        state=field["State"],
        exit_status=exit_status,
        exit_signal=exit_signal,
        submit=_number(field["SubmitTime"]),
        # For a pending job this is Slurm's estimate.
        start=_number(field["StartTime"]) if has_started or field["State"] == "PENDING" else None,
        end=_number(field["EndTime"]),
        elapsed_s=_seconds(field["TimeUsed"]),
        time_limit_s=_seconds(field["TimeLimit"]),
        cpus=granted.cpus,
        nodes=granted.nodes,
        memory_bytes=granted.memory_bytes,
        gpus=granted.gpus,
        node_list=field["NodeList"] or None,
        work_dir=field["WorkDir"],
    )
    reason = "" if field["Reason"] == "None" else field["Reason"]
    output, error = (_text(field[name]) or "" for name in ("STDOUT", "STDERR"))
    return QueueEntry(record, reason, _number(field["RestartCnt"]) or 0, output, error)


def _exit_code(text: str) -> tuple[int | None, int | None]:
    """A wait status up to Slurm 22.05, and then `STATUS:SIGNAL`."""
    status, colon, signal = text.partition(":")
    if colon or (waited := _number(status)) is None:
        return _number(status), _number(signal)
    return waited >> 8 & 0xFF, waited & 0x7F


def _text(text: str) -> str | None:
    return None if text in ("", "(null)", "N/A") else text


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 12 else None


def _seconds(text: str) -> int | None:
    try:
        seconds = cells.duration(text)
    except ValueError:
        return None
    return None if seconds is None else int(seconds)
