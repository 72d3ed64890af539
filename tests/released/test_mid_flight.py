"""This version finishes what 1.1.0 was in the middle of. See scripts/dev/keep-mid-flight."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from tasks.intake.events import event_queue
from tests.released.kept import rows_in, upgraded_bench
from tests.support.graph_bench import DIAMOND
from tools.model import LIVE

BEGUN = ["submitted", "released", "running"]
WHOLE = [*BEGUN, "finished", "test result"]


@pytest.fixture
def resume(tmp_path, monkeypatch):
    """Afterwards it checks what holds for every site: nothing is done twice, and no row is lost."""
    resumed = []

    def resume(name):
        resumed.extend(upgraded_bench(name, tmp_path, monkeypatch))
        return resumed[0]

    yield resume
    bench, kept = resumed
    assert max(Counter(job.directory for job in bench.scheduler.jobs).values(), default=1) == 1
    assert not bench.store.builds.open()
    for before, after in zip(kept["comments"], bench.comments, strict=False):
        assert rows_in(after)[: len(rows_in(before))] == rows_in(before)


def statuses(comment):
    return [status for _, status in rows_in(comment)]


def build_the_rest(graph):
    """Returns what each job was for, in the order of submission."""
    graph.go()
    order = []
    while graph.live:
        order.append(next(iter(graph.live)))
        for name in order[-1].split():
            write_outcome(graph, graph.live[order[-1]], name)
        graph.end(graph.live[order[-1]])
        graph.go()
        graph.settle_cancels()
    return order


def write_outcome(graph, job, name):
    """Unlike the bench's own, it finds a staged directory that is not called as its easyconfig."""
    (installation,) = graph.store.installations.named(job.build_id, [name])
    outcome = {"state": "built", "part": job.id, "start": 1, "end": 2}
    Path(f"{installation.directory}.json").write_text(json.dumps(outcome))


def end_all(bench):
    for job in bench.store.jobs.in_states(*LIVE):
        bench.end(job)
    bench.run(bench.reporter)


@pytest.mark.parametrize("name", ["survey_not_submitted", "survey_running"])
def test_a_graph_before_its_survey(resume, name):
    graph = resume(name)
    graph.go()
    assert graph.jobs[0].work.estimate.builds[0].easyconfig == "App-1.0.eb"

    graph.write_survey(DIAMOND)
    graph.end(graph.live[""])

    assert build_the_rest(graph) == list(DIAMOND)
    assert graph.results == ["built"] and len(graph.scheduler.jobs) == 5
    assert [statuses(each) for each in graph.comments] == [WHOLE]


def test_a_survey_that_has_ended_is_read(resume):
    graph = resume("survey_not_read")

    assert build_the_rest(graph) == list(DIAMOND)
    assert graph.results == ["built"]
    assert [statuses(each) for each in graph.comments] == [WHOLE]


def test_a_graph_with_an_easyconfig_in_every_stage(resume):
    graph = resume("every_stage")
    graph.go()
    assert graph.results == ["running"] and graph.after("Next") == ["Slow"]

    assert build_the_rest(graph) == ["Slow", "Next", "Last"]

    built = dict.fromkeys(["Base", "Slow", "Next", "Last"], "built")
    assert graph.stages == built | {"Bad": "failed", "Big": "failed", "Needy": "blocked"}
    assert graph.results == ["failed"] and len(graph.scheduler.jobs) == 7
    (comment,) = graph.comments
    assert statuses(comment) == WHOLE
    assert "`Bad` failed: compile error" in comment and "no luck" in comment
    assert "`Big` failed: out of memory after 15 min" in comment
    assert re.findall(r"can add `(Base[^`]*)`", comment) == ["Base-* = --mem=512M"]


def test_a_parallel_job(resume):
    graph = resume("parallel")
    (job,) = graph.live.values()

    for name in "Left", "Right", "App":
        write_outcome(graph, job, name)
    graph.end(job)
    graph.go()

    assert graph.stages == dict.fromkeys(DIAMOND, "built") and len(graph.scheduler.jobs) == 1
    assert [statuses(each) for each in graph.comments] == [WHOLE]


@pytest.mark.parametrize(
    ("name", "order"),
    [("retry_waiting_for_room", ["Left", "Right", "App"]), ("retry_decided", ["Base", "App"])],
)
def test_a_retry_gets_its_larger_request(resume, name, order):
    graph = resume(name)
    graph.go()
    graph.settle_cancels()

    assert build_the_rest(graph) == order

    retries = [job for job in graph.store.jobs.of(graph.build.id) if job.attempt]
    asked = {job.work.named[0]: graph.scheduler.jobs[job.ref]["mem"] for job in retries}
    assert asked == dict.fromkeys(order[:-1], "24G")
    assert graph.results == ["built"]
    assert [statuses(each) for each in graph.comments] == [WHOLE]


