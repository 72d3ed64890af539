import json
from pathlib import Path

import pytest

from eessi_bot import SlurmJob

RUN = "run --format json --directory out"


def test_a_line_that_ends_in_the_background_is_waited_for(bot):
    lines = (
        "sleep 1 && touch done & # late",
        "(sleep 0.3; exit 3) & true &",
        "false &",
        "sleep 600 & true",
        "nonesuch & sleep 0.5; true &",
        "true & wait; true &",
    )
    Path("jobs").write_text("\n".join([*lines, "false # later, with &"]))

    done = bot(f"{RUN} -n 4 --job-file jobs")

    assert done.column("exit_status") == [0, 3, 1, 0, 127, 0, 1]
    assert Path("done").exists()


def test_a_task_is_stopped_at_its_limit_and_tried_again(bot):
    script = "[ $1 = 2 ] && exit 7; [ -e tried ] && exit; touch tried; trap exit TERM; sleep 600"
    options = "-n 2 --task-time 0:01 --retries 2 --batch-range n=1..2"

    done = bot(f"{RUN} {options} -- sh -c", script, "sh", "{p[n]}")

    assert (done.column("outcome"), done.column("tries")) == (
        ["succeeded", "exit status 7"],
        [2, 3],
    )
    assert json.loads(Path("out/tasks/1.1/status.json").read_text())["timed_out"]
    assert Path("out/tasks/1.1/exit_status").read_text() == "124\n"


def test_fail_fast_starts_no_more_and_a_rerun_can_drop_it(bot):
    done = bot(f"{RUN} -n 1 --fail-fast --batch-range n=1..4 -- test {{p[n]}} != 2")
    assert done.column("state") == ["succeeded", "failed", "unfinished", "unfinished"]

    assert "because of --fail-fast" in bot("run --rerun out").out
    assert bot("run --rerun out --no-fail-fast --format json").column("exit_status") == [0, 1, 0, 0]


def test_local_slots_share_out_the_cards(bot, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,3,4,6,7")

    done = bot(
        f"{RUN} -n 3 --gpus-per-task 2 --batch-range n=1..2 -- printenv CUDA_VISIBLE_DEVICES"
    )

    assert [Path(each).read_text() for each in done.column("stdout")] == ["1,3\n", "4,6\n"]


@pytest.mark.parametrize("mode", ["--tasks 2", "--array"])
def test_a_compact_run_keeps_directories_only_for_what_failed(bot, cluster, mode):
    script = "echo out $1; [ $1 != 3 -o -e fixed ]"
    options = f"{mode} --mem 50M --compact --follow --batch-range n=1..4"

    done = bot(f"{RUN} {options} -- sh -c", script, "sh", "{p[n]}")

    assert done.column("exit_status") == [0, 0, 1, 0]
    assert [path.name for path in Path("out/tasks").iterdir()] == ["3"]
    assert not list(Path("out").rglob("claims*"))
    shown = bot("follow out --task 4").out
    assert "  out 4\n" in shown and "out 1" not in shown and "out 2" not in shown

    first = json.loads(Path("out/submissions/1/submission.json").read_text())["job_id"]
    said = bot("report", f"{first}_3" if mode == "--array" else first).out
    assert "number 3: exit status 1" in said and "  out 3\n" in said

    Path("fixed").touch()
    assert bot("run --rerun out --follow").status == 0
    job = SlurmJob(json.loads(Path("out/submissions/2/submission.json").read_text())["job_id"])
    assert job.wait(120) == "COMPLETED"
    assert [(each["p[n]"], each["state"]) for each in job.tasks][2] == ("3", "succeeded")


def test_the_report_on_a_run_adds_up_its_tasks(bot, cluster):
    holds = "import time; held = b'x' * 70 * 2**20; time.sleep(4)"
    submitted = bot(f"{RUN} -N 1 -n 4 --mem 1G --batch-range n=1..4 -- python3 -c", holds)
    job = SlurmJob(submitted.records[0]["job_id"])
    job.wait(120)

    (record,) = bot("report --format json", job.job_id).records

    assert 4 * 70 < record["peak_memory_bytes"] / 2**20 < 4 * 90
    assert record["peak_memory_bytes"] == job.usage.peak_memory_bytes and record["plot"]
