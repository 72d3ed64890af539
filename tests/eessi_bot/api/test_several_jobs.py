"""`report` on several jobs, error files, and one outcome everywhere."""

import json
import os
from datetime import timedelta

from typer.testing import CliRunner

from eessi_bot import Filters, JobRecord, SlurmJob, cli, list_jobs, list_records
from tests.support.site import eessi_bot
from tools.common.units import GIB
from tools.history.store import HistoryStore
from tools.slurm.job_status import Part
from tools.slurm.log_path import error_path, log_path
from tools.slurm.record import OUTCOMES

SCRIPT = """#!/bin/bash
#SBATCH -o out-%j.log --error=err-%j.log  # both
python3 -c "{}['subject']"
"""


def invoke(*words, status=0):
    result = CliRunner().invoke(cli.program(), list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status
    return result


def test_a_kill_that_only_the_error_file_shows_is_known_everywhere(sbatch, tmp_path):
    (tmp_path / "job.sh").write_text(SCRIPT)
    name, db = f"--job-name={os.getpid()}-several", tmp_path / "history"
    grows = "--wrap=python3 -c \"import time; held = b'x' * 300 * 2**20; time.sleep(100)\""
    failed = sbatch(name, "job.sh")
    killed = sbatch(name, "--mem=100M", "--acctg-freq=1", "--error=20261226_%j_1.err", grows)
    jobs = [SlurmJob(failed), SlurmJob(killed)]
    assert [each.wait(120) for each in jobs] == ["FAILED", "FAILED"]
    errors = f"20261226_{killed}_1.err"
    recent = {"since": timedelta(hours=1), "name": name.partition("=")[2]}
    invoke("history", "collect", "--db", db, "--since", "10m")

    assert [each.outcome for each in jobs] == ["failed", "out of memory"]
    assert jobs[1].records[0].outcome == jobs[1].attempts[0].outcome == "out of memory"
    assert [each.error_path.name for each in jobs] == [f"err-{failed}.log", errors]
    for source in None, db:
        records = list_records(Filters(**recent), source)
        assert [each["outcome"] for each in records] == ["failed", "out of memory"]
        assert set(list_jobs(Filters(**recent, outcome="oom"), source)) == {SlurmJob(int(killed))}

    one = invoke("report", f"out-{failed}.log").stdout
    assert "KeyError: 'subject'" in one and f"out-{failed}.log (empty)" in one
    both = invoke(
        "report", f"{failed},{killed}", f"slurm-{killed}.out", errors, 4_000_000, status=1
    )
    assert "2 jobs: 1 failed, 1 out of memory." in both.stdout and "--mem=256M" in both.stdout
    assert "Slurm knows no job 4000000" in both.stderr
    filtered = invoke("report", "--since=1h", "--name", recent["name"], "--format=json")
    assert [each["outcome"] for each in json.loads(filtered.stdout)] == [
        "failed",
        "out of memory",
    ]


def test_a_forgotten_jobs_files_are_found_through_its_script(tmp_path):
    for name, text in ("job.sh", SCRIPT), ("out-7.log", ""), ("err-7.log", ""):
        (tmp_path / name).write_text(text)
    part = Part(
        (JobRecord("7", work_dir=str(tmp_path), extra={"SubmitLine": "sbatch -c 2 job.sh -e 10"}),)
    )

    assert (log_path(part).name, error_path(part).name) == ("out-7.log", "err-7.log")


def test_the_table_has_the_waste_and_only_advice_that_still_holds(tmp_path, monkeypatch):
    def job(number, name, state, gib, peak_gib):
        sizes = {"memory_bytes": gib * GIB, "peak_memory_bytes": peak_gib * GIB, "cpus": 1}
        times = {"submit": number, "start": 10, "elapsed_s": 3600, "cpu_used_s": 2700}
        return JobRecord(str(number), name=name, state=state, node_list="c1", **sizes, **times)

    jobs = [job(1, "fixed", "OUT_OF_MEMORY", 2, 2), job(2, "fixed", "COMPLETED", 4, 3)]
    jobs += [job(3, "Zoë", "COMPLETED", 64, 1), job(4, "Zoë", "COMPLETED", 64, 8)]
    with HistoryStore(tmp_path / "h", create=True) as history:
        history.add(jobs)
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PATH": str(tmp_path)}

    shown = eessi_bot("report", "--db", tmp_path / "h", env=plain).stdout
    coloured = eessi_bot("report", "--db", tmp_path / "h", env=plain | {"FORCE_COLOR": "1"}).stdout

    assert "wasted 0.75 of 3 core-hours (25 %), 120 of 134 GiB-hours (90 %)." in shown
    assert "4 (Zoë, the most demanding of 2): Memory peaked at 8 GiB of 64 GiB" in shown
    assert "It needs more" not in shown and "\x1b" not in shown
    assert "\x1b[31mout of memory" in coloured


def test_sql_and_python_agree_on_every_outcome():
    kinds = [
        (state, killed) for state in (*OUTCOMES, "NEW_STATE", None) for killed in (False, True)
    ]
    records = [JobRecord(str(n), state=s, step_out_of_memory=k) for n, (s, k) in enumerate(kinds)]
    with HistoryStore(":memory:") as history:
        history.add(records)
        for outcome in set(OUTCOMES.values()):
            found = [each.record for each in history.jobs(Filters(outcome=outcome))]
            assert found == [each for each in records if each.outcome == outcome] != []


def test_jobs_of_two_clusters_differ():
    assert SlurmJob(12) == SlurmJob("012") != SlurmJob("12_1")
    assert SlurmJob("12;a") == SlurmJob(12, "a") != SlurmJob(12, "b")


def test_one_jobs_idle_cores_are_not_taken_from_another_of_its_name(tmp_path):
    def job(number, peak_gib, share):
        used = {"peak_memory_bytes": peak_gib * GIB, "cpu_used_s": share * 16 * 3600}
        granted = {"memory_bytes": 64 * GIB, "cpus": 16, "elapsed_s": 3600, "node_list": "c1"}
        return JobRecord(number, name="sim", state="COMPLETED", start=1, **used, **granted)

    with HistoryStore(tmp_path / "h", create=True) as history:
        history.add([job("1", 4, 0.06), job("2", 3, 0.98)])

    shown = eessi_bot("report", "--db", tmp_path / "h", env={"PATH": str(tmp_path)}).stdout

    assert "--mem=6G" in shown and "--cpus-per-task" not in shown