@pytest.mark.parametrize("name", ["cancel_asked", "cancel_passed_on"])
def test_a_cancel_reaches_every_job(resume, name):
    graph = resume(name)

    for job in graph.live.values():
        graph.scheduler.show(job.ref, "PENDING")
    graph.poll()
    assert graph.scheduler.cancelled == ["3", "4", "5"]
    graph.settle_cancels()

    assert graph.stages == dict.fromkeys(DIAMOND, "cancelled") | {"Base": "built"}
    assert graph.results == ["cancelled"] and len(graph.scheduler.jobs) == 5
    assert [statuses(each) for each in graph.comments] == [WHOLE, []]


def test_the_label_installs_a_staged_graph(resume, tmp_path):
    graph = resume("staged")

    graph.label()

    assert (tmp_path / "live/software/App/program").read_text() == "App"
    assert [each.live.by for each in graph.store.installations.of(1)] == ["alice", "alice"]
    assert [statuses(each) for each in graph.comments] == [[*WHOLE, "installed"]]


def test_a_refused_install_stays_refused(resume):
    graph = resume("install_refused")
    graph.bot.show(graph.build)

    refused = graph.build.refused_install
    assert refused.by == "alice" and refused.problem.startswith("The staged files of `App` have")
    assert graph.results == ["failed"]
    assert [statuses(each) for each in graph.comments] == [[*WHOLE, "not installed"], []]


def test_a_retry_reuses_what_a_failed_graph_has_built(resume):
    graph = resume("failed_graph")

    graph.comment("bot: retry")
    graph.go()

    settings = json.loads((graph.build.staging.directory / "settings.json").read_text())
    assert list(settings["reusable"]) == ["Base", "Slow", "Next", "Last"]
    # The old rows had the ids 1 to 8.
    assert (graph.build.id, graph.jobs[-1].id) == (9, 9)
    graph.end(graph.jobs[-1], "FAILED", None)
    graph.go()


@pytest.mark.parametrize(("name", "rows"), [("up_to_date", WHOLE), ("nothing_to_build", [])])
def test_a_build_without_work_has_passed(resume, name, rows):
    graph = resume(name)
    graph.bot.show_status(graph.build)
    graph.go()

    assert graph.results == [name.replace("_", " ")] and not graph.live
    assert graph.statuses["zen4/default"][0] == "success"
    assert [statuses(each) for each in graph.comments] == [rows]


def test_builds_keep_their_places_in_line(resume):
    bench = resume("in_line")
    bench.comment("bot: build")
    while bench.inbox():
        pass

    bench.run(bench.submitter, rounds=2)
    end_all(bench)

    assert [job.name for job in bench.jobs] == ["1", "2", "3"]
    assert [statuses(each) for each in bench.comments] == [[], WHOLE, WHOLE, WHOLE]
    assert "no longer waiting" in bench.comments[0]


def test_packed_builds_still_share_their_job(resume):
    bench = resume("packed")
    assert bench.store.jobs.in_same_allocation(bench.jobs[0]) == bench.jobs

    for job in bench.jobs:
        job.files.started.touch()
        job.files.done.write_text("0\n")
        job.files.result.write_text("[RESULT]\nstatus = SUCCESS\n")
    end_all(bench)

    assert [job.name for job in bench.jobs] == ["1.0", "1.1"] and bench.results == 2 * ["built"]
    assert [statuses(each) for each in bench.comments] == [WHOLE, WHOLE]


def test_a_pause_holds_and_is_not_announced_again(resume):
    bench = resume("paused")
    bench.run(bench.submitter)
    assert not bench.scheduler.jobs and len(bench.comments) == 1

    bench.store.pause.end()
    bench.run(bench.submitter)
    end_all(bench)

    assert [statuses(each) for each in bench.comments] == [[], WHOLE]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("not_reported", WHOLE),
        ("requeued", [*BEGUN, "requeued", *WHOLE[2:]]),
        ("taken_over", WHOLE),
    ],
)
def test_a_job_is_followed_to_its_report(resume, name, rows):
    bench = resume(name)
    (job,), submitted = bench.jobs, dict(bench.scheduler.jobs)

    bench.end(job, seen={"requeues": rows.count("requeued")})
    bench.run(bench.submitter, bench.reporter)

    assert bench.results == ["built"] and bench.scheduler.jobs == submitted
    (comment,) = bench.comments
    assert statuses(comment) == rows
    assert comment.startswith("New job on instance `old`") == (name == "taken_over")


def test_a_label_that_was_half_handled_uploads_only_the_rest(resume, tmp_path):
    bench = resume("half_uploaded")

    bench.run(event_queue(bench.bot, ("labeled",)))

    names = ["eessi-t0-1.tar.gz", "eessi-t1-1.tar.gz"]
    assert (tmp_path / "uploads").read_text().split() == names
    (listed,) = tmp_path.glob("jobs/*/pr_1/uploaded.txt")
    assert listed.read_text().split() == [f"1/{names[0]}", f"2/{names[1]}"]
    *comments, answer = bench.comments
    assert [statuses(each) for each in comments] == 2 * [[*WHOLE, "uploaded"]]
    assert "uploaded 2 artefacts" in answer
