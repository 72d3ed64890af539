"""A store from a backup, and jobs that were submitted after it."""

import shutil

import pytest

from tasks.admin.backup import back_up
from tasks.cleanup.purge import purge
from tests.support.bench import targets
from tools.slurm.client import BusyError
from tools.store.store import Store


def backed_up(bench):
    """A function that restores it."""
    (copy,) = back_up(bench.store.directory, bench.directory / "copy.sqlite")

    def restore():
        state = bench.store.directory
        shutil.rmtree(state)
        state.mkdir()
        shutil.copy(copy, state / "bot.sqlite")
        bench.store = Store(state)
        bench.start()

    return restore


@pytest.mark.parametrize("was", ["an event", "new", "waiting", "cancelled"])
def test_a_build_gets_its_job_back_and_no_second_one(bench, was):
    bench.comment("bot: build")
    if was != "an event":
        bench.run(bench.inbox)
    if was == "waiting":
        bench.scheduler.errors["submit"] = [BusyError("The quota is full.")]
        bench.run(bench.submitter)
    restore = backed_up(bench)
    bench.run(bench.inbox, bench.submitter)
    (before,) = bench.jobs
    (before.directory / "work").touch()
    assert "job id `1`" in bench.comments[-1]

    restore()
    if was == "cancelled":
        bench.comment("bot: cancel")
    bench.run(bench.inbox)
    bench.run(bench.submitter)

    (job,) = bench.jobs
    assert [job.ref] == list(bench.scheduler.jobs) and (job.directory / "work").exists()
    assert sum("job id `1`" in comment for comment in bench.comments) == 1
    bench.scheduler.show(job.ref, "RUNNING")
    bench.poll()
    assert bench.scheduler.cancelled == ["1"] * (was == "cancelled")


def test_packed_builds_are_left_alone(bench):
    bench.comment(targets(2, "pack:on"))
    bench.run(bench.inbox)
    restore = backed_up(bench)
    bench.run(bench.submitter, rounds=2)

    restore()
    bench.run(bench.submitter, rounds=2)

    assert bench.states == ["not submitted"] * 2 and len(bench.scheduler.jobs) == 1
    assert "job `1.1` has this directory" in bench.comments[-1]
    assert list(purge(bench.config, 0, dry_run=False)) == []
    assert all((job.directory / "_bot_job1.metadata").exists() for job in bench.jobs)


@pytest.mark.parametrize("was_surveyed", [False, True])
def test_the_jobs_of_a_graph_keep_their_directories_and_what_is_staged(graph, was_surveyed):
    graph.configure(easybuild={"max_jobs": 2})
    if was_surveyed:
        graph.survey({"Base": [], "Lib": ["Base"], "App": ["Lib"]})
        graph.store.pause.begin("So that App is not submitted yet")
        graph.finish("Base")
        graph.finish("Lib")
        graph.store.pause.end()
    else:
        graph.comment("bot: build")
        graph.run(graph.inbox)
    restore = backed_up(graph)
    graph.go()
    (job,), jobs = graph.live.values(), len(graph.scheduler.jobs)
    in_use = job.directory / "work", graph.build.staging.directory / "work"
    for path in in_use:
        path.touch()

    restore()
    graph.go()

    assert graph.results == ["failed" if was_surveyed else "not submitted"]
    assert list(purge(graph.config, 0, dry_run=False)) == []
    assert all(path.exists() for path in in_use) and len(graph.scheduler.jobs) == jobs
