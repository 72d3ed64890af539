"""A graph's ways through failures, with a fake scheduler. Its jobs' files are written here."""

import json
from dataclasses import replace

import pytest

from tasks.intake.events import event_queue
from tests.support.easystacks import listing
from tools.builder import mounted
from tools.common.errors import BotError
from tools.forge.events import Closed
from tools.slurm.client import BusyError


def test_no_more_than_max_jobs_are_with_slurm_and_it_orders_them(graph):
    graph.configure(easybuild={"max_jobs": 3})
    graph.survey()
    assert {name: graph.after(name) for name in graph.live} == {
        "Base": [],
        "Left": ["Base"],
        "Right": ["Base"],
    }

    graph.finish("Base")
    assert graph.after("App") == ["Left", "Right"]
    for name in "Left", "Right", "App":
        graph.finish(name)

    assert graph.results == ["built"]
    assert len(graph.scheduler.jobs) == 5
    (comment,) = graph.comments
    assert "job id `1`" in comment


@pytest.mark.parametrize(("state", "goes_on"), [("COMPLETED", True), ("FAILED", False)])
def test_a_job_does_not_wait_for_the_report_of_one_that_completed(graph, state, goes_on):
    graph.configure(easybuild={"max_jobs": 2})
    graph.survey({"Base": [], "Lib": ["Base"], "App": ["Lib"]})
    graph.store.pause.begin("So that App is not submitted yet")
    graph.finish("Base")
    graph.end(graph.live["Lib"], state)
    graph.store.pause.end()

    graph.run(graph.submitter)

    assert list(graph.live) == ["App"] * goes_on
    assert (graph.build.directory / "_bot_jobs/3").exists() == goes_on


def test_a_full_quota_holds_the_rest_back_in_order(graph):
    graph.configure(easybuild={"max_jobs": 2})
    graph.survey()
    graph.scheduler.errors["submit"] = [BusyError("The quota is full.")] * 100

    graph.finish("Base")
    graph.finish("Left")
    assert not graph.live
    graph.scheduler.errors["submit"].clear()
    graph.go()

    assert (graph.after("Right"), graph.after("App")) == ([], ["Right"])
    assert len(graph.comments) == 1


def test_a_pause_holds_the_graph(graph):
    graph.configure(easybuild={"max_jobs": 2})
    graph.survey()
    graph.store.pause.begin("Maintenance")
    graph.finish("Base")
    assert list(graph.live) == ["Left"]

    graph.store.pause.end()
    graph.go()
    assert list(graph.live) == ["Left", "Right"]


def test_what_comes_after_a_retried_job_is_submitted_again(graph):
    graph.configure(sizing={"mode": "apply", "max_retries": 1})
    graph.survey()
    graph.finish("Base")
    right = graph.live["Right"].ref

    graph.finish("Left", "OUT_OF_MEMORY", Left="failed")
    assert graph.after("App") == ["Right", "Left"]
    assert graph.live["Right"].ref == right
    assert graph.live["Left"].attempt.number == 2

    graph.finish("Left", "OUT_OF_MEMORY", Left="building")
    graph.finish("Right")
    assert graph.stages == {"Base": "built", "Left": "failed", "Right": "built", "App": "blocked"}
    assert "`Left` failed: out of memory" in graph.comments[0]


def test_slurm_may_cancel_a_later_job_before_the_bot_knows_why(graph):
    graph.configure(sizing={"mode": "apply"})
    graph.survey({"Base": [], "App": ["Base"]})
    graph.scheduler.show(graph.live["App"].ref, "CANCELLED", node_list=None)
    graph.poll()
    graph.go()

    graph.finish("Base", "TIMEOUT", Base="building")

    assert graph.after("App") == ["Base"]


