import json
import os
from pathlib import Path

from typer.testing import CliRunner

from eessi_bot import JobRecord, SlurmJob, cli
from tools.common.units import GIB
from tools.history.store import HistoryStore


def report(*arguments):
    result = CliRunner().invoke(
        cli.program(), ["report", *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == 0
    return result.stdout


def test_slurms_profile_is_plotted_and_kept(sbatch, slurm, tmp_path, monkeypatch):
    job_id = sbatch("--profile=task", "--acctg-freq=task=1", "--wrap=sleep 5; exit 4")
    SlurmJob(job_id).wait(120)
    before = set(tmp_path.iterdir())
    # The current directory is then somebody else's.
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    (tmp_path / "scratch").mkdir()

    [record] = json.loads(report(job_id, "--format=json"))

    assert record["outcome"] == "failed"
    assert record["headline"].endswith("(exit status 4).")
    assert record["note"] == "Profiled by Slurm."
    assert Path(record["plot"]).read_bytes().startswith(b"\x89PNG")
    assert set(tmp_path.iterdir()) - before == {tmp_path / "scratch"}
    assert list(slurm.directory.glob(f"profile/*/{job_id}_batch_*.h5"))


def test_a_waiting_job_says_why(sbatch):
    job_id = sbatch("--hold", "--job-name=[red]x", "--wrap=true")
    assert f"Job {job_id} ([red]x): Waiting: it is on hold (JobHeldUser)." in report(job_id)


def test_an_array_is_summed_up_and_a_task_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "slurm-5_30.out").write_text("slurmstepd: error: Exceeded job memory limit\n")
    common = {"submit": 1, "start": 2, "end": 102, "elapsed_s": 100, "node_list": "c1", "cpus": 8}
    common |= {"memory_bytes": 16 * GIB, "peak_memory_bytes": GIB, "work_dir": str(tmp_path)}
    db = tmp_path / "history.db"
    with HistoryStore(db, create=True) as history:
        history.add(
            JobRecord(f"5_{n}", state="COMPLETED", cpu_used_s=100, **common) for n in range(30)
        )
        history.add([JobRecord("5_30", state="FAILED", **common)])

    whole = report(5, "--db", db)
    assert "Array 5, 31 tasks: 30 completed, 1 failed." in whole
    assert whole.index("Out of memory") < whole.index("5_0 ")
    assert "5_30, the most demanding: It needs more. Ask for that with --mem=32G." in whole
    assert len(report(5, "--db", db, "--format=csv").splitlines()) == 32

    one = report("5_3", "--db", db)
    assert "--mem=1536M is enough" in one
    assert "It used 1 of its 8 cores on average; --cpus-per-task=2 is enough." in one


def test_the_samplers_file_corrects_a_killed_job_unless_it_is_an_older_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    db, start = tmp_path / "history.db", 1_700_000_000
    times = {"submit": start, "start": start, "end": start + 4, "elapsed_s": 4, "time_limit_s": 60}
    with HistoryStore(db, create=True) as history:
        history.add([JobRecord("6", state="TIMEOUT", cpus=2, work_dir=str(tmp_path), **times)])
    samples = "".join(f"sample {second} 1 1 {GIB} 0 0 - -\n" for second in (1, 2, 3, 4))
    file = tmp_path / "_bot_job6.profile.txt"

    file.write_text(f"eessi-bot-samples 1\nstart {start}\n{samples}")
    [record] = json.loads(report(6, "--db", db, "--format=json", "--plot-dir", tmp_path / "out"))
    assert (record["cpu_efficiency"], record["peak_memory_bytes"]) == (0.5, GIB)
    assert (tmp_path / "out" / "job-6.png").exists()

    file.write_text(f"eessi-bot-samples 1\nstart {start - 86400}\n{samples}")
    assert SlurmJob(6, db=db).profile is None
