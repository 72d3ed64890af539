"""The two programs, started the ways in which the original bot's are."""

import json
import re
import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.support.original_bot import OriginalBot
from tests.support.site import FINISHED, SCRIPTED
from tools.common.bundled import SCRIPTS

TOP = SCRIPTS.parent


def launch(site, *command):
    return subprocess.run(
        command, cwd=site.directory, env=site.env, capture_output=True, text=True, timeout=200
    )


def test_the_two_programs_work_together_as_separate_processes(site):
    site.configure(job_manager={"log_path": site.directory / "manager.log"})
    site.start("event-handler")
    manager = site.spawn("job-manager")

    comment = site.build(site.open_pr())

    assert "✅ **Built**" in comment.body
    assert "reported as SUCCESS" in (site.directory / "manager.log").read_text()
    manager.terminate()
    assert manager.wait(60) == 0


def test_events_from_files_are_handled_to_their_end(site):
    site.keep_jobs_queued()
    del site.env["GITHUB_APP_SECRET_TOKEN"]
    pr = site.github.create_repo("centre/stack", SCRIPTED).open_pr({"a": "b"})

    def handle_last_event():
        delivery = site.github.deliveries[-1]
        headers = {"X-Github-Event": delivery.event, "X-Github-Delivery": delivery.guid}
        saved = site.directory / "event.json"
        saved.write_text(json.dumps({"headers": headers, "json": delivery.payload}))
        done = launch(site, TOP / "event_handler.sh", "-b", "-t", "-d", "-f", saved)
        assert done.returncode == 0, done.stderr

    pr.comment("bot: build commit:" + pr.head_sha, by="maintainer")
    handle_last_event()
    (comment,) = site.job_comments(pr)
    assert [job["id"] for job in site.queue()] == [site.job_id(comment)]

    pr.close()
    handle_last_event()
    assert site.queue() == [] and FINISHED in comment.body
    assert list(site.jobs_dir.glob("trash/centre/stack/*/*/pr_1/event_*"))


def test_the_job_manager_makes_as_many_polls_as_it_is_told_of_the_jobs_it_is_told(site):
    pr = site.github.create_repo("centre/stack", SCRIPTED).open_pr({"a": "b"})
    old = OriginalBot(site)
    named, other = (old.submitted(pr, "--hold", "--begin=now+1day") for _ in range(2))
    site.wrap("squeue", 'echo >>"$here/polls"; exec $real "$@"')

    assert launch(site, TOP / "job_manager.sh", "-i", "0").returncode == 0
    assert launch(site, TOP / "job_manager.sh", "-i", "2", "-j", f"1,{named.id}").returncode == 0

    # The first call is for taking over.
    assert (site.directory / "polls").read_text() == "\n" * 3
    assert (named.statuses, other.statuses) == (["submitted", "released"], ["submitted"])


def test_cron_mode_and_a_file_without_an_event_are_refused(site):
    for option, refusal in ((["-c"], "no cron mode"), (["-f", "app.cfg"], "holds no event")):
        done = site.run("event-handler", *option)
        assert done.returncode == 1 and refusal in done.stderr and "Traceback" not in done.stderr


def test_bot_py_starts_and_stops_its_own_processes_and_no_other(site):
    def bot(*arguments):
        return launch(site, TOP / "bot.py", *arguments)

    options = "-e", "--host 127.0.0.1 --port 0"
    try:
        failed = bot("start", *options, "-j", "--config missing.cfg")
        assert failed.returncode == 1 and "missing.cfg" in failed.stderr
        assert "event-handler stopped" in failed.stdout

        pids = re.findall(r"process (\d+)", bot("restart", *options).stdout)
        assert len(pids) == 2 and bot("stop", "-i", "another").returncode == 0
        assert bot("start").stdout.count("running already") == 2
        assert re.findall(r"process (\d+)", bot("status").stdout) == pids
        record = (site.directory / ".eessi-bot.job-manager.pid").read_text()
    finally:
        assert bot("stop").returncode == 0
    assert bot("status").returncode == 3

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as heir:
        reused = f"{heir.pid} {record.partition(' ')[2]}"
        (site.directory / ".eessi-bot.job-manager.pid").write_text(reused)
        assert "job-manager is not running" in bot("stop").stdout
        assert heir.poll() is None


def test_the_wheel_has_both_modules(tmp_path):
    (wheel,) = WheelBuilder(str(TOP)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)

    for module, option in (("event_handler", "--file"), ("job_manager", "--jobs")):
        assert (tmp_path / f"eessi_bot_{module}.py").exists()
        command = [sys.executable, "-m", f"eessi_bot_{module}", "--help"]
        assert option in subprocess.check_output(command, cwd=tmp_path, text=True)