def test_a_job_that_an_admin_cancels_is_not_submitted_again(graph):
    graph.survey()
    graph.finish("Base")
    graph.scheduler.show(graph.live["Left"].ref, "CANCELLED", node_list=None)
    graph.poll()
    graph.go()
    graph.settle_cancels()
    graph.finish("Right")

    assert graph.stages == {"Base": "built", "Left": "failed", "Right": "built", "App": "blocked"}
    assert len(graph.scheduler.jobs) == 5


def test_a_job_that_can_never_start_is_not_left_in_the_queue(graph):
    graph.survey({"Base": [], "App": ["Base"]})
    graph.scheduler.show(graph.live["Base"].ref, "PENDING", {"reason": "PartitionTimeLimit"})
    graph.poll()
    graph.go()
    graph.settle_cancels()
    graph.settle_cancels()

    assert not graph.live
    assert "`Base` failed: its job could never start: its `--time` is above" in graph.comments[0]


def test_a_rejected_job_fails_alone(graph):
    graph.configure(easybuild={"max_jobs": 2})
    graph.survey({"A": [], "B": [], "C": ["A"], "D": ["C"]})
    graph.scheduler.errors["submit"] = [BotError("Slurm rejected the job.", detail="No such QOS")]
    graph.finish("A")
    graph.finish("B")

    assert graph.stages == {"A": "built", "B": "built", "C": "failed", "D": "blocked"}
    (comment,) = graph.comments
    assert "No such QOS" in comment


def test_a_rejected_first_job_is_the_builds(graph):
    graph.scheduler.errors["submit"] = [BotError("Slurm rejected the job.", detail="No such QOS")]
    graph.comment("bot: build")
    graph.go()

    assert graph.states == ["not submitted"]
    (reply,) = graph.comments
    assert "**No job**" in reply
    assert "No such QOS" in reply


def test_with_a_slow_queue_jobs_are_shared_and_a_failure_stops_only_what_needs_it(
    graph, monkeypatch
):
    monkeypatch.setattr("tasks.builder.survey.queue_wait_s", lambda *_: 3600)
    graph.survey()
    assert list(graph.live) == ["Base Left Right App"]

    graph.finish("Base Left Right App", "FAILED", Base="built", Left="failed", Right="built")

    assert graph.stages == {"Base": "built", "Left": "failed", "Right": "built", "App": "blocked"}
    assert graph.results == ["failed"]


def test_after_long_waits_the_first_job_builds_it_all(graph):
    graph.comment("bot: build")
    graph.go()
    graph.end(graph.live[""], "FAILED", None, submit=1000, start=5000, cpus=1)
    graph.go()

    graph.comment("bot: retry")
    graph.go()

    assert graph.live["App-1.0.eb"].work.builds_all


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"easystacks/stack.yml": "easyconfigs: []\n"}, "**Nothing to build**"),
        ({"easystacks/more.yml": "easyconfigs: B\n"}, "Broken easystack: `easystacks/more.yml:1`"),
        (listing("App", App="{prefix: /}"), "the option `prefix` is refused"),
    ],
)
def test_without_anything_to_build_there_is_no_job(graph, files, said):
    graph.push(files)
    graph.comment("bot: build")
    graph.go()

    (reply,) = graph.comments
    assert said in reply
    assert graph.states == ["not submitted"]
    assert not graph.scheduler.jobs


def test_the_files_of_a_job_are_waited_for_but_it_is_not_submitted_again(graph):
    graph.survey({"App": []})
    graph.end(graph.live["App"])
    graph.go()
    assert graph.results == ["running"]

    graph.backdate("times.seen_over")
    graph.go()

    assert len(graph.scheduler.jobs) == 2
    assert "can't see the files that it wrote" in graph.comments[0]


