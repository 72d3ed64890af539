from concurrent.futures import ThreadPoolExecutor

import pytest

from eessi_bot import BotError, SlurmJob, UnknownJobError, watcher

DOWN = "echo 'error: Connection refused' >&2; exit 1"
NO_ACCOUNTING = "echo 'Slurm accounting storage is disabled' >&2; exit 1"


def test_a_thousand_jobs_share_one_poll_and_finished_ones_need_none(sbatch, wrappers):
    watcher.max_age_s = 3600
    array = sbatch("--hold", "--array=1-999", "-t9", "--wrap=true")
    plain = sbatch("-H", "-t9", "--wrap=true")
    jobs = [*(SlurmJob(f"{array}_{task}") for task in range(1, 1000)), SlurmJob(plain)]

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda job: (job.state, job.reason), jobs)) == {
            ("PENDING", "JobHeldUser")
        }
    assert wrappers.calls() == ["squeue", "sacct"]

    whole = SlurmJob(array)
    for job in (whole, jobs[-1]):
        job.cancel()
        assert job.wait(120) == "CANCELLED"
    watcher.refresh()
    wrappers.calls()
    watcher.max_age_s = 0
    watcher.refresh()
    assert all(job.done() for job in [*jobs, *whole.parts, SlurmJob(plain)])
    assert wrappers.calls() == []

    watcher.sacct_fields.extend(["timelimitraw"])
    assert {job.get_info()["timelimitraw"] for job in jobs} == {"9"}
    assert wrappers.calls() == ["squeue", "sacct"]


def test_an_unknown_field_is_named_and_can_be_taken_back(sbatch):
    job = SlurmJob(sbatch("--hold", "--wrap=true"))
    watcher.sacct_fields.append("MaxRS")
    with pytest.raises(BotError, match=r"`MaxRS` in .*; did you mean `MaxRSS`"):
        job.get_info()
    watcher.sacct_fields.remove("MaxRS")
    assert job.get_info()["State"] == "PENDING"


def test_nothing_but_the_end_is_taken_for_the_end(sbatch, wrappers, forget):
    job_id = sbatch("--wrap=true")
    SlurmJob(job_id).wait(120)

    for squeue, sacct, state in [
        ('"$real" "$@" | sed s/COMPLETED/COMPLETING/', '"$real" "$@"', "COMPLETING"),
        (DOWN, '"$real" "$@"', "COMPLETED"),
        (DOWN, DOWN, "UNKNOWN"),
        ("true", DOWN, "UNKNOWN"),
        ('"$real" "$@"', "true", "COMPLETED"),
    ]:
        forget()
        wrappers.set("squeue", squeue)
        wrappers.set("sacct", sacct)
        job = SlurmJob(job_id)
        assert (job.state, job.done()) == (state, False)
        with pytest.raises(TimeoutError, match=f"still {state}"):
            job.wait(0)

    wrappers.set("sacct")
    assert job.wait(120) == "COMPLETED"


def test_waiting_backs_off_to_a_minute(sbatch, monkeypatch):
    pauses = []
    monkeypatch.setattr("tools.slurm.job_cache.time.sleep", pauses.append)
    job = SlurmJob(sbatch("--hold", "--wrap=true"))
    assert job.state == "PENDING"
    for _ in zip(range(20), job.follow(), strict=False):
        pass
    ours = [pause for pause in pauses if pause >= 0.5]
    assert ours == sorted(ours)
    assert (ours[0], ours[-1]) == (0.5, 60)


def test_without_accounting_the_queue_is_enough(sbatch, wrappers):
    wrappers.set("sacct", NO_ACCOUNTING)
    failing, held = SlurmJob(sbatch("--wrap=exit 3")), SlurmJob(sbatch("--hold", "--wrap=true"))

    assert failing.wait(120) == "FAILED"
    assert (failing.records[0].exit_status, failing.usage.cpu_s) == (3, None)
    assert failing.log_path.exists()

    wrappers.set("squeue", "true")
    assert held.wait(120) == "UNKNOWN"


@pytest.mark.parametrize(
    ("job_id", "error", "words"),
    [
        (60_000_000, UnknownJobError, "Slurm knows no job 60000000"),
        ("1;elsewhere", BotError, "That cluster can't be found"),
        (0, BotError, "not a job id"),
        (2**32 + 1, BotError, "not a job id"),
        ("--me", BotError, "not a job id"),
    ],
)
def test_a_wrong_id_is_an_error_and_not_an_endless_wait(sbatch, job_id, error, words):
    with pytest.raises(error, match=words):
        SlurmJob(job_id).wait(5)
