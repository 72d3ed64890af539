"""A job's outcome, where its files say more than accounting does."""

import getpass
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tools.common import safe_files
from tools.common.errors import BotError
from tools.slurm.client import Client
from tools.slurm.ending import Ending, ending_of
from tools.slurm.job_status import Part
from tools.slurm.log_path import LOG_FIELDS, error_path
from tools.slurm.queue import QueueEntry
from tools.slurm.record import MAY_HIDE_MEMORY_KILL, OUTCOMES, JobRecord
from tools.slurm.states import is_final


def log_fields(client: Client) -> list[str]:
    return [name for name in LOG_FIELDS if name in client.sacct_fields()]


def got_through(record: JobRecord) -> bool:
    """Whether the job's script succeeded. In the state OUT_OF_MEMORY, only the end marker of a
    build can show that."""
    if record.state == "OUT_OF_MEMORY" and record.work_dir:
        return safe_files.read_number(Path(record.work_dir, f"_bot_job{record.job_id}.done")) == 0
    return record.state == "COMPLETED"


def ending_and_outcome(part: Part) -> tuple[Ending | None, str | None]:
    record = part.record
    if not is_final(record.state) or record.state == "COMPLETED":
        return None, record.outcome
    if got_through(record):
        return None, OUTCOMES["COMPLETED"]
    ending = ending_of(record, error_path(part), got_through=False)
    return ending, record.found_outcome or (str(ending) if ending else record.outcome)


def with_outcomes(
    client: Client, records: Iterable[JobRecord], kept_fields: Sequence[str] = ()
) -> Iterator[JobRecord]:
    """Only the caller's own logs are read. Of `log_fields`, the records keep only those named."""

    @cache
    def in_queue() -> dict[tuple[object, ...], QueueEntry]:
        with suppress(BotError):
            return {_attempt(each.record): each for each in client.queue("", client.own_jobs)}
        return {}

    unwanted = {name for name in LOG_FIELDS if name.lower() not in map(str.lower, kept_fields)}
    own = getpass.getuser(), client.user
    for record in records:
        is_in_doubt = record.state in (*MAY_HIDE_MEMORY_KILL, "OUT_OF_MEMORY") and record.start
        if is_in_doubt and record.user in own and record.work_dir:
            entry = None if record.extra.get("StdOut") else in_queue().get(_attempt(record))
            part = Part((record,), output=entry.output, error=entry.error) if entry else None
            if (outcome := ending_and_outcome(part or Part((record,)))[1]) != record.outcome:
                record.found_outcome = outcome
        for name in unwanted:
            record.extra.pop(name, None)
        yield record


def _attempt(record: JobRecord) -> tuple[object, ...]:
    return record.cluster, record.job_id_raw, record.submit
