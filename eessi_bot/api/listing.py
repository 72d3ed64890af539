"""Jobs by launch time and the filters of `eessi-bot history jobs`."""

import contextlib
import getpass
import time
from collections import defaultdict
from pathlib import Path

from eessi_bot.api.slurm_job import SlurmJob
from tools.history import values
from tools.history.database import IN_MEMORY
from tools.history.filters import Filters
from tools.history.job import flat_record
from tools.history.store import HistoryStore
from tools.slurm.client import Client, NoAccountingError, on
from tools.slurm.job_id import JobId, parse_job_id
from tools.slurm.job_status import from_records, parts_of
from tools.slurm.outcome import log_fields, with_outcomes
from tools.slurm.record import JobRecord

_DEFAULT_SPAN_S = 7 * 86400
_EVERYTHING = Filters()


def list_records(
    filters: Filters = _EVERYTHING, db: str | Path | None = None
) -> list[dict[str, object]]:
    """One for each attempt, in order of submission, as `pandas.DataFrame` takes them.

    Without the history file `db` it asks Slurm, by default for your own jobs of the last week.
    """
    with _history(filters, db) as history:
        return [flat_record(job) for job in history.jobs(filters)]


def list_jobs(filters: Filters = _EVERYTHING, db: str | Path | None = None) -> list[SlurmJob]:
    """Each job, task or component of which `list_records` has an attempt."""
    with _history(filters, db) as history:
        found = [job.record for job in history.jobs(filters)]
        if db is None:
            named = filters.cluster is not None
            ids = (JobId(each.job_id, (each.cluster or "") if named else "") for each in found)
            return [SlurmJob._known(each, None, None) for each in dict.fromkeys(ids)]
        attempts = defaultdict(list)
        for job in history.jobs(Filters(job={each.job_id for each in found})):
            attempts[job.record.cluster, job.record.job_id].append(job.record)
    jobs = {}
    for record in found:
        job_id = JobId(record.job_id, record.cluster or "")
        # An id that was used again stands for several jobs.
        left = attempts[record.cluster, record.job_id]
        while record not in (chain := (status := from_records(left, job_id)).parts[0].attempts):
            left = [each for each in left if each not in chain]
        jobs[job_id, chain[0].submit] = SlurmJob._known(job_id, db, status if status.done else None)
    return list(jobs.values())


def _history(filters: Filters, db: str | Path | None) -> HistoryStore:
    if db is not None:
        return HistoryStore(db)
    records = _from_slurm(filters)
    history = HistoryStore(IN_MEMORY)
    history.add(records)
    return history


def _from_slurm(filters: Filters) -> list[JobRecord]:
    clusters = ",".join(values.names(filters.cluster or ()))
    selection = f"--user={','.join(values.names(filters.user or getpass.getuser()))}"
    end = time.time() if filters.until is None else values.moment(filters.until)
    since: float | None = end - _DEFAULT_SPAN_S
    if filters.since is not None:
        since = values.moment(filters.since)
    if ids := {parse_job_id(each).parent for each in values.names(filters.job or ())}:
        selection, since = f"--jobs={','.join(ids)}", None
    entries = Client().queue(clusters, selection)
    records = []
    with contextlib.suppress(NoAccountingError):
        # With no end, since sacct selects by when a job could run, not by its submission.
        further = log_fields(Client())
        records = list(
            Client().records(*on(clusters), selection, since=since, extra_fields=further)
        )
    # sacct lacks fresh jobs, and held ones.
    accounted = {(each.cluster, each.job_id_raw, each.submit) for each in records}
    for entry in entries:
        if (entry.record.cluster, entry.record.job_id_raw, entry.record.submit) not in accounted:
            records.append(parts_of((), [entry])[0].record)
    return list(Client().with_cache_noted(with_outcomes(Client(), records)))
