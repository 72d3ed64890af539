"""The summary, the rule for a good target, and the hour's writes."""

import time
from types import SimpleNamespace

import pytest

from tasks.posts import budget, publish
from tasks.posts.publish import Publisher
from tests.support.bench import targets
from tools.forge import pace
from tools.forge.events import HeadArrived
from tools.store import outbox

NODES = {name: {"cpu_subdir": name} for name in ("za", "zb", "zc")}


@pytest.fixture
def three(bench):
    bench.settings["architecturetargets"] = {"node_type_map": NODES}
    bench.configure(buildenv={"default_targets": list(NODES)}, reports={"summary": "auto"})
    return bench


def summary(bench):
    bench.store.database.execute("UPDATE posts SET not_before = 0")
    (found,) = (each for each in bench.comments if "Summary by" in each)
    return found


def fail(bench, job, output):
    job.files.output.write_text(output)
    bench.end(job, "FAILED", "FAILURE", cpus=60)
    bench.run(bench.reporter)


def test_failures_with_one_cause_are_shown_once_and_only_they_are_built_again(three):
    three.submit()
    assert "0 of 3 targets built, 3 under way" in summary(three)
    for job in three.jobs[:2]:
        fail(three, job, f"/tmp/{job.id}/a.c:1:2: error: no luck\n")
    three.end(three.jobs[2])
    three.run(three.reporter)

    text = summary(three)
    assert "### ❌ 1 of 3 targets built, 2 failed" in text
    assert "**Compile error**<br>`za`, `zb`" in text
    assert text.count("no luck") == 1
    assert "`bot: build only:missing`" in text
    assert "2 core-hours" in text
    assert "|" not in text

    three.submit("bot: build only:missing")
    three.submit("bot: build only:missing")
    assert [each.target.arch for each in three.builds[3:]] == ["za", "zb"]
    assert any("Nothing is missing" in each for each in three.comments)


def test_a_newer_failure_undoes_a_success_in_the_status_too(three):
    three.end(three.submit("bot: build for:arch=za"))
    three.run(three.reporter)
    assert not any("Summary by" in each for each in three.comments)
    fail(three, three.submit("bot: build for:arch=za"), "no\n")

    three.submit("bot: status")

    (status,) = (each for each in three.comments if "|result|" in each)
    assert "0 of 3 targets built, 1 failed" in status
    assert "**Missing**: never tried<br>`zb`, `zc`" in status


def test_a_push_marks_what_is_outdated(three):
    three.submit()
    three.end(three.jobs[0])
    three.run(three.reporter)
    assert not any("Outdated" in each for each in three.comments)

    three.forge._head_sha = "f" * 40
    three.store.inbox.add("push", HeadArrived(three.forge.ref, "bob", "f" * 40, 1, opened=False))
    three.run(three.inbox)

    assert "on this base branch<br>`za`, `zb`, `zc`" in summary(three)
    assert sum("🕓 **Outdated**: the pull request has" in each for each in three.comments) == 3


def test_a_killed_job_and_failed_tests_are_shown_as_such(three):
    three.submit()
    killed, tested, _ = three.jobs
    tested.files.test.write_text("[TEST]\nstatus = FAILURE\ncomment_description = 5%% failed\n")
    three.end(killed, "TIMEOUT", None)
    three.end(tested)
    three.run(three.reporter)

    assert "❌ **Built, but the tests failed**<br>`zb`" in summary(three)
    assert "**Time limit**<br>`za`" in summary(three)
    assert not any("UNKNOWN" in each for each in three.comments if "time limit;" in each)
    assert any("|5% failed|" in each for each in three.comments)


def test_a_command_that_names_this_instance_learns_why_nothing_matches(three):
    three.comment("bot: build for:arch=nope")
    three.comment("bot: build instance:eessi-bot for:arch=nope")
    three.run(three.inbox)

    (reply,) = three.comments
    assert "No node type here matches" in reply


def test_with_few_writes_left_answers_and_the_summary_still_get_through(bench, monkeypatch, caplog):
    clock = SimpleNamespace(now=time.time())
    fake = SimpleNamespace(time=lambda: clock.now, monotonic=lambda: clock.now)
    for module in pace, budget, publish, outbox:
        monkeypatch.setattr(module, "time", fake)
    bench.configure(reports={"summary": "auto"})
    writes = []

    def publish_for(seconds):
        """Each time as a bot that has just started."""
        publisher, until = Publisher(bench.bot, pace.Pace()), clock.now + seconds
        while clock.now < until:
            clock.now += 0.01 if publisher.step() else 0.5

    for name in "create_comment", "edit_comment":
        real = getattr(bench.forge, name)
        monkeypatch.setattr(bench.forge, name, lambda *a, real=real: writes.append(1) or real(*a))
    bench.submit(targets(4))
    for number in range(430):
        bench.bot.reply(bench.forge.ref, str(number), "An answer.")
    publish_for(600)
    for job in bench.jobs:
        bench.end(job)
    bench.run(bench.reporter)
    bench.submit("bot: help")
    publish_for(5)

    assert "Commands for" in bench.forge.comments(bench.forge.ref)[-1].body
    publish_for(30)
    bodies = [each.body for each in bench.forge.comments(bench.forge.ref)]
    assert any("4 of 5 targets built" in each for each in bodies)
    assert len(writes) < 440
    assert "falling behind" in caplog.text
    publish_for(3600)
    assert not bench.store.outbox.waiting()
