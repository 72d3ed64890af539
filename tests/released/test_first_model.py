"""Versions 1 and 2 kept everything in one kind of row. Each value of it is found in the records.

A field that is neither found nor in one of the lists of what is dropped fails the test.
"""

import html
import json

import pytest
from pydantic import TypeAdapter

from tests.released.kept import CONFIG, MID_FLIGHT, STORES, database, query, rows_in
from tools.comments.job_comment import job_comment
from tools.comments.outcome import job_headline
from tools.comments.status_table import date
from tools.model import Kind
from tools.store.store import Store

DUMPS = {name: (STORES / name / "bot.sql").read_text() for name in ("1.0.0", "1.1.0")}
DUMPS |= {name: site["store"] for name, site in MID_FLIGHT.items()}


def same(names, old="", new=""):
    return {old + name: new + name for name in names.split()}


IN_BUILD = {
    **same("owner target directory source token created_at asked_at is_outdated new_base"),
    **same("easyconfigs warnings unconcerned", new="change."),
    **same("artefacts checksums charts reproduce advice regressions", "report.", "report."),
    **same("plot_url log_url", "report.", "comment."),
    "pr": "origin",
    "wishes": "overrides",
    "more_easyconfigs": "change.more",
    "cancelled_by": "cancel.by",
    "comment_id": "comment.id",
    "comment_url": "comment.url",
    "report.plot_wanted": "comment.wants_plot",
    "report.log_wanted": "comment.wants_log",
}
IN_GRAPH = {
    **same("installpath hook_options hook_removed is_surveyed", "plan.", "staging."),
    **same("installed test_only", "plan.", "staging."),
    **same("software_dir modules_dir against", "plan.", "staging.first_format."),
    "plan.staging": "staging.directory",
    "plan.problem": "staging.cause.story",
    "options": "staging.options",
}
IN_JOB = {
    **same("directory state not_before failed_tries attempt options pack link pending_reason"),
    **same("progress record"),
    **same("script sizing is_unsized profiler pack_event merge_job merge_job_tried", new="setup."),
    **same("after surveys builds_all is_parallel", "part.", "work."),
    **same("verdict ending usage test_verdict disk_was_full survived_kill", "report.", "report."),
    **same("artefacts checksums stopped_at causes easyconfigs next_step", "report.", "report."),
    **same("regressions notes", "report.", "report."),
    "part.of": "build_id",
    "part.retry": "report.retry",
    "easyconfigs": "work.named",
    "graph": "work.estimate",
    "job": "ref",
    "cancelled_by": "cancel.by",
    "refusal": "problem.text",
    "explanation": "problem.explanation",
    "hook_timed_out": "problem.is_hook_timeout",
    "line": "wait.line",
    "waits_for": "wait.reason",
    "waits_since": "wait.since",
    "submitted_at": "times.sbatch",
    "over_since": "times.seen_over",
}
IN_INSTALLATION = {
    **same("easyconfig needs reason module directory key software digest stage"),
    **same("start cores granted_cores granted_bytes", new="usage."),
    "peak_bytes": "usage.peak_rss_bytes",
    "part": "job_id",
}

# The first lines of a comment are made from app.cfg and the records.
DROPPED = {"header"}
DROPPED_OF_GRAPH = {
    # Copies of what its first job has.
    *("job", "link", "submitted_at", "waits_for"),
    # These are worked out from its jobs and installations whenever they are needed.
    *("progress", "report.easyconfigs", "plan.totals", "plan.queue_wait_s", "plan.failed_parts"),
    # It is always `off`, since only its jobs are profiled.
    "profiler",
    # The time of its next look. After the upgrade, every open build is looked at.
    "not_before",
}
DROPPED_OF_PART = {
    # Copies of what its graph has.
    *("pr", "owner", "target", "source", "wishes", "asked_at"),
    # For a comment of its own, which it never had. A graph's picture is drawn from the profiles.
    *("token", "created_at", "report.charts", "report.reproduce"),
    *("report.plot_wanted", "report.log_wanted"),
}
# The first was never read back. The second served to choose what shares a job.
DROPPED_OF_INSTALLATION = {"subdir", "expected_s"}
# A graph's picture is drawn from the profiles.
DROPPED_OF_FAILURE = {"charts", "plot"}


def at(value, path):
    for name in path.split("."):
        value = value.get(name) if value else None
    return value


