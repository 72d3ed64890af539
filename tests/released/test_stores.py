"""What a release stored opens, whole, in this version. See scripts/dev/keep-store."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from eessi_bot import list_records
from tools.comments.job_comment import job_comment
from tools.model import Build, JobState, PullRef
from tools.profile.phases import by_easyconfig
from tools.profile.samples_file import read_samples
from tools.runs.directory import Run
from tools.runs.results import Results
from tools.store.store import Store

pytestmark = pytest.mark.parametrize(
    "kept", sorted(Path(__file__).with_name("stores").iterdir()), ids=lambda path: path.name
)


def restored(kept, name, directory):
    with closing(sqlite3.connect(directory / f"{name}.sqlite")) as database:
        database.executescript((kept / f"{name}.sql").read_text())
    return directory / f"{name}.sqlite"


def holds(present, stored):
    """Whether every stored value is still there. Fields may have been added."""
    if isinstance(stored, dict):
        return all(key in present and holds(present[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(present) == len(stored) and all(map(holds, present, stored))
    return present == stored


def test_every_build_is_read_whole_and_still_makes_its_comment(kept, tmp_path):
    with closing(sqlite3.connect(restored(kept, "bot", tmp_path))) as database:
        stored = [json.loads(data) for (data,) in database.execute("SELECT data FROM builds")]

    builds = Store(tmp_path).builds.in_states(*JobState)

    assert [build.state for build in builds[:6]] == [
        *3 * ["finished"],
        *2 * ["queued"],
        "not submitted",
    ]
    assert holds(TypeAdapter(list[Build]).dump_python(builds, mode="json"), stored)
    died, retried, broken, packed, *_ = map(job_comment, builds[:6])
    assert "**Out of memory** while building `Hungry-1.0`" in died
    assert "Attempt 2 of 3" in retried
    assert "undeclared" in broken
    assert "one of 2 builds" in packed
    for graph in (each for each in builds if each.plan):
        assert "2 built" in job_comment(graph) and "|installed|" in job_comment(graph)
        assert "installs it" not in job_comment(graph)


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
    assert kinds - {"summary"} == {"reply", "react", "job_comment", "commit_status"}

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
