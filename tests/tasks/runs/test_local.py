"""The workers are the same everywhere, so most of what they promise is tested without Slurm."""

import ast
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.images import make_image, runtime_environment
from tools.common.bundled import JOB_SCRIPTS


def test_values_reach_the_command_as_they_are(bot, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the user's own")
    values = ["a b", "$(touch x)", "; touch x", "'", "*", "-n", "é\n", "\udcff"]
    script = 'printf "%s|%s|%s" "$1" "$(pwd)" "$AWS_SECRET_ACCESS_KEY"'

    done = bot(
        "run --format json --batch-parameter",
        "v=" + ",".join(values),
        "sh",
        "-c",
        script,
        "-",
        "{p[v]}",
    )

    assert done.status == 0
    assert [os.fsdecode(Path(path).read_bytes()) for path in done.column("stdout")] == [
        f"{value}|{Path.cwd()}|the user's own" for value in values
    ]
    assert not Path("x").exists()


def test_failures_hide_nothing_and_a_rerun_takes_only_them(bot):
    lines = ["echo ran >>once", "cat needed", "kill -KILL 0", "absent", "echo ran >>once"]
    Path("jobs").write_text("\n".join(lines))

    first = bot("run --job-file jobs --directory r --tasks 1")

    assert first.status == 1
    for words in ("exit status 1", "killed by signal 9", "exit status 127", "needed: No such file"):
        assert words in first.out
    assert "2 succeeded, 3 failed" in first.out

    Path("needed").write_text("here")
    second = bot("run --rerun r --format json")

    assert second.column("exit_status") == [0, 0, 137, 127, 0]
    assert Path("once").read_text() == "ran\nran\n"
    assert Path("r/tasks/2/stdout").read_text() == "here"
    assert Path("r/tasks/2.1/exit_status").read_text() == "1\n"
    assert Path("r/timeline.png").exists()
    assert Path("r/timeline.2.png").exists()


def test_a_program_that_is_missing_is_a_failed_task(bot):
    done = bot("run ./absent")

    assert done.status == 1
    assert "can't start ./absent" in done.out


def test_a_free_slot_takes_the_next_task(bot):
    # The first can end only after all the others, which a fixed division would never allow.
    lines = ["until [ -e 6 ]; do sleep 0.05; done", *["touch $LAUNCHER_JID"] * 5]
    Path("jobs").write_text("\n".join(lines))

    assert bot("run --job-file jobs --tasks 2").status == 0


def test_a_thousand_tasks_run_once_each_under_a_few_workers(bot):
    values = ",".join(map(str, range(1000)))
    script = 'echo "$0 $PPID" >>log; [ $0 != 777 ]'

    done = bot(f"run --tasks 4 --batch-parameter n={values} sh -c", script, "{p[n]}")

    numbers, workers = zip(*map(str.split, Path("log").read_text().splitlines()), strict=True)
    assert sorted(map(int, numbers)) == list(range(1000))
    assert len(set(workers)) == 4
    assert "999 succeeded, 1 failed" in done.out
    assert "n=777" in done.out
    assert len(done.out.splitlines()) < 20


def test_each_task_has_its_own_usage_and_profile(bot):
    # It goes on until the profile has enough samples for a plot.
    hungry = (
        "import time; held = b'x' * (80 << 20)\n"
        "while time.process_time() < 0.2: pass\n"
        "while open('r/tasks/1/profile.txt').read().count('sample ') < 4: time.sleep(0.1)"
    )
    Path("hungry.py").write_text(hungry)
    Path("jobs").write_text(f"{sys.executable} -IS hungry.py\nsleep 0.6\n")

    busy, idle = bot("run --job-file jobs --directory r --tasks 2 --format json").records

    assert busy["peak_memory_bytes"] > 80 << 20 > 20 << 20 > idle["peak_memory_bytes"]
    assert busy["cpu_s"] >= 0.2 > idle["cpu_s"]
    assert busy["cpu_efficiency"] == busy["cpu_s"] / busy["elapsed_s"]
    assert "Plot: r/tasks/1/profile.png" in bot("follow r --task 1").out
    assert Path("r/tasks/1/profile.png").read_bytes().startswith(b"\x89PNG")
    assert "no task 3" in bot("follow r --task 3").err


def test_an_interrupt_stops_local_tasks_and_leaves_them_unfinished(bot, until):
    Path("jobs").write_text("true\ntrap 'exit 0' TERM; touch started; sleep 300 & wait\ntrue\n")
    words = ["run", "--job-file=jobs", "--directory=r", "--tasks=1", "--format=json"]
    with subprocess.Popen(
        [sys.executable, "-m", "eessi_bot", *words], stdout=subprocess.PIPE
    ) as run:
        try:
            until(Path("started").exists)
            too_early = bot("run --rerun r")
        finally:
            run.send_signal(signal.SIGTERM)
        records = json.load(run.stdout)

    assert "has not ended" in too_early.err
    assert run.returncode == 130
    assert [record["outcome"] for record in records] == [
        "succeeded",
        "unfinished: stopped",
        "unfinished: never started",
    ]


def test_a_directory_is_never_reused_or_misread(bot):
    bot("run --directory r true")

    assert "not empty" in bot("run --directory r true").err
    assert "nothing to run again" in bot("run --rerun r").err
    Path("r/run.json").write_text('{"format": 3}')
    assert "has format 3" in bot("follow r").err


def test_tasks_and_their_rerun_are_in_the_container(bot, tmp_path, monkeypatch):
    for name, value in runtime_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    make_image(tmp_path / "image", "sh", "cat")
    Path("image/etc/inside").write_text("in ")
    Path("data").mkdir()
    Path("jobs").write_text("cat /etc/inside /mnt/$LAUNCHER_JID\n")
    Path("image/mnt").mkdir()

    assert bot("run --job-file jobs --directory r --container image --bind data:/mnt").status == 1
    Path("data/1").write_text("bound")
    assert bot("run --rerun r").status == 0
    assert Path("r/tasks/1/stdout").read_text() == "in bound"


def test_an_image_that_cannot_be_had_is_named_as_the_cause(bot, tmp_path, monkeypatch):
    for name, value in runtime_environment(tmp_path).items():
        monkeypatch.setenv(name, value)

    done = bot(
        f"run --container sha256:{'0' * 64} --container-cachedir", tmp_path / "cache", "true"
    )

    assert done.status == 1
    assert "1 unfinished" in done.out
    assert f"in {tmp_path}/cache/images" in done.out


def test_the_worker_is_python_3_6():
    ast.parse((JOB_SCRIPTS / "run_worker.py").read_text(), feature_version=(3, 6))
