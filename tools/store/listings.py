"""What lists filter by and charts add up: one narrow row beside each build, and its waste."""

from collections.abc import Iterator
from dataclasses import fields
from operator import attrgetter

from tools.model import Amounts, Build, Cause, Job, Kind, Origin, Result, amounts_of
from tools.store.database import Database
from tools.store.origins import IS_ORIGIN, columns_of
from tools.store.waste import waste_of

AMOUNTS = [each.name for each in fields(Amounts)]


def result_column(require_tests: bool) -> str:
    """There are two, since an admin may change that setting at any time."""
    return "result" if require_tests else "result_without_tests"


class Listings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def update(self, build: Build, first_job: Job) -> None:
        words = list(_words(build, first_job))
        for name, kind, ending in self._database.query(
            "SELECT easyconfig, json_extract(data, '$.cause.kind'),"
            " json_extract(data, '$.cause.ending') FROM installations WHERE build = ?",
            build.id,
        ):
            words += [name, kind and str(Kind(kind)), ending]
        self._database.execute(
            "INSERT INTO listings (build, repo, pr, node_type, result, result_without_tests,"
            " ended_at, words) VALUES (?, ?, ?, ?, ?5, ?6, ?7, ?8) ON CONFLICT (build) DO UPDATE"
            " SET result = ?5, result_without_tests = ?6, ended_at = ?7, words = ?8",
            *(build.id, *columns_of(build.origin)[:2], build.target.node_type),
            *(build.result(require_tests=True), build.result(require_tests=False)),
            # Totals are of the builds that have had a job.
            build.report.ended_at
            if build.report and first_job.ref and not build.only_compares
            else None,
            " ".join(dict.fromkeys(filter(None, words))).casefold(),
        )

    def add_cause(self, build_id: int, cause: Cause) -> None:
        """So that a search finds a failure while the rest of its build goes on."""
        self._database.execute(
            "UPDATE listings SET words = words || ' ' || ?1"
            " WHERE build = ?2 AND NOT instr(words, ?1)",
            *(cause.words, build_id),
        )

    def charge(self, job: Job) -> None:
        """Add a job that has just been reported to its build's amounts."""
        sums = ", ".join(f"{name} = {name} + ?" for name in AMOUNTS)
        amounts = attrgetter(*AMOUNTS)(amounts_of(job))
        self._database.execute(
            f"UPDATE listings SET {sums} WHERE build = ?", *amounts, job.build_id
        )
        for share in waste_of(job):
            self._database.execute(
                "INSERT INTO waste VALUES (?, ?, ?3, ?4, ?5) ON CONFLICT (build, software)"
                " DO UPDATE SET idle_core_s = idle_core_s + ?3, unused_byte_s = unused_byte_s + ?4,"
                " lost_core_s = lost_core_s + ?5",
                *(job.build_id, *share),
            )

    def amounts(self, build_id: int) -> Amounts:
        query = f"SELECT {', '.join(AMOUNTS)} FROM listings WHERE build = ?"
        return Amounts(*self._database.query(query, build_id)[0])

    def core_s_of(self, origin: Origin) -> float:
        builds = f"SELECT id FROM builds WHERE {IS_ORIGIN}"
        query = f"SELECT total(core_s) FROM listings WHERE build IN ({builds})"
        return float(self._database.query(query, *columns_of(origin))[0][0])

    def counts(self, require_tests: bool, *results: Result) -> dict[Result, int]:
        """By an index. Only a failed build's result can depend on its tests."""

        def count(condition: str, result: Result) -> int:
            query = f"SELECT count(*) FROM listings WHERE result = ? {condition}"
            return int(self._database.query(query, result)[0][0])

        found = {each: count("", each) for each in results}
        if not require_tests and {Result.BUILT, Result.FAILED} <= found.keys():
            excused = count("AND result_without_tests != result", Result.FAILED)
            found[Result.BUILT] += excused
            found[Result.FAILED] -= excused
        return found


def _words(build: Build, job: Job) -> Iterator[str]:
    """What people may paste to find it. The colon lets a search ask for a whole number."""
    target = build.target
    yield "sync" * bool(build.sync)
    yield from (build.owner, f"{build.origin}:", str(target), target.node_type)
    yield f"{target.arch} {target.node_arch}".replace("/", "-")
    yield from (build.source.base_branch, build.source.head_sha) if build.source else ()
    yield from (*build.change.easyconfigs, *job.work.easyconfigs)
    if job.report:
        yield from (each.easyconfig for each in job.report.easyconfigs)
        yield job.report.ending or ""
    if build.report:
        yield "tests failed" * build.report.have_tests_failed
        yield "installed" * build.is_deployed("install")
        for cause in build.report.causes:
            yield from (cause.words, str(cause.kind or ""), cause.easyconfig)
