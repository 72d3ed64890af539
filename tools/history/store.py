"""Put jobs into the history, and get them out."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from tools.history import database, merge, values
from tools.history.filters import Filters, shares_a_node
from tools.history.job import (
    BUILD_FIELDS,
    DERIVED_FIELDS,
    FIELDS,
    NOTED_FIELDS,
    RECORD_FIELDS,
    HistoryJob,
    column_of,
    flat_record,
    not_one_of,
)
from tools.slurm.record import JobRecord

__all__ = ["HistoryJob", "HistoryStore", "flat_record"]

# Records are parsed between transactions, so that other writers get their turn.
_BATCH = 4000
_EVERYTHING = Filters()
# They change no value. Without them sqlite3 searches for an adapter each time, which takes as long
# as the insert.
sqlite3.register_adapter(type(None), lambda _: None)
sqlite3.register_adapter(bool, int)


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


_WRITTEN = ("attempt", "at", *RECORD_FIELDS, *DERIVED_FIELDS, "extra")
_MARKS = ", ".join("?" * len(_WRITTEN))
_INSERT = f"INSERT OR IGNORE INTO jobs ({_quoted(_WRITTEN)}) VALUES ({_MARKS})"
_UPDATE = f"UPDATE jobs SET ({_quoted(_WRITTEN)}) = ({_MARKS}) WHERE id = ?"
_RECORD = _quoted((*RECORD_FIELDS, "extra"))
_values_of = attrgetter(*RECORD_FIELDS, *DERIVED_FIELDS)
_noted_of = attrgetter(*NOTED_FIELDS)


class HistoryStore:
    """`HistoryStore(":memory:")` has no file. Use an instance in one thread at a time."""

    def __init__(self, path: Path | str, create: bool = False) -> None:
        self.path = Path(path)
        # How many jobs this instance has added, whatever others do meanwhile.
        self.added = 0
        self._connection = database.connect(self.path, create)
        self._connection.create_function("shares_a_node", 2, shares_a_node, deterministic=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def add(self, records: Iterable[JobRecord]) -> int:
        """Keep each record, unless a later one of its attempt is known. Gives how many it read."""
        attempts, total = merge.with_attempts(records), 0
        while batch := list(islice(attempts, _BATCH)):
            rows = [_row(attempt, record) for attempt, record in batch]
            with self._transaction():
                for (attempt, record), row in zip(batch, rows, strict=True):
                    if self._write(_INSERT, row):
                        self.added += 1
                    else:
                        self._merge(attempt, record)
                self._trim_ranges({each.parent_id for _, each in batch if "_" in each.job_id})
            total += len(batch)
        return total

    def add_build(self, job: HistoryJob) -> None:
        """Its figures, which a profile has corrected, win over sacct's, earlier or later."""
        [(attempt, record)] = merge.with_attempts([job.record])
        flat = flat_record(job)
        with self._transaction():
            self._write(_INSERT, _row(attempt, record))
            row_id, _, stored = self._stored(attempt, record)
            self._write(_UPDATE, (*_row(attempt, merge.filled(record, stored)), row_id))
            self._write(
                f"UPDATE jobs SET ({_quoted(BUILD_FIELDS)}) = (?, ?, ?, ?, ?) WHERE id = ?",
                (*(flat[name] for name in BUILD_FIELDS), row_id),
            )

    def jobs(
        self, filters: Filters = _EVERYTHING, sort: values.Names = (), limit: int | None = None
    ) -> Iterator[HistoryJob]:
        """In order of submission, or by the fields in `sort`; `-elapsed_s` is longest first."""
        columns = f"{_quoted(BUILD_FIELDS)}, {_RECORD}"
        return (
            HistoryJob(_record(rest), repo, pr, node, tuple((ebs or "").split()), at and Path(at))
            for repo, pr, node, ebs, at, *rest in self.select(columns, filters, sort, limit)
        )

    def attempts(self, job_id: str | int, cluster: str | None = None) -> list[JobRecord]:
        """Oldest first. The id of an array or heterogeneous job gives those of all its parts."""
        return [job.record for job in self.jobs(Filters(job=job_id, cluster=cluster))]

    def select(
        self, columns: str, filters: Filters, sort: values.Names = (), limit: int | None = None
    ) -> Iterator[Any]:
        """Rows of SQL expressions: many times as fast as `jobs`."""
        order = ", ".join([*map(_ordering, values.names(sort)), "at", "id"])
        most = -1 if limit is None else min(limit, 2**62)
        return self.query(columns, filters, f"ORDER BY {order} LIMIT {most:d}")

    def query(self, columns: str, filters: Filters, rest: str = "") -> Iterator[Any]:
        """`rest` follows the WHERE clause. Neither it nor `columns` may hold outside text."""
        where = " AND ".join(f"({each.sql})" for each in filters.conditions) or "1"
        parameters = [value for each in filters.conditions for value in each.parameters]
        with database.translated_errors(self.path):
            sql = f"SELECT {columns} FROM jobs WHERE {where} {rest}"
            cursor = self._connection.execute(sql, parameters)
            while rows := cursor.fetchmany(500):
                yield from rows

    def count(self) -> int:
        [(count,)] = self.query("count(*)", _EVERYTHING)
        return int(count)

    def collected(self, source: str) -> tuple[int, int] | None:
        """The span of time for which sacct has been asked about this selection of jobs."""
        with database.translated_errors(self.path):
            sql = "SELECT since, until FROM collected WHERE source = ?"
            return next(self._connection.execute(sql, (source,)), None)

    def mark_collected(self, source: str, since: int, until: int) -> None:
        with self._transaction():
            self._write("REPLACE INTO collected VALUES (?, ?, ?)", (source, since, until))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with database.translated_errors(self.path), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def _write(self, sql: str, row: Sequence[object]) -> int:
        try:
            return self._connection.execute(sql, row).rowcount
        except OverflowError:
            # Slurm's "no value" is nearly 2^64, and sometimes gets printed.
            row = [None if isinstance(each, int) and each >= 2**63 else each for each in row]
            return self._connection.execute(sql, row).rowcount

    def _stored(self, attempt: str, record: JobRecord) -> tuple[int, bool, JobRecord]:
        row_id, repository, *rest = self._connection.execute(
            f"SELECT id, repository, {_RECORD} FROM jobs WHERE parent_id = ? AND attempt = ?",
            (record.parent_id, attempt),
        ).fetchone()
        return row_id, repository is not None, _record(rest)

    def _merge(self, attempt: str, record: JobRecord) -> None:
        row_id, is_build, stored = self._stored(attempt, record)
        if record == stored:
            return
        kept = merge.filled(stored, record) if is_build else merge.merged(stored, record)
        if kept != stored:
            self._write(_UPDATE, (*_row(attempt, kept), row_id))

    def _trim_ranges(self, arrays: set[str]) -> None:
        ranges = self._connection.execute(
            f"""SELECT id, attempt, {_RECORD} FROM jobs WHERE attempt GLOB '{merge.WAITING} *'
            AND parent_id IN (SELECT value FROM json_each(?))""",
            (json.dumps(list(arrays)),),
        )
        for row_id, attempt, *rest in ranges.fetchall():
            waiting = _record(rest)
            others = self._connection.execute(
                """SELECT job_id FROM jobs
                WHERE parent_id = ? AND cluster IS ? AND submit IS ? AND id != ?""",
                (waiting.parent_id, waiting.cluster, waiting.submit, row_id),
            )
            left = merge.still_waiting(waiting, [JobRecord(job_id) for (job_id,) in others])
            if left is None:
                self.added -= self._write("DELETE FROM jobs WHERE id = ?", (row_id,))
            elif left != waiting:
                self._write(_UPDATE, (*_row(attempt, left), row_id))


def _row(attempt: str, record: JobRecord) -> tuple[object, ...]:
    further = record.extra
    if (noted := _noted_of(record)) != (None, None):
        further = further | {
            n: v for n, v in zip(NOTED_FIELDS, noted, strict=True) if v is not None
        }
    extra = json.dumps(further) if further else ""
    return attempt, record.submit or record.start or record.end, *_values_of(record), extra


def _record(row: list[Any]) -> JobRecord:
    row[-1] = json.loads(row[-1]) if row[-1] else {}
    record = JobRecord(*row)
    for name in NOTED_FIELDS:
        setattr(record, name, row[-1].pop(name, None))
    record.step_out_of_memory = bool(record.step_out_of_memory)
    return record


def _ordering(key: str) -> str:
    name, direction = key.removeprefix("-"), "DESC" if key.startswith("-") else "ASC"
    if name not in FIELDS:
        raise not_one_of(name, "a field to sort by", FIELDS)
    if name in ("job_id", "job_id_raw", "parent_id"):
        # As numbers, so that 9 comes before 10.
        parts = (f"CAST({name} AS INTEGER)", "array_task", "het_offset")
        return ", ".join(f"{part} {direction}" for part in parts)
    return f"{column_of(name)} {direction} NULLS LAST"