def holds(present, stored):
    """Fields may have been added, and an empty one may have become another kind of empty."""
    if isinstance(stored, dict):
        return all(holds((present or {}).get(name), value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(present or ()) == len(stored) and all(map(holds, present or (), stored))
    return (present or None) == (stored or None)


def plain(record):
    """As JSON, with a failure's kind in the words that were stored."""

    def worded(each):
        return each | {"kind": str(Kind(each["kind"]))} if each.get("kind") else each

    return json.loads(TypeAdapter(type(record)).dump_json(record), object_hook=worded)


class Old:
    """It remembers which of its fields have been looked for."""

    def __init__(self, data, dropped):
        self.data, self._seen = data, set(dropped)

    def __getitem__(self, path):
        self._seen.add(path)
        return at(self.data, path)

    def find_in(self, record, places):
        for old, new in places.items():
            assert not self[old] or holds(at(plain(record), new), self[old]), old

    def left(self, data=None, prefix=""):
        for name, value in (data or self.data).items():
            if value and prefix + name not in self._seen:
                is_group = isinstance(value, dict)
                yield from self.left(value, f"{prefix}{name}.") if is_group else [prefix + name]


def find_job(old, job):
    old.find_in(job, IN_JOB)
    times = job.times
    assert (old["requeues"], old["told_of_pause"]) == (len(times.requeues), bool(times.paused))
    assert not old["cancelled_because"] or old["cancelled_because"] in str(job_headline(job))
    known = {"submitted": [times.queued], "released": [times.released], "running": times.starts}
    known |= {"requeued": times.requeues, "finished": [times.ended], "test result": [times.ended]}
    for row in old["rows"]:
        assert row["status"].endswith("uploaded") or date(row["at"]) in map(
            date, known[row["status"]]
        )
    if not job.report:
        return
    report, texts = plain(job.report), {row["status"]: row["text"] for row in old["rows"]}
    assert texts["finished"] == report["description"]
    assert texts["test result"] == report["test_description"]
    assert old["report.excerpts"] == [e for cause in report["causes"] for e in cause["excerpts"]]
    usual = {each["easyconfig"]: each["usual"] for each in report["easyconfigs"] if each["usual"]}
    assert old["report.earlier"] == usual
    advised = [each.option[2:].partition("=")[0] for each in job.report.advice if each.option]
    assert (old["report.advised"] or []) == advised or "advised" not in old.data["report"]
    # The last line said how to ask for those options. A graph's report says that for all its jobs.
    lines = old["report.advice"][: -1 if old["report.advised"] else None]
    assert lines == [each.text for each in job.report.advice]


def find_build(old, build):
    old.find_in(build, IN_BUILD)
    assert build.is_open == (old["state"] not in ("finished", "not submitted"))
    refusals = [row for row in old["rows"] if row["status"].startswith("not ")]
    for row, deploy in zip(refusals, [e for e in build.deploys if e.problem], strict=True):
        assert html.unescape(row["text"]).endswith(deploy.problem)


def find_graph(old, build, store):
    old.find_in(build, IN_GRAPH)
    jobs, report = store.jobs.of(build.id), build.report
    made = jobs[: old["plan.parts_made"]]
    assert {job.name: job.id for job in made}.items() >= old["plan.jobs"].items()
    assert store.jobs.open_ids(build.id) & {job.id for job in made} == set(old["plan.open_parts"])
    # Once the survey has replaced the estimate, nobody sees that any more.
    assert holds(plain(jobs[0].work.estimate), old["graph"]) or build.staging.is_surveyed
    # An open graph's notes are about its retries, and its report makes them from those jobs.
    retried = [job for job in jobs if job.attempt]
    assert (
        holds(report.notes, old["plan.notes"]) if report else len(retried) == len(old["plan.notes"])
    )
    if report:
        results = {"SUCCESS": "built", "FAILURE": "failed", "UNKNOWN": "up to date"}
        assert report.ended_as == (old["report.ending"] or results[old["report.verdict"]])
        assert report.ended_at == old["over_since"]
        # What follows a success depends on how the build stands by now.
        assert report.next_step == old["report.next_step"] or report.ended_as != "failed"
    failures = {each["easyconfig"]: each for each in old["plan.failures"]}
    for data, new in zip(old["plan.installations"], store.installations.of(build.id), strict=True):
        find_installation(Old(data, DROPPED_OF_INSTALLATION), new, store)
        assert all(new in store.installations.needing(build.id, name) for name in new.needs)
        if new.easyconfig in failures:
            failure = Old(failures.pop(new.easyconfig), DROPPED_OF_FAILURE)
            failure.find_in(new.cause, same("easyconfig excerpts next_step kind line"))
            assert (failure["part"], failure["was_killed"]) == (new.job_id, bool(new.cause.ending))
            assert not list(failure.left())
            assert not report or new.cause in report.causes
    assert not failures


def find_installation(old, new, store):
    if new.stage == "waiting":  # these were left over from an attempt that has died
        for name in "job", "start", "end", "cores", "granted_cores", "peak_bytes", "granted_bytes":
            old.data[name] = None
    old.find_in(new, IN_INSTALLATION | {"job": "job_name"})
    assert not old["end"] or new.usage.end == pytest.approx(old["end"], abs=1e-3)
    told = new.cause.story or new.cause.words if new.cause else new.blocked_by
    assert old["problem"] == told
    assert not old["attempt"] or holds(plain(store.jobs.get(new.job_id).attempt), old["attempt"])
    assert not list(old.left())


@pytest.fixture(params=DUMPS)
def upgraded(request, tmp_path):
    """The old rows by their ids, and the store."""
    path = database(DUMPS[request.param], tmp_path / "bot.sqlite")
    rows = query(path, "SELECT id, state, not_before, data FROM builds")
    old = {n: json.loads(data) | {"state": state, "not_before": t} for n, state, t, data in rows}
    return old, Store(tmp_path)


def test_every_stored_value_is_found(upgraded):
    rows, store = upgraded

    for number, data in rows.items():
        if data.get("part"):
            # A survey has no estimate of its own, and gets that of its graph.
            data["graph"] = data["graph"]["builds"] and data["graph"]
            old = Old(data, DROPPED | DROPPED_OF_PART)
            find_job(old, job := store.jobs.get(number))
            assert old["warnings"] == job.warnings
        elif data.get("plan"):
            old = Old(data, DROPPED | DROPPED_OF_GRAPH)
            find_build(old, build := store.builds.get(number))
            find_graph(old, build, store)
        else:
            old = Old(data, DROPPED)
            find_build(old, store.builds.get(number))
            find_job(old, store.jobs.get(number))
        assert not list(old.left())


def test_a_comment_gets_the_rows_that_it_has_had(upgraded):
    """A row is known by its time and status, so any other would be added beside the old one."""
    rows, store = upgraded

    for number in (number for number, data in rows.items() if not data.get("part")):
        records = store.records(store.builds.get(number))
        found = rows_in(job_comment(CONFIG, records)) if records.job.ref else []
        assert found == [(date(e["at"]), e["status"]) for e in rows[number]["rows"]]
