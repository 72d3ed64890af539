"""What an admin does with a running bot: watch it, pause it, fix it and back it up."""

import json
import logging
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import requests
from flask import Flask
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from eessi_bot import cli
from eessi_bot.service import workers
from eessi_bot.service.health import WatchedWorkers, heartbeat_file
from eessi_bot.web import metrics
from tasks.admin.doctor import host
from tests.support.records import add_build
from tests.support.site import FINISHED, WAITS_FOR_GO, visible_text
from tools.common import meters
from tools.common.errors import BotError
from tools.common.log_lines import LineFormatter, about
from tools.config.load import load_config
from tools.model import JobState
from tools.store.store import Store


def admin(site, *arguments):
    """A command's output. It runs in this process, which saves starting Python each time."""
    words = [*map(str, arguments), "--config", str(site.config_path)]
    done = CliRunner().invoke(cli.program(), words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def listed(site, *arguments):
    return json.loads(admin(site, *arguments, "--format", "json"))


def scrape(site):
    app, config = Flask(__name__), load_config(site.config_path)
    app.register_blueprint(metrics.blueprint(lambda: config, Store(config.state_dir)))
    return {
        " ".join([sample.name.removeprefix("eessi_bot_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(app.test_client().get("/metrics").text)
        for sample in family.samples
    }


def replies(pr, text):
    return [visible_text(comment) for comment in pr.bot_comments if text in comment.body]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_pause_outlasts_a_restart_and_builds_what_was_asked_for(site):
    site.keep_jobs_queued()
    pr, withdrawn = site.open_pr(), site.open_pr()
    site.say(pr, "bot: build")
    asked_for = listed(site, "builds")[0]["commit"]
    admin(site, "pause", "--reason", "New <b>disks</b>, ask @root")

    pr.comment("bot: build profile:on\nbot: build profile:off", by="maintainer")
    withdrawn.comment("bot: build", by="maintainer")
    site.wait_until(lambda: replies(pr, "paused") and replies(withdrawn, "paused"), "notices")
    site.restart()
    site.github.fail_next("GET", "/pulls/", 502, headers={"x-ratelimit-remaining": "17"})
    pr.comment("bot: status", by="maintainer")
    withdrawn.comment("bot: cancel", by="maintainer")
    site.wait_until(lambda: listed(site, "builds", "--state", "cancelled"), "the cancel")
    site.wait_until(lambda: len(replies(pr, "paused")) == 2, "the status")
    site.wait_until(lambda: "forge_rate_limit_remaining centre" in scrape(site), "the rate limit")

    notice = replies(pr, "⏸️")
    assert len(notice) == 1
    assert "New &lt;b&gt;disks" in notice[0]
    assert "@root" not in notice[0]
    assert f"This build waits, at commit `{asked_for[:12]}`, until an admin resumes" in notice[0]
    assert len(site.queue()) == 1
    assert (scrape(site)["paused"], scrape(site)["jobs new"]) == (1, 2)
    *_, finding = host.findings(load_config(site.config_path))
    assert (finding.status, "disks" in finding.found) == ("warning", True)

    pr.push({"notes.txt": "Not what was asked for.\n"})
    assert admin(site, "resume") == "Resumed, with 2 waiting jobs.\n"
    site.settle()

    builds = listed(site, "builds", "--pr", pr.number)
    assert [build["commit"] for build in builds] == [asked_for] * 3
    assert {build["job_id"] for build in builds} == {job["id"] for job in site.queue()}
    assert admin(site, "resume") == "Submissions were not paused.\n"


def test_two_programs_share_their_metrics_and_logs_follow_logrotate(site):
    log_file = site.directory / "manager.log"
    site.configure(job_manager={"log_path": log_file})
    site.wrap(
        "squeue", 'mkdir "$here/failed" 2>/dev/null && { echo "a\nb" >&2; exit 1; }; $real "$@"'
    )
    site.spawn("job-manager")
    site.start("event-handler")
    site.wait_until(lambda: "following jobs" in site.log, "the manager")
    rotated = log_file.rename(log_file.with_suffix(".1"))
    pr = site.open_pr({"work.sh": WAITS_FOR_GO})
    site.github.fail_next("PATCH", "/comments/", 502)

    site.say(pr, "bot: build")
    next(site.jobs_dir.glob("*/pr_*/[0-9]*")).joinpath("go").touch()
    job_id = site.job_id(site.wait_for(site.job_comments(pr)[0], FINISHED))
    site.wait_until(lambda: scrape(site)["comment_to_sbatch_seconds_count"], "the handler's part")
    site.wait_until(lambda: scrape(site)["job_end_to_result_seconds_count"], "the latency")

    seen = scrape(site)
    assert seen["builds built"] == seen["jobs finished"] == seen["slurm_errors_total squeue"] == 1
    assert seen["comment_to_sbatch_seconds_count"] == seen["job_end_to_result_seconds_count"] == 1
    assert min(seen["webhook_seconds_count"], seen["event_seconds_count"]) >= 2
    assert seen["inbox_waiting"] == seen["slurm_errors_total sbatch"] == 0
    assert seen["last_slurm_poll_timestamp_seconds"] > 0
    assert requests.get(site.url + "healthz").text == "ok\n"
    assert requests.get(site.url + "metrics").status_code == 404
    assert heartbeat_file(Store(site.jobs_dir / ".state")).exists()
    job = f"centre/stack#{pr.number} job {job_id}"
    assert f"{job}: reported as SUCCESS" in log_file.read_text()
    assert job not in rotated.read_text()
    assert f"centre/stack#{pr.number} build 1: job comment: will be tried again" in site.log
    assert "`squeue` failed.\\na\\nb\n" in site.log


def test_a_failed_event_runs_again_without_repeating_its_build(site):
    site.keep_jobs_queued()
    pr = site.open_pr()
    site.github.fail_next("GET", r"/issues/\d+/comments", 502, times=1000)
    pr.comment("bot: build\nbot: status", by="maintainer")

    def let_it_fail():
        def age_it():
            with closing(sqlite3.connect(site.jobs_dir / ".state/bot.sqlite", timeout=30)) as store:
                store.executescript(
                    "UPDATE events SET received_at = received_at - 9000, failed_tries = 9,"
                    " not_before = 0 WHERE state = 'waiting' AND failed_tries IN (1, 2, 3)"
                )
            return listed(site, "events", "--failed")

        site.wait_until(age_it, "the event to fail")
        site.settle()
        return listed(site, "events", "--failed")[0]

    event = let_it_fail()
    assert (event["sender"], event["pr"], "502" in event["error"]) == ("maintainer", 1, True)
    admin(site, "retry-event", event["id"])
    assert let_it_fail()["retries"] == 1
    assert len(replies(pr, "with 502")) == 2

    site.github._web.failures.clear()
    admin(site, "retry-event", event["id"])
    site.settle()

    assert listed(site, "events", "--failed") == []
    assert "x86_64/amd/zen4" in pr.bot_comments[-1].body
    assert len(site.queue()) == len(listed(site, "builds")) == 1
    with pytest.raises(BotError, match="has not failed: it is done"):
        admin(site, "retry-event", event["id"])
    with pytest.raises(BotError, match="There is no event 99"):
        admin(site, "retry-event", 99)


def test_a_restored_bot_reports_later_jobs_and_repeats_no_command(site):
    site.keep_jobs_queued()
    pr, state = site.open_pr(), site.jobs_dir / ".state"
    site.say(pr, "bot: build")
    site.say(pr, "bot: cancel")
    site.wait_until((state / "history.sqlite").exists, "the history")
    site.say(pr, "bot: build")
    copy = site.directory / "copy.sqlite"
    admin(site, "backup", copy)
    with pytest.raises(BotError, match="exists already"):
        admin(site, "backup", copy)
    site.say(pr, "bot: build profile:off")
    site.stop()

    shutil.rmtree(state)
    state.mkdir(mode=0o700)
    shutil.copy(copy, state / "bot.sqlite")
    shutil.copy(site.directory / "copy-history.sqlite", state / "history.sqlite")
    time.sleep(1.1)  # the forge's whole seconds can't tell a quicker restart
    admin(site, "pause")
    site.start()
    site.wait_until(lambda: len(listed(site, "builds")) == 3, "the take-over")
    admin(site, "resume")
    subprocess.run(["scancel", *(job["id"] for job in site.queue())], env=site.env, check=True)
    site.configure(job_manager={"poll_interval": 1})
    for comment in site.job_comments(pr):
        site.wait_for(comment, FINISHED)
    site.settle()

    assert len(site.job_comments(pr)) == len(listed(site, "builds")) == 3
    assert copy.stat().st_mode & 0o077 == 0


def test_builds_that_waited_during_the_backup_go_on_and_lose_nothing(site):
    site.github.permissions["statuses"] = "write"
    state, copy = site.jobs_dir / ".state", site.directory / "copy.sqlite"
    running = site.open_pr({"work.sh": f"touch kept; {WAITS_FOR_GO}; test -e kept\n"})
    waiting = site.open_pr()
    # Now it builds a merge, which only the lost mirror has.
    site.repo.commit({"later.txt": "The base moves.\n"})
    admin(site, "pause")
    for pr in running, waiting:
        pr.comment("bot: build", by="maintainer")
    site.wait_until(lambda: replies(running, "paused") and replies(waiting, "paused"), "notices")
    admin(site, "backup", copy)
    waiting.comment("bot: cancel", by="maintainer")
    site.wait_until(lambda: listed(site, "builds", "--state", "cancelled"), "the cancel")
    admin(site, "resume")
    site.wait_until(lambda: list(site.jobs_dir.glob("*/pr_1/[0-9]*/kept")), "the job")
    site.settle()
    site.stop()

    shutil.rmtree(state)
    state.mkdir(mode=0o700)
    shutil.copy(copy, state / "bot.sqlite")
    time.sleep(1.1)  # the forge's whole seconds can't tell a quicker restart
    admin(site, "resume")
    site.start().settle()
    (comment,) = site.job_comments(running)
    (site.job_dir(comment) / "go").touch()

    for pr in running, waiting:
        assert "**Built**" in site.wait_for(site.job_comments(pr)[0], FINISHED).body
        site.settle()
        assert site.status(pr.head_sha).state == "success"
    assert site.job_comments(running) == [comment] and comment.body.count("|running|") == 1


@pytest.fixture
def offline(tmp_path):
    """A store and its app.cfg, with no key and no forge."""
    path = tmp_path / "app.cfg"
    path.write_text(
        "[github]\napp_id = 1\nprivate_key = absent.pem\n"
        f"[bot_control]\ncommand_permission = a\n[buildenv]\njobs_base_dir = {tmp_path}\n"
        '[architecturetargets]\nnode_type_map = {"n": {"cpu_subdir": "x86_64/generic"}}\n'
    )
    return SimpleNamespace(config_path=path, jobs_dir=tmp_path, store=Store(tmp_path / ".state"))


def test_commands_need_only_the_store_and_refuse_mistakes(offline, tmp_path):
    add_build(offline.store, state=JobState.NEW)
    add_build(offline.store, state=JobState.RUNNING)
    assert [each["id"] for each in listed(offline, "builds", "--state", "running")] == [2]
    assert admin(offline, "builds", "--repo", "o/other") == "There are no such builds.\n"
    admin(offline, "pause", "--reason", "disks")
    assert ": disks." in admin(offline, "pause")
    (tmp_path / "backups").mkdir()
    admin(offline, "backup", tmp_path / "backups")
    (copy,) = (tmp_path / "backups").iterdir()

    (offline.store.directory / "history.sqlite").write_text("No database. " * 100)
    for words, cause in {
        ("builds", "--state", "lost"): "is not a state",
        ("backup", f"{tmp_path}/absent/"): "no directory",
        ("backup", tmp_path / "absent/copy"): "can't be written",
        ("backup", copy.with_name("other")): "could not be backed up",
    }.items():
        with pytest.raises(BotError, match=cause):
            admin(offline, *words)
    assert list(copy.parent.iterdir()) == [copy]
    shutil.rmtree(offline.store.directory)
    with pytest.raises(BotError, match="There is no store"):
        admin(offline, "pause")


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_health_names_stuck_failing_and_dead_workers(offline, monkeypatch):
    monkeypatch.setattr(workers, "_REST_AFTER_ERROR_S", 0.01)
    clock, fixed, entered, tries = Clock(), threading.Event(), threading.Barrier(3), []

    def hang():
        if not fixed.is_set():
            entered.wait()
            fixed.wait()

    def fail():
        tries.append(1)
        if not fixed.is_set():
            raise BotError("A secret path.")

    steps = {"watcher": hang, "deployer": hang, "inbox": fail, "reporter": sys.exit}
    with workers.Workers(offline.store.database, steps, clock) as running:
        entered.wait()
        until(lambda: len(tries) > 3 and running.stalled() == ["reporter: has died"])
        clock.now = 5 * 3600
        until(lambda: "kept failing" in str(running.stalled()))
        assert [line.partition(" for ")[0] for line in running.stalled()] == [
            "watcher: stuck in one step",
            "inbox: has kept failing",
            "reporter: has died",
        ]
        fixed.set()
        until(lambda: running.stalled() == ["reporter: has died"])


def test_health_misses_polls_and_a_manager_only_after_they_had_their_time(offline):
    store, clock = offline.store, Clock()
    config = SimpleNamespace(
        job_manager=SimpleNamespace(poll_interval=60), event_handler=SimpleNamespace(source="poll")
    )
    handler = WatchedWorkers(lambda: config, store, {"inbox": bool}, clock)

    def after(seconds):
        store.metrics.save_meters()
        handler.look()
        clock.now += seconds
        handler.look()
        return [line.partition(" for ")[0] for line in handler.stalled() if "stuck" not in line]

    meters.gauge("slurm_polled_at", 1)
    meters.gauge("forge_poll_failed", False)
    assert after(9999) == []
    add_build(store, state=JobState.QUEUED)
    assert after(200) == []
    assert after(200) == ["watcher: no successful poll"]
    meters.gauge("slurm_polled_at", 2)
    assert after(1) == []

    heartbeat_file(store).write_text(json.dumps({"at": time.time(), "stalled": ["x: has died"]}))
    assert after(1) == ["x: has died"]
    heartbeat_file(store).write_text(json.dumps({"at": 0, "stalled": ["x: has died"]}))
    assert after(10) == []
    assert after(60) == ["job-manager: gone, with no sign of life"]
    meters.gauge("forge_poll_failed", True)
    assert "poller: no successful poll of the forge" in after(1000)

    with store.transaction():
        asking = threading.Thread(target=handler.stalled)
        asking.start()
        asking.join(30)
        assert not asking.is_alive()


def test_no_text_starts_a_log_line_of_its_own():
    forged = "x\n2026-01-01 00:00:00,000 INFO forged\r\u2028\x1b[2K"
    with about("o/r#1 job 7"):
        try:
            raise ValueError(forged)
        except ValueError:
            record = logging.LogRecord("", logging.ERROR, "", 0, "%s", (forged,), sys.exc_info())
        first, *rest = LineFormatter().format(record).splitlines()

    assert first.endswith(
        r"ERROR o/r#1 job 7: x\n2026-01-01 00:00:00,000 INFO forged\r\u2028\x1b[2K"
    )
    assert rest
    assert all(line.startswith("    ") for line in rest)
