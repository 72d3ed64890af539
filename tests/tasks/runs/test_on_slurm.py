import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

# Together they would take more than half of the cluster.
pytestmark = pytest.mark.xdist_group("packed")

VARIABLES = " ".join(
    f"$LAUNCHER_{name}" for name in ("JID", "NJOBS", "TSK_ID", "NPROCS", "PPN", "NHOSTS")
)


def outputs(done):
    return [Path(path).read_text().strip() for path in done.column("stdout")]


def submit(bot, words):
    return bot(f"run --format json --directory r {words}").records[0]["job_id"]


def test_tasks_spread_over_the_nodes_in_one_step(bot, cluster):
    Path("jobs").write_text(f"echo {VARIABLES} $SLURM_CPUS_PER_TASK\n" * 5 + "exit 3\n")

    job = submit(bot, "--job-file jobs --nodes 2 --tasks-per-node 1 --cpus-per-task 2")
    done = bot("follow --format json", job)

    assert done.status == 1
    assert done.column("exit_status") == [0, 0, 0, 0, 0, 3]
    assert done.column("node")[:2] == ["n1", "n2"]
    assert outputs(done)[:2] == ["1 6 0 2 1 2 2", "2 6 1 2 1 2 2"]
    steps = cluster.run("sacct", "-nP", "-j", job, "-o", "JobName,State").split()
    assert [step.partition("|")[0] for step in steps] == ["eessi-bot-run", "batch", "tasks"]
    assert steps[0].endswith("|FAILED")
    assert f"eessi-bot follow {job}" in bot("report", job).out


def test_an_array_runs_the_same_tasks_and_reruns_by_number(bot, cluster):
    script = "echo $0 $SLURM_ARRAY_TASK_ID; [ $0 != b -o -e fixed ]"
    words = "run --follow --format json --directory r --array --tasks 2 --batch-parameter x=a,b"

    first = bot(words, "sh", "-c", script, "{p[x]}")
    Path("fixed").touch()
    second = bot("run --follow --format json --rerun r")

    assert (first.status, first.column("state")) == (1, ["succeeded", "failed"])
    assert (second.status, outputs(second)) == (0, ["a 1", "b 2"])
    assert second.records[0] == first.records[0]


def test_the_sites_launcher_gets_the_tasks_and_failures_still_count(bot, cluster, monkeypatch):
    monkeypatch.setenv("LAUNCHER_DIR", str(Path(__file__).parent))
    Path("jobs").write_text(f"# head\necho {VARIABLES}\n\necho {VARIABLES}; exit 4")

    done = bot("run --follow --format json --directory r --launcher tacc -N1 -n2 --job-file jobs")

    assert (done.status, done.column("exit_status")) == (1, [0, 4])
    assert outputs(done) == ["2 3 0 2 2 1", "3 3 1 2 2 1"]
    assert "Launcher: Done" in next(Path("r/submissions/1").glob("slurm-*.out")).read_text()


def test_a_requeue_repeats_only_what_was_cut_off_and_a_cancel_hides_nothing(bot, cluster, until):
    Path("jobs").write_text("echo ran >>once\ntouch try$SLURM_RESTART_COUNT; sleep 300\ntrue\n")
    job = submit(bot, "--job-file jobs")
    until(Path("try").exists)
    assert "1 succeeded, 1 running, 1 waiting" in bot("follow --no-wait r").out
    assert "has not ended" in bot("run --rerun", job).err

    cluster.run("scontrol", "requeue", job)
    until(lambda: cluster.run("squeue", "-hj", job, "-o", "%T").strip() == "PENDING")
    # In the second of the requeue, the node would take the new credential for a revoked one.
    cluster.run("scontrol", "update", f"JobId={job}", "StartTime=now+3")
    until(Path("try1").exists)
    cluster.run("scancel", job)
    done = bot("follow", job)

    assert done.status == 1
    assert Path("once").read_text() == "ran\n"
    for words in (
        "1 succeeded, 2 unfinished",
        "stopped",
        "never started",
        "Cancelled",
        "1 requeue",
    ):
        assert words in done.out
    assert bot("run --dry-run --format json --rerun r").column("task") == [2, 3]


def test_a_task_that_exceeds_the_jobs_memory_does_not_take_the_others_with_it(bot, cluster):
    Path("hog.py").write_text("import time; held = b'x' * (150 << 20); time.sleep(300)")
    Path("jobs").write_text(f"{sys.executable} -IS hog.py\ntrue\n")

    done = bot("run --follow --format json --job-file jobs --mem 100M")

    assert done.column("outcome") == ["out of memory", "succeeded"]


def test_any_job_can_be_followed_left_and_followed_again(bot, cluster):
    job = cluster.run("sbatch", "--parsable", "--hold", "--wrap=exit 5").strip()
    command = [sys.executable, "-m", "eessi_bot", "follow", job]
    # A shell's background job would inherit that SIGINT is ignored.
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as first:
        waiting = first.stderr.readline()
        first.send_signal(signal.SIGINT)
        goodbye = first.stderr.read()
    cluster.run("scontrol", "release", job)
    done = bot("follow", job)

    assert waiting == f"Job {job}: PENDING, it is on hold (`JobHeldUser`)\n"
    assert (first.returncode, goodbye.split(": ")[-1]) == (130, f"eessi-bot follow {job}\n")
    assert done.status == 1
    assert "(exit status 5)" in done.out
    assert f"slurm-{job}.out" in done.out
    assert "knows no job" in bot("follow 60000000").err


def test_a_job_that_sbatch_took_before_it_failed_keeps_its_run(bot, cluster, tmp_path, monkeypatch):
    wrapper = tmp_path / "sbatch"
    wrapper.write_text(f'#!/bin/sh\n{shutil.which("sbatch")} "$@"; echo Oops >&2; exit 1\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    done = bot("run --directory run --slurm-params=--begin=now+1day -- true")

    job_id = json.loads(Path("run/submissions/1/submission.json").read_text())["job_id"]
    assert done.status == 0 and cluster.run("squeue", "-ho%T", "-j", job_id) == "PENDING\n"
