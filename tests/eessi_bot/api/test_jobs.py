import re
import subprocess
import sys

import pytest

import eessi_bot
from eessi_bot import BotError, Filters, JobRecord, SlurmJob, list_jobs, list_records
from tests.support.paths import PROJECT
from tools.history.store import HistoryStore

PAGE = (PROJECT / "docs" / "history.md").read_text()


def test_the_documented_examples_run(sbatch):
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)), {})


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(eessi_bot, name) and f"`{name}`" in PAGE for name in eessi_bot.__all__)


def test_a_hook_does_not_pay_for_the_rest():
    code = "import eessi_bot, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sqlite3", "tools.slurm", "pydantic", "rich"} & set(loaded)


def test_a_command_starts_without_loading_what_the_bot_needs():
    code = "import eessi_bot.cli, eessi_bot.terminal.start_run, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tools.config.model", "yaml", "sqlite3"} & set(loaded)


def test_a_requeued_job_has_both_attempts(sbatch, slurm, wrappers, forget):
    # Accounting tells attempts apart by the second of their submission.
    again = "sleep 1; scontrol requeuehold $SLURM_JOB_ID; sleep 60"
    script = f'[ -n "$SLURM_RESTART_COUNT" ] || {{ {again}; }}'
    job = SlurmJob(sbatch("--requeue", "-o", "run-%4j.%u.txt", f"--wrap={script}"))
    assert any(each.state == "PENDING" and job.requeues for each in job.follow(120))
    slurm.run("scontrol", "update", f"job={job.job_id}", "StartTime=now+3")
    slurm.run("scontrol", "release", job.job_id)
    assert job.wait(120) == "COMPLETED"
    log = job.log_path

    forget()
    wrappers.set("squeue", "true")
    job = SlurmJob(job.job_id, cluster="lab")
    assert [each.state for each in job.attempts] == ["REQUEUED", "COMPLETED"]
    assert (job.requeues, job.preemptions, job.done()) == (1, 0, True)
    assert job.log_path == log
    assert log.exists()


def test_a_heterogeneous_job_is_its_components(sbatch):
    job = SlurmJob(sbatch("--wrap=echo both", "-n1", ":", "-n2"))
    assert job.wait(120) == "COMPLETED"
    assert [part.job_id for part in job.parts] == [f"{job.job_id}+0", f"{job.job_id}+1"]
    assert [record.cpus for record in SlurmJob(f"{job.job_id}+1").records] == [2]
    assert job.log_path.read_text() == "both\n"


def test_one_waiting_task_can_be_cancelled_and_another_run(sbatch, slurm):
    array = sbatch("--hold", "--array=1-4", "--wrap=echo $SLURM_ARRAY_TASK_ID")
    first, second, third = (SlurmJob(f"{array}_{task}") for task in (1, 2, 3))
    assert [each.job_id for each in list_jobs(Filters(job=array))] == [f"{array}_[1-4]"]

    second.parts[0].cancel()
    slurm.run("scontrol", "release", first.job_id)

    assert (first.wait(120), second.wait(120), third.state) == ("COMPLETED", "CANCELLED", "PENDING")
    assert first.log_path.read_text() == "1\n"
    assert not SlurmJob(array).done()


def test_the_history_answers_where_there_is_no_slurm(tmp_path, monkeypatch):
    def attempt(job_id, state, submit, cluster="a", **more):
        times = {"submit": submit, "start": submit + 5, "end": submit + 105, "elapsed_s": 100}
        return JobRecord(job_id, cluster=cluster, state=state, **times, **more)

    monkeypatch.setenv("PATH", str(tmp_path))
    db, year = tmp_path / "history.db", 365 * 86400
    with HistoryStore(db, create=True) as history:
        history.add(
            [
                attempt("7", "FAILED", year),
                attempt("7", "PREEMPTED", 2 * year),
                attempt("7", "COMPLETED", 2 * year + 200, node_list="c[08-10]"),
                attempt("7", "TIMEOUT", 3 * year, cluster="b"),
                attempt("9_1", "COMPLETED", year, cpus=1, cpu_used_s=100),
                attempt("9_2", "COMPLETED", year, cpus=3, cpu_used_s=0),
            ]
        )

    job = SlurmJob("7;a", db=db)
    assert (job.wait(), job.preemptions, job.nodes) == ("COMPLETED", 1, ["c08", "c09", "c10"])
    assert job.submit_time.timestamp() == 2 * year
    assert SlurmJob(9, db=db).efficiency.cpu == 0.25
    assert [each.state for each in list_jobs(Filters(job=7), db)] == [
        *("FAILED", "COMPLETED", "TIMEOUT")
    ]
    assert [each["state"] for each in list_records(Filters(since=2 * year, cluster="a"), db)] == [
        *("PREEMPTED", "COMPLETED")
    ]
    with pytest.raises(BotError, match="on each of a, b"):
        SlurmJob(7, db=db).done()
    with pytest.raises(BotError, match="where Slurm is installed"):
        SlurmJob(8, db=db).done()
