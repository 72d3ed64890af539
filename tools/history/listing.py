"""Chosen fields of jobs, and arrays as one line each."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from tools.history.filters import Filters
from tools.history.job import CACHE_FIELD, CACHE_SQL, FIELDS, column_of, not_one_of
from tools.history.store import HistoryStore
from tools.slurm.record import JobRecord

ARRAY_FIELDS = (
    *("job_id", "cluster", "user", "name", "submit", "tasks", "states", "elapsed_s"),
    *("max_elapsed_s", "cpu_efficiency", "mem_efficiency", "max_mem_efficiency", "max_rss_bytes"),
)
_EXTRA = re.compile(r"extra\.(\w+)")


def job_fields(
    store: HistoryStore,
    filters: Filters,
    fields: Sequence[str],
    sort: Sequence[str] = (),
    limit: int | None = None,
) -> Iterator[dict[str, Any]]:
    """As `flat_record` gives them, without the cost of objects. `extra.Priority` is sacct's."""
    rows = store.select(", ".join(map(_column, fields)), filters, sort, limit)
    truths = [name for name in ("step_out_of_memory", CACHE_FIELD) if name in fields]
    return (_with_truths(dict(zip(fields, row, strict=True)), truths) for row in rows)


def _with_truths(record: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    for name in names:
        record[name] = None if record[name] is None else bool(record[name])
    return record


def counts_page_cache(store: HistoryStore, filters: Filters) -> bool:
    """Whether the memory figures of any of these jobs include it."""
    return any(store.query("1", filters, f"AND extra != '' AND {CACHE_SQL} LIMIT 1"))


def _column(name: str) -> str:
    if extra := _EXTRA.fullmatch(name):
        cells = "json_each(nullif(extra, ''))"
        return f"(SELECT nullif(value, '') FROM {cells} WHERE lower(key) = lower('{extra[1]}'))"
    if name not in FIELDS:
        raise not_one_of(name, "a field", (*FIELDS, "extra.COLUMN"))
    return column_of(name)


def array_summaries(
    store: HistoryStore, filters: Filters, sort: Sequence[str] = (), limit: int | None = None
) -> list[dict[str, Any]]:
    """Run time and efficiencies are means over the tasks' latest attempts."""
    rows = store.query(
        # An id that was used again, by someone else or for something else, is another array.
        "json_array(parent_id, cluster, user, name) AS array, job_id, state, submit, elapsed_s,"
        " cpu_efficiency, mem_efficiency, max_rss_bytes",
        filters,
        "AND kind = 'array' ORDER BY array, at, id",
    )
    summaries = [_summary(key, tasks) for key, tasks in groupby(rows, key=lambda row: row[0])]
    for key in reversed([*sort, "submit", "job_id"]):
        name = key.removeprefix("-")
        if name not in ARRAY_FIELDS:
            raise not_one_of(name, "a field of array summaries", ARRAY_FIELDS)
        known = [each for each in summaries if each[name] is not None]
        known.sort(key=lambda each: _sortable(each, name), reverse=key != name)
        summaries = known + [each for each in summaries if each[name] is None]
    return summaries[:limit]


def _sortable(summary: dict[str, Any], name: str) -> Any:
    return int(summary[name]) if name == "job_id" else summary[name]


def _summary(key: str, attempts: Iterable[Any]) -> dict[str, Any]:
    from statistics import fmean

    tasks = {row[1]: row[2:] for row in attempts}
    states: Counter[str] = Counter()
    for job_id, (state, *_) in tasks.items():
        states[state or "unknown"] += JobRecord(job_id).job_count or 1
    _, submit, elapsed, cpu, memory, rss = (
        [value for value in column if value is not None]
        for column in zip(*tasks.values(), strict=True)
    )
    elapsed = [seconds for seconds in elapsed if seconds]
    return dict(zip(ARRAY_FIELDS, json.loads(key), strict=False)) | {
        "submit": min(submit, default=None),
        "tasks": states.total(),
        "states": ", ".join(f"{count} {state}" for state, count in states.most_common()),
        "elapsed_s": round(fmean(elapsed)) if elapsed else None,
        "max_elapsed_s": max(elapsed, default=None),
        "cpu_efficiency": fmean(cpu) if cpu else None,
        "mem_efficiency": fmean(memory) if memory else None,
        "max_mem_efficiency": max(memory, default=None),
        "max_rss_bytes": max(rss, default=None),
    }