def test_what_a_missing_easyconfig_blocks_has_not_failed(graph):
    graph.configure(easybuild={"max_jobs": 1})
    graph.comment("bot: build")
    graph.go()
    staging = graph.build.staging.directory
    one = {"reason": "added", "module": "", "key": "", "directory": str(staging / "0"), "needs": []}
    builds = [
        one | {"easyconfig": "Lib", "problem": "gone"},
        one | {"easyconfig": "App", "needs": ["Lib"]},
    ]
    (staging / "plan.json").write_text(json.dumps({"builds": builds}))
    graph.end(*graph.live.values(), "FAILED", "FAILURE")
    graph.go()

    assert graph.stages == {"Lib": "failed", "App": "blocked"}


def test_closing_the_pull_request_stops_the_graph_and_moves_all_its_jobs(graph, monkeypatch):
    graph.survey()
    closed = replace(graph.forge.pull_request(graph.forge.ref), is_open=False)
    monkeypatch.setattr(graph.forge, "pull_request", lambda _: closed)
    graph.store.inbox.add("close", Closed(graph.forge.ref, "bob"))
    cleaner = event_queue(graph.bot, ("closed",))

    graph.run(cleaner)
    graph.go()
    graph.settle_cancels()
    graph.run(cleaner)

    assert "since the pull request was closed" in graph.comments[0]
    moved = graph.store.jobs.of(graph.build.id)
    assert all(
        each.directory.is_relative_to(graph.config.trash_bin_dir) for each in [graph.build, *moved]
    )
    assert [each.ref.id for each in moved if each.cancel] == [*"2345"]
    assert all(each.link.is_dir() for each in moved)


@pytest.mark.parametrize("start", ["NaN", "1e999", "-1", '"soon"'])
def test_nonsense_from_a_job_fails_that_easyconfig_alone(graph, start):
    graph.survey({"Left": [], "Right": []})
    job, staging = graph.live["Left"], graph.build.staging.directory
    (staging / "Left").mkdir()
    (staging / "Left.json").write_text(f'{{"state": "built", "part": {job.id}, "start": {start}}}')
    graph.end(job, "COMPLETED", "SUCCESS")

    graph.finish("Right")

    assert graph.stages == {"Left": "failed", "Right": "built"}
    assert "an invalid result" in graph.comments[0]
    assert not (staging / "Left").exists()


def test_a_build_for_another_cpu_stays_out_of_a_shared_stack(graph, tmp_path):
    graph.configure(easybuild={"installpath": tmp_path / "apps"})

    graph.comment("bot: build on:arch=zen for:arch=x86_64/intel/haswell")
    graph.go()

    assert "would go into the stack of the node type" in graph.comments[-1]
    assert not graph.scheduler.jobs


def test_a_refusal_for_the_admin_comes_without_logs_or_blame(graph):
    graph.comment("bot: build")
    graph.go()
    refusal = {"problem": "An admin has to add it", "kind": "SITE"}
    (graph.build.staging.directory / "plan.json").write_text(json.dumps(refusal))
    graph.end(graph.live[""], "FAILED")
    graph.go()

    (comment,) = graph.comments
    assert "An admin has to add it" in comment
    assert "After that, `bot: retry" in comment
    assert "Reproduce" not in comment


def test_a_second_accelerator_stays_out_of_the_stack_of_the_first(graph, tmp_path):
    graph.configure(easybuild={"installpath": tmp_path / "{arch}"})
    mounted.remember(graph.store.directory, tmp_path / "x86_64/generic", (), "nvidia/cc80")

    graph.comment("bot: build on:arch=zen for:arch=x86_64/generic,accel=nvidia/cc90")
    graph.go()

    assert "would go into a stack for `nvidia/cc80`" in graph.comments[-1]


def test_what_a_fresh_build_has_rejected_is_not_reused_later(graph):
    def offered(command):
        graph.comment(command)
        graph.go()
        return list(
            json.loads((graph.build.staging.directory / "settings.json").read_text())["reusable"]
        )

    graph.survey({"App": []})
    graph.finish("App")

    assert offered("bot: build") == ["App"]
    assert offered("bot: build fresh:on") == offered("bot: build") == []
