"""What the watcher asks of Slurm."""

import contextlib
import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tools.common.errors import BotError
from tools.common.process import MissingProgramError
from tools.slurm import client
from tools.slurm.job_id import JobId
from tools.slurm.queue import FORMAT, QueueEntry, parse_squeue
from tools.slurm.record import JobRecord
from tools.slurm.sacct.command import NoAccountingError, sacct_records

# They tell where a job's output went, in the versions of Slurm that have them.
_LOG_FIELDS = ("StdOut", "SubmitLine")
_NO_CLUSTER = re.compile(r"no cluster '|configuration source|slurm\.conf", re.IGNORECASE)


class NoClusterError(BotError):
    """Asking again would not help: there is no Slurm here, or no such cluster."""


@dataclass
class Answer:
    """By parent id and by raw id. None where the call failed."""

    queue: dict[str, list[QueueEntry]] | None = None
    records: dict[str, list[JobRecord]] | None = None
    has_accounting: bool = True
    problem: BotError | None = None


def ask(cluster: str, parents: Sequence[str], fields: Sequence[str]) -> Answer:
    """The controller first: by the time that it calls a job over, accounting has its steps."""
    answer = Answer()
    size = client.IDS_PER_CALL
    batches = [f"--jobs={','.join(parents[at : at + size])}" for at in range(0, len(parents), size)]
    try:
        entries = [entry for batch in batches for entry in queued(cluster, batch)]
        answer.queue = defaultdict(list)
        for entry in entries:
            for key in _keys(entry.record):
                answer.queue[key].append(entry)
    except BotError as error:
        answer.problem = error
    fields = [*fields, *(name for name in _LOG_FIELDS if name in _known_fields())]
    records: dict[str, list[JobRecord]] = defaultdict(list)
    seen = set()
    try:
        for batch in batches:
            for record in sacct_records(
                *client.on(cluster), batch, extra_fields=fields, keep_text=True
            ):
                # Two batches can name the same task, by its array and by its raw id.
                if (attempt := (record.job_id, record.submit, record.state)) not in seen:
                    seen.add(attempt)
                    for key in _keys(record):
                        records[key].append(record)
        answer.records = records
    except NoAccountingError:
        answer.records, answer.has_accounting = records, False
    except BotError as error:
        answer.problem = answer.problem or error
    return answer


def queued(clusters: str, selection: str) -> Iterator[QueueEntry]:
    words = ["squeue", *client.on(clusters), selection, "--noheader", "--all", "--states=all"]
    try:
        return parse_squeue(client.run([*words, f"--Format={FORMAT}"]))
    except MissingProgramError as error:
        raise NoClusterError(error.message, "Run this where Slurm is installed.") from error
    except BotError as error:
        # For a single id, not knowing it is an error.
        if "Invalid job id" in error.detail:
            return iter(())
        if _NO_CLUSTER.search(error.detail):
            raise NoClusterError("That cluster can't be found.", detail=error.detail) from error
        raise


def check_fields(fields: Sequence[str]) -> None:
    """One unknown field would fail the call for every job."""
    known = {name.lower(): name for name in _known_fields()}
    for name in fields:
        if known and name.lower() not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            guess = f"Did you mean `{known[close[0]]}`? " if close else ""
            raise BotError(
                f"`{name}` in `watcher.sacct_fields` is not a field of this cluster's sacct.",
                f"{guess}`sacct --helpformat` lists them.",
            )


def cancel(job: JobId) -> None:
    # scancel does not take an array's throttle.
    job_id = re.sub(r"%[0-9]+", "", job.text)
    client.act(["scancel", *client.on(job.cluster), "--verbose", job_id])


@cache
def settings(cluster: str) -> dict[str, str]:
    return client.parse_settings(client.run(["scontrol", *client.on(cluster), "show", "config"]))


def counts_page_cache(cluster: str) -> bool:
    try:
        return client.counts_page_cache(settings(cluster))
    except BotError:
        return True


def merge_profile(record: JobRecord, merged: Path) -> None:
    """`-S` keeps the files of the nodes. sh5util leaves others where it runs."""
    owner = [f"--user={record.user}"] if record.user else []
    job_id = record.job_id_raw or record.job_id
    client.run(["sh5util", "-S", "-j", job_id, *owner, "-o", merged], merged.parent)


def _keys(record: JobRecord) -> set[str]:
    return {record.parent_id, record.job_id_raw or record.parent_id}


def _known_fields() -> list[str]:
    with contextlib.suppress(BotError):
        return _help_format()
    return []


@cache
def _help_format() -> list[str]:
    return client.run(["sacct", "--helpformat"]).split()
