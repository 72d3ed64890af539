"""What a release stored opens, whole, in this version. See scripts/dev/keep-store."""

import json

import pytest
from pydantic import TypeAdapter

from eessi_bot import list_records
from tasks.bot import Bot
from tasks.stack.log import entries
from tests.released.kept import CONFIG, RELEASES, database, query
from tools.comments.job_comment import job_comment
from tools.model import PullRef
from tools.profile.phases import by_easyconfig
from tools.profile.samples_file import read_samples
from tools.runs.directory import Run
from tools.runs.results import Results
from tools.store.store import Store

pytestmark = pytest.mark.parametrize("kept", RELEASES, ids=lambda path: path.name)


def restored(kept, name, directory):
    return database((kept / f"{name}.sql").read_text(), directory / f"{name}.sqlite")


def holds(present, stored):
    """Whether every stored value is still there. Fields may have been added."""
    if isinstance(stored, dict):
        return all(key in present and holds(present[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(present) == len(stored) and all(map(holds, present, stored))
    return present == stored


def test_every_record_is_read_whole(kept, tmp_path):
    """A store from before version 3 is upgraded first; test_first_model.py checks that step."""
    path = restored(kept, "bot", tmp_path)
    if query(path, "PRAGMA user_version") < [(3,)]:
        Store(tmp_path)
    tables = "builds", "jobs", "installations"
    stored = {table: query(path, f"SELECT id, data FROM {table}") for table in tables}

    store = Store(tmp_path)

    assert len(stored["builds"]) >= 6
    for table in tables:
        for number, data in stored[table]:
            record = getattr(store, table).get(number)
            assert holds(
                TypeAdapter(type(record)).dump_python(record, mode="json"), json.loads(data)
            )


def test_every_build_still_makes_its_comment(kept, tmp_path):
    path, store = restored(kept, "bot", tmp_path), Store(tmp_path)

    builds = [
        store.builds.get(number) for (number,) in query(path, "SELECT id FROM builds ORDER BY id")
    ]

    results = [build.result(require_tests=True) for build in builds]
    assert results[:6] == ["failed", "built", "failed", "waiting", "waiting", "not submitted"]
    died, retried, broken, packed, _, *graphs = (
        job_comment(CONFIG, store.records(build, 10)) for build in builds if build is not builds[5]
    )
    assert "**Out of memory** while building `Hungry-1.0`" in died
    assert "Attempt 2 of 3" in retried
    assert "undeclared" in broken
    assert "one of 2 builds" in packed
    assert len(graphs) == {"1.0.0": 0, "1.1.0": 1}.get(kept.name, 4)
    for graph in graphs[:1]:
        assert "2 built" in graph and "|installed|" in graph and "installs it" not in graph
    for graph in graphs[1:2]:
        assert "it breaks the installed `App/1.0`" in graph


def test_the_stacks_log_has_what_was_installed(kept, tmp_path):
    path, store = restored(kept, "bot", tmp_path), Store(tmp_path)
    bot = Bot(lambda: CONFIG, store, None, None)
    builds = [store.builds.get(number) for (number,) in query(path, "SELECT id FROM builds")]
    installed = [
        (one.module, build.source.head_sha, build.pr, build.owner, one.live.by, one.live.at)
        for build in builds
        if build.is_deployed("install") and not build.sync
        for one in store.installations.of(build.id)
    ]

    whole = list(entries(bot, "", ["zen4"], "", ""))

    log = [each for each in whole if each.pull]
    of_syncs = [(each.action, each.module) for each in whole if not each.pull]
    assert of_syncs == [("rollback", "Tool/1.0"), ("install", "Tool/1.0")] * (kept.name >= "1.3")
    found = [(e.module, e.commit, e.pull, e.requested_by, e.approved_by, e.at) for e in log]
    assert found == installed[::-1] and len(log) == (0 if kept.name == "1.0.0" else 2)
    for each in log:
        assert each.approved_by and each in store.stack_log.current(each.stack)


def test_events_posts_and_measurements_are_read(kept, tmp_path):
    restored(kept, "bot", tmp_path)
    store = Store(tmp_path)
    deliveries = [row["delivery"] for row in store.database.query("SELECT delivery FROM events")]

    events = [store.inbox.find(delivery) for delivery in deliveries]
    assert {each.event.kind for each in events} - {"reviewed"} == {
        "commented",
        "head_arrived",
        "labeled",
        "closed",
    }
    outcomes = {each.kind for event in events for each in store.inbox.outcomes(event).values()}
    assert outcomes - {"answered"} == {"accepted", "refused"}
    assert store.inbox.head_arrivals(PullRef("centre/stack", 1))

    is_renamed = any(each.event.pr.repo == "centre/graph" for each in events)
    assert (store.repositories.present_name("centre/graph") == "centre/renamed") == is_renamed

    store.database.execute("UPDATE posts SET wanted = wanted + 1")
    kinds = set()
    while waiting := store.outbox.next_due():
        kinds.add(waiting.post.kind)
        store.outbox.mark_published(waiting)
    assert kinds - {"summary", "overall_status"} == {
        "reply",
        "react",
        "job_comment",
        "commit_status",
    }

    with store.measurements.history() as history:
        assert [each.killed_for_memory for each in history.of_software("Hungry", "zen4")] == [
            True,
            False,
        ]


def test_the_history_a_profile_and_a_run_are_read(kept, tmp_path):
    records = list_records(db=restored(kept, "history", tmp_path))
    assert [(each["state"], each["pr"]) for each in records][1:3] == [
        ("COMPLETED", 1),
        ("FAILED", 2),
    ]

    used = by_easyconfig(read_samples(kept / "profile.txt"))
    assert used[-1].easyconfig == "Hungry-1.0.eb"
    assert used[-1].peak_rss_bytes > 300_000_000

    for run in kept / "run", *kept.glob("compact-run"):
        results = Results(Run.open(run)).read(job_is_over=True)
        assert [each.state for each in results] == ["succeeded", "failed"]
