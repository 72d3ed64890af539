"""The table of installations. Only `of` loads all of a graph, which may be large."""

from collections.abc import Iterable, Sequence
from typing import get_args

from pydantic import TypeAdapter

from tools.model import Installation, Stage
from tools.model.installation import STAGED
from tools.store.database import Database, marks

_INSTALLATION = TypeAdapter(Installation)
_IS_FREE = "build = ? AND stage = 'waiting' AND job = 0"
_IS_STAGED = "stage IN ('built', 'reused')"
_BY_INTEREST = "failed", "building", "blocked", "cancelled", "waiting", *STAGED


class Installations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, build_id: int, installations: Sequence[Installation]) -> None:
        """Dependencies come first."""
        staged = {each.easyconfig for each in installations if each.is_staged}
        with self._database.transaction():
            for each in installations:
                added = self._database.execute(
                    "INSERT INTO installations (build, easyconfig, stage, job, batch, duration_s,"
                    " tests, data, unmet) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    *(build_id, each.easyconfig, *_changing(each), len(set(each.needs) - staged)),
                )
                each.id = added.lastrowid or 0
                for name in set(each.needs):
                    self._database.execute(
                        "INSERT INTO needs VALUES (?, ?, ?)", build_id, name, each.id
                    )

    def save(self, installations: Iterable[Installation]) -> None:
        with self._database.transaction():
            for each in installations:
                self._database.execute(
                    "UPDATE installations SET stage = ?, job = ?, batch = ?, duration_s = ?,"
                    " tests = ?, data = ? WHERE id = ?",
                    *(*_changing(each), each.id),
                )

    def get(self, installation_id: int) -> Installation:
        return self._select("id = ?", installation_id)[0]

    def of(self, build_id: int, *stages: Stage) -> list[Installation]:
        """In these stages, or all of them."""
        stages = stages or get_args(Stage)
        return self._select(f"build = ? AND stage IN ({marks(stages)})", build_id, *stages)

    def named(self, build_id: int, easyconfigs: Iterable[str]) -> list[Installation]:
        condition = "build = ? AND easyconfig = ?"
        return [each for name in easyconfigs for each in self._select(condition, build_id, name)]

    def of_job(self, job_id: int) -> list[Installation]:
        return self._select("job AND job = ?", job_id)

    def open_directories(self, job_id: int) -> dict[str, int]:
        """Of those that a job has not ended yet: the ids by where they are staged."""
        rows = self._database.query(
            "SELECT json_extract(data, '$.directory'), id FROM installations"
            " WHERE job AND job = ? AND stage IN ('waiting', 'building')",
            job_id,
        )
        return dict(map(tuple, rows))

    def needing(self, build_id: int, easyconfig: str) -> list[Installation]:
        """Directly."""
        condition = "id IN (SELECT needed_by FROM needs WHERE build = ? AND easyconfig = ?)"
        return self._select(condition, build_id, easyconfig)

    def with_tests(self, build_id: int, *states: str) -> list[Installation]:
        """The staged ones whose tests are in one of these states."""
        return self._select(_with_tests(states), build_id, *states)

    def has_tests(self, build_id: int, *states: str) -> bool:
        """Like `with_tests`, but it loads nothing."""
        query = f"SELECT 1 FROM installations WHERE {_with_tests(states)} LIMIT 1"
        return bool(self._database.query(query, build_id, *states))

    def to_install(self, build_id: int) -> list[Installation]:
        """Of a sync."""
        return self._select(f"build = ? AND {_IS_STAGED} AND tests = ''", build_id)

    def free_batches(self, build_id: int, most: int) -> list[int]:
        """The first batches that have something to be built, for which there is no job yet."""
        query = f"SELECT DISTINCT batch FROM installations WHERE {_IS_FREE} ORDER BY batch LIMIT ?"
        return [batch for (batch,) in self._database.query(query, build_id, most)]

    def ready_batches(self, build_id: int, most: int) -> list[int]:
        """Like `free_batches`, but with something that could begin at once."""
        query = (
            "SELECT DISTINCT batch FROM installations INDEXED BY installations_ready"
            f" WHERE {_IS_FREE} AND unmet <= 0 ORDER BY batch LIMIT ?"
        )
        return [batch for (batch,) in self._database.query(query, build_id, most)]

    def free_in(self, build_id: int, batch: int) -> list[Installation]:
        return self._select(f"{_IS_FREE} AND batch = ?", build_id, batch)

    def counts(self, build_id: int) -> dict[Stage, int]:
        query = "SELECT stage, count(*) FROM installations WHERE build = ? GROUP BY stage"
        return dict(map(tuple, self._database.query(query, build_id)))

    def notable(self, build_id: int, most: int) -> list[Installation]:
        """What failed, what is being built, and within each stage the longest."""
        if not most:
            return []
        rank = " ".join(f"WHEN '{stage}' THEN {n}" for n, stage in enumerate(_BY_INTEREST))
        ranked = f"WHERE build = ? ORDER BY CASE stage {rank} END, duration_s DESC, id LIMIT ?"
        return self._select(f"id IN (SELECT id FROM installations {ranked})", build_id, most)

    def _select(self, condition: str, *parameters: object) -> list[Installation]:
        """Dependencies come first."""
        found = []
        query = f"SELECT id, data FROM installations WHERE {condition} ORDER BY +id"
        for row in self._database.query(query, *parameters):
            found.append(_INSTALLATION.validate_json(row["data"]))
            found[-1].id = row["id"]
        return found


def _with_tests(states: Sequence[str]) -> str:
    return f"build = ? AND tests > '' AND tests IN ({marks(states)}) AND {_IS_STAGED}"


def _changing(each: Installation) -> Sequence[object]:
    data = _INSTALLATION.dump_json(each, exclude={"id"}).decode()
    duration_s = each.usage.duration_s if each.usage else 0
    return each.stage, each.job_id, each.batch, duration_s, each.tests, data
