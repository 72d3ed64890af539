"""Events keep their order within a pull request, except that a cancel does not wait."""

import socket
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tasks.commands import pinning
from tasks.commands.dispatch import run_cancels, run_commands
from tests.support.bench import targets
from tools.forge.events import Commented
from tools.git import run as git_run
from tools.graph import changes


def overtake(bench, text, by="alice"):
    bench.comment(text, by)
    bench.store.database.execute("UPDATE events SET received_at = received_at - 1")
    bench.run(bench.canceller)


@pytest.fixture
def during_fetch(monkeypatch):
    """Takes what happens while the next fetch is under way."""
    acts, real = [], pinning.fetch

    def fetch(*arguments):
        while acts:
            acts.pop()()
        return real(*arguments)

    monkeypatch.setattr(pinning, "fetch", fetch)
    return acts.append


def test_a_cancel_stops_both_the_jobs_and_the_command_that_it_overtakes(bench, during_fetch):
    bench.submit()
    answers = []
    during_fetch(lambda: (overtake(bench, "bot: cancel"), answers.extend(bench.comments)))

    bench.submit(targets(2))

    assert answers[0] == (
        "Cancelled `zen4/default` (job `1`). Start again with `bot: retry`. "
        "An earlier command is still being handled. It will start no job. "
        "Send it again if you still want those builds."
    )
    assert [build.cancel.by for build in bench.builds] == ["alice"]
    assert bench.store.inbox.waiting() == 0
    assert bench.submit().state == "queued"


def test_an_early_cancel_keeps_its_filters_and_spares_what_follows_it(bench, during_fetch):
    during_fetch(
        lambda: overtake(bench, "bot: cancel for:arch=t1\nbot: build on:arch=z for:arch=t1")
    )

    bench.submit(targets(3))

    assert [(b.target.arch, b.cancel) for b in bench.builds] == [
        (arch, None) for arch in ("t0", "t2", "t1")
    ]


@pytest.mark.parametrize(
    ("text", "by"), [("bot: cancel", "mallory"), ("bot: cancel instance:other", "alice")]
)
def test_a_cancel_that_is_not_for_us_stops_nothing(bench, during_fetch, text, by):
    during_fetch(lambda: overtake(bench, text, by))

    assert bench.submit().state == "queued"


def test_the_lines_of_a_comment_share_one_fetch_and_one_diff(bench, during_fetch, monkeypatch):
    calls = []
    for module, name in (pinning, "fetch"), (changes, "call_in_child"):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, n=name, f=real: calls.append(n) or f(*a))

    bench.comment(targets(14))
    bench.comment(targets(1, "profile:on"))
    bench.run(bench.inbox)

    assert len(bench.builds) == 15
    assert calls == ["fetch", "call_in_child", "fetch"]


def test_a_silent_git_server_is_given_up_and_answered_once(bench, monkeypatch):
    monkeypatch.setattr(git_run, "_SILENCE_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/stack.git"
        pull = replace(bench.forge.pull_request(bench.forge.ref), clone_url=url)
        bench.forge.pull_request = lambda _: pull
        bench.comment(targets(14))

        bench.run(bench.inbox, rounds=3)
        assert bench.comments == []
        bench.store.database.execute("UPDATE events SET received_at = received_at - 240")
        bench.run(bench.inbox)

    (reply,) = bench.comments
    assert reply.count("`git` got no answer for 0.1 s.") == 1
    assert reply.count("> `bot: build") == 14


def test_a_retry_does_not_restart_the_job_that_a_later_cancel_names(bench):
    bench.submit()
    bench.comment("bot: retry")

    overtake(bench, "bot: cancel jobid:1")
    bench.run(bench.inbox)

    assert [build.cancel.by for build in bench.builds] == ["alice"]


def test_a_cancel_does_not_get_an_edited_comment_past_its_check(bench):
    bot = replace(bench.bot, polling=SimpleNamespace(was_edited=lambda *_: True))
    body = "bot: cancel\nbot: build"
    comment = Commented(bench.forge.ref, "alice", 1, body, time.time(), polled=True, node_id="N")
    bench.store.inbox.add("poll", comment)
    received = bench.store.inbox.find("poll")

    run_cancels(bot, received, comment)
    run_commands(bot, received, comment)

    assert bench.builds == [] and "Someone edited that comment" in bench.comments[0]
