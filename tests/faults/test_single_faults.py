"""Faults that need a story of their own."""

import resource
import subprocess
import sys

import pytest

from tests.support.github import Executable
from tests.support.site import FINISHED, WAITS_FOR_GO, visible_text
from tools.common import process
from tools.common.errors import TemporaryError


def test_a_full_disk_refuses_webhooks_and_loses_nothing(site):
    pr = site.open_pr({"work.sh": WAITS_FOR_GO})
    first = site.running_build(pr, "bot: build profile:off")
    site.settle()
    # To the bot this is a full disk: no write to a file succeeds.
    resource.prlimit(site.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    pr.comment("bot: help", by="maintainer")
    refused = next(
        each for each in reversed(site.github.deliveries) if "bot: help" in str(each.body)
    )
    (site.job_dir(first) / "go").touch()
    site.wait_until(lambda: not site.queue(), "the job to end")
    assert refused.status == 503
    assert FINISHED not in first.body

    resource.prlimit(site.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert "✅ **Built**" in site.wait_for(first, FINISHED).body
    site.restart()
    site.settle()
    assert len(pr.bot_comments) == 2


def test_on_a_full_disk_serve_says_so_and_clean_frees_space(site):
    def on_a_full_disk(*arguments):
        command = ["prlimit", "--fsize=0", sys.executable, "-Bm", "eessi_bot", *arguments]
        return subprocess.run(
            command, cwd=site.directory, env=site.env, capture_output=True, text=True
        )

    site.keep_jobs_queued()
    pr = site.open_pr()
    site.say(pr, "bot: build")
    site.stop()
    site.query("PRAGMA wal_checkpoint")
    (old := site.jobs_dir / "2020.01" / "pr_9" / "event_1").mkdir(parents=True)

    served = on_a_full_disk("serve", "--host=127.0.0.1", "--port=0")
    cleaned = on_a_full_disk("clean", "--older-than=0h")

    assert served.returncode == 1 and "`eessi-bot clean`" in served.stderr
    assert "Traceback" not in served.stderr + cleaned.stderr
    assert "Freed" in cleaned.stdout and not old.exists()
    assert site.job_dir(pr.bot_comments[0]).exists()


def test_a_reused_job_id_is_neither_followed_nor_cancelled(site):
    site.keep_jobs_queued()
    pr = site.open_pr()
    site.say(pr, "bot: build")
    (comment,) = pr.bot_comments
    site.stop()
    site.slurm.run("scancel", site.job_id(comment))
    submit = (
        "sbatch",
        "--parsable",
        "--begin=now+1day",
        f"--chdir={site.directory}/.",
        "--wrap=true",
    )
    stranger = site.slurm.run(*submit).strip()
    # As if the controller had lost its state and started counting again.
    site.query(f"UPDATE jobs SET data = json_set(data, '$.ref.id', '{stranger}')")
    site.start()

    site.say(pr, "bot: cancel")
    site.wait_until(
        lambda: site.query("SELECT data ->> '$.times.seen_over' FROM jobs")[0][0], "a poll"
    )
    site.query("UPDATE jobs SET data = json_set(data, '$.times.seen_over', 1)")

    assert "**Cancelled**" in site.wait_for(comment, FINISHED).body
    assert site.slurm.run("squeue", "-h", "-o%T", "-j", stranger).strip() == "PENDING"
    site.slurm.run("scancel", stranger)


def test_a_submission_that_arrives_after_it_was_given_up_is_cancelled(site):
    site.keep_jobs_queued()
    site.configure(job_manager={"poll_interval": 1})
    site.wrap("sbatch", '$real "$@" >/dev/null; exec $real "$@"')
    pr = site.open_pr()

    site.say(pr, "bot: build")

    site.wait_until(lambda: len(site.queue()) == 1, "the twin to go")
    assert site.queue()[0]["id"] == site.job_id(pr.bot_comments[0])


def test_a_job_is_kept_although_sbatch_and_the_release_fail_in_unknown_words(site):
    site.keep_jobs_queued()
    site.wrap("sbatch", '$real "$@" >/dev/null; echo "Out of cheese" >&2; exit 1')
    site.wrap("scontrol", '[[ $1 == release ]] && mkdir $here/once && exit 1; $real "$@"')
    pr = site.open_pr()

    site.say(pr, "bot: build")

    assert (site.directory / "once").exists()
    (job,) = site.queue()
    assert job["id"] == site.job_id(pr.bot_comments[0])
    assert job["reason"] != "JobHeldUser" and "|released|" in pr.bot_comments[0].body


def test_a_kill_does_not_double_the_job_that_merges_the_profile(site):
    site.keep_jobs_queued()
    site.configure(profiling={"merge": "job"})
    site.wrap("sbatch", '$real "$@"; [[ $* != *-merge* ]] || ! mkdir $here/once || kill -9 $PPID')
    pr = site.open_pr()

    pr.comment("bot: build", by="maintainer")
    assert site._processes[0].wait(200) == -9
    site.restart()
    site.settle()

    assert [job["name"] for job in site.queue()] == ["eessi-bot", "eessi-bot-merge"]


def test_a_result_file_that_is_cut_short_huge_or_not_a_file_gives_no_verdict(site):
    good = "[RESULT]\\nstatus = SUCCESS\\ncomment_description = from elsewhere\\n"
    check = f"""#!/bin/bash
result=_bot_job$SLURM_JOB_ID.result
case $PWD in
  */cut/*) printf '[RESULT]\\nstatus = SUCC' >$result ;;
  */huge/*) printf '{good}' >$result; truncate -s 5G $result ;;
  */link/*) printf '{good}' >../elsewhere; ln -s ../elsewhere $result ;;
  */pipe/*) mkfifo $result; rm slurm-*.out; mkfifo slurm-$SLURM_JOB_ID.out ;;
  */gone/*) rm -rf "$PWD" ;;
esac"""
    pr = site.open_pr({"bot/check-build.sh": Executable(check)})
    site.configure(job_manager={"poll_interval": 2}, profiling={"mode": "off"})
    site.configure(buildenv={"job_sandbox": "off"})  # it would prevent some of these
    targets = ("cut", "huge", "link", "pipe", "gone")

    site.say(pr, "\n".join(f"bot: build on:arch=zen4 for:arch={each}" for each in targets))

    assert len(site.job_comments(pr)) == len(targets)
    for comment in site.job_comments(pr):
        assert "|finished|UNKNOWN" in site.wait_for(comment, FINISHED).body
        assert "elsewhere" not in comment.body
        assert ("Its directory is gone." in comment.body) == ("for: `gone`" in comment.body)


def test_a_poisonous_event_is_set_aside_with_a_reply_and_blocks_no_other(site):
    site.keep_jobs_queued()
    site.expects_traceback = True
    pr = site.open_pr()
    # An answer that no code of ours expects.
    site.github.fail_next("GET", "/pulls/1$", status=200, times=2)
    site.configure(deploycfg={"deploy_permission": "maintainer"})

    pr.label("bot:deploy", by="maintainer")
    site.say(pr, "bot: build")

    assert [visible_text(each) for each in pr.bot_comments] == 2 * [
        "The bot had an internal error. Ask an admin to look in its log, then try again."
    ]
    assert site.query("SELECT kind FROM events WHERE state = 'failed'") == [("labeled",)]
    assert "job id" in site.reply_to(pr, "bot: build")


def test_a_program_that_hangs_is_ended_with_its_children(tmp_path):
    hangs = f"sleep 600 & echo $! >{tmp_path}/child; wait"

    with pytest.raises(TemporaryError, match="did not finish"):
        process.run(["bash", "-c", hangs], timeout_s=1)

    waits_for_its_end = f"""
import pathlib, time
status = pathlib.Path("/proc/{(tmp_path / "child").read_text().strip()}/status")
while status.exists() and "zombie" not in status.read_text():
    time.sleep(0.05)"""
    assert process.run([sys.executable, "-c", waits_for_its_end], timeout_s=60).returncode == 0
