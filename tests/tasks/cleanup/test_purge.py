import os
import subprocess
import time

import pytest

from tasks.cleanup.purge import prune_state, purge
from tests.support.bench import targets
from tools.common import trees
from tools.forge.events import Closed, HeadArrived
from tools.git.mirror import Mirror
from tools.git.run import git, git_text
from tools.model import Deploy, PullRef

DAY = 86400


def count(bench, table):
    return bench.store.database.query(f"SELECT count(*) FROM {table}")[0][0]


def let_time_pass(bench):
    bench.store.database.execute("UPDATE events SET received_at = 1")
    bench.store.database.execute("UPDATE listings SET ended_at = ended_at - 9e6")
    subprocess.run(["find", bench.store.directory, "-exec", "touch", "-d@9999", "{}", "+"])


def has(mirror, sha):
    return b"missing" not in git("cat-file", "--batch-check", cwd=mirror, stdin=sha.encode())


def test_an_idle_pull_request_leaves_only_its_builds_and_none_of_its_commands_comes_back(bench):
    bench.end(bench.submit())
    build, event = bench.builds[0], bench.store.inbox.find("1").event
    bench.run(bench.reporter)
    assert bench.comments and prune_state(bench.config, DAY)[:2] == (0, 0)
    let_time_pass(bench)

    assert prune_state(bench.config, DAY)[:2] == (1, 4)

    assert [count(bench, each) for each in ("events", "commands", "posts", "builds")] == [
        0,
        0,
        0,
        1,
    ]
    mirror = Mirror(bench.store.directory, build.pr.repo).path
    assert has(mirror, build.source.base_sha) and not has(mirror, build.source.head_sha)
    assert not bench.store.inbox.add("found by a poll", event)


def test_what_a_waiting_build_needs_is_kept_even_if_it_was_pushed_over(bench):
    bench.comment("bot: build")
    bench.run(bench.inbox)
    git("reset", "--quiet", "--hard", "main", cwd=bench.repo)
    bench.push({"other.txt": "Pushed with force.\n"})
    bench.comment("bot: build")
    bench.run(bench.inbox)
    let_time_pass(bench)

    assert prune_state(bench.config, 0)[:2] == (0, 0)
    let_time_pass(bench)
    prune_state(bench.config, 0)

    bench.run(bench.submitter)
    assert bench.states == ["queued", "queued"]
    assert "notes.txt" in git_text("status", "--short", cwd=bench.builds[0].directory)


def test_only_an_open_pull_request_keeps_its_last_push(bench):
    for number in 2, 3:
        for sha in "ab":
            bench.store.inbox.add(
                f"{number}{sha}", HeadArrived(PullRef("o/r", number), "", sha, 5, False)
            )
    bench.store.inbox.add("closed", Closed(PullRef("o/r", 3), "alice"))
    bench.store.database.execute("UPDATE events SET state = 'done', received_at = 1")

    prune_state(bench.config, DAY)

    assert [row[0] for row in bench.store.database.query("SELECT delivery FROM events")] == ["2b"]


def purged(bench):
    return [each.place for each in purge(bench.config, 0, dry_run=False)]


def built(bench):
    build = bench.submit()
    build.files.result.write_text("[RESULT]\nstatus = SUCCESS\nartefacts = eessi-1.tar\n")
    bench.end(build, result=None)
    bench.run(bench.reporter)
    return build


@pytest.mark.parametrize("then", ["uploaded", "outdated", "nobody deploys"])
def test_the_newest_build_stays_while_the_label_can_deploy_it(bench, then):
    bench.configure(deploycfg={"deploy_permission": ["alice"]})
    older, newest = built(bench), built(bench)

    assert purged(bench) == ["jobs"]
    assert newest.directory.exists() and not older.directory.exists()

    with bench.store.builds.edit(newest.build_id) as build:
        build.is_outdated = then == "outdated"
        if then == "uploaded":
            build.deploys.append(Deploy("upload", 1))
    if then == "nobody deploys":
        bench.configure(deploycfg={"deploy_permission": []})
    assert purged(bench) == ["jobs"]


def test_what_is_staged_stays_until_it_is_installed(graph):
    graph.configure(deploycfg={"deploy_permission": ["alice"]})
    graph.survey({"App": []})
    assert purged(graph) == []
    graph.finish("App")
    assert purged(graph) == []

    with graph.store.builds.edit(graph.build.id) as build:
        build.deploys.append(Deploy("install", 1))
    assert purged(graph) == ["jobs", "staging"]
    assert list(graph.config.staging_dir.iterdir()) == []


def test_work_that_arrives_while_a_tree_is_measured_keeps_it(bench, monkeypatch):
    build = built(bench)
    monkeypatch.setattr(trees, "disk_usage", lambda _: bench.comment("bot: log") or 0)

    assert purged(bench) == [] and build.directory.exists()


def test_the_work_grows_in_proportion_to_the_directories(bench, monkeypatch):
    bench.submit(targets(1))
    pull, calls, real = bench.config.buildenv.jobs_base_dir / "2020.01" / "pr_1", [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda *a, **k: calls.append(1) or real(*a, **k))

    def calls_with(more):
        for number in more:
            (pull / f"event_old{number}" / "run_000").mkdir(parents=True)
            (pull / str(number)).symlink_to(pull / f"event_old{number}" / "run_000")
            os.utime(pull / str(number), (0, time.time() - 99 * DAY), follow_symlinks=False)
        calls.clear()
        assert len(list(purge(bench.config, 0, dry_run=True))) == more.stop
        return len(calls)

    few = calls_with(range(20))
    assert calls_with(range(20, 200)) < 11 * few
