"""A run whose job Slurm describes in scripted ways, on a clock that only sleeping moves."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from tasks.runs import follow as run_follow
from tools.common.errors import TemporaryError
from tools.runs.directory import Run, Submission, write_tasks
from tools.runs.results import Results
from tools.runs.task_list import Task
from tools.slurm import job_cache
from tools.slurm.queue import QueueEntry
from tools.slurm.record import JobRecord


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Takes the job's state by the second. Gives the snapshots, and when Slurm was asked."""
    run = Run.create(tmp_path / "run", [Task(1, ["true"])])
    (directory := run.submission_directory(1)).mkdir()
    write_tasks(directory, run.tasks())
    run.save(Submission(1, "packed", 1, "/", job_id="7"))
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = clock.time = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    for module in (run_follow, job_cache):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(run_follow, "watcher", job_cache.Watcher())

    def follow(state_at, work_dir=str(directory)):
        polls = []

        def ask(*_):
            polls.append(clock.now)
            if (state := state_at(clock.now)) is None:
                return job_cache.Answer(problem=TemporaryError("Slurm did not answer."))
            entry = QueueEntry(JobRecord("7", state=state, work_dir=work_dir), "", 0, "")
            return job_cache.Answer({"7": [entry]}, {"7": []}, has_accounting=False)

        monkeypatch.setattr(job_cache, "ask", ask)
        return list(run_follow.follow_run(Results(run))), polls

    return follow


def test_it_backs_off_to_a_minute_and_outlasts_failed_polls_and_completing(follow):
    stages = [(600, "RUNNING"), (900, None), (1200, "COMPLETING"), (9999, "TIMEOUT")]

    snapshots, polls = follow(lambda now: next(state for end, state in stages if now < end))

    assert 1200 <= polls[-1] <= 1260
    assert 50 < max(later - earlier for earlier, later in pairwise(polls)) <= 60
    assert any(each.status.problem for each in snapshots)
    assert [each.results[0].state for each in snapshots[-2:]] == ["waiting", "unfinished"]


def test_another_job_with_the_same_id_is_not_waited_for(follow):
    snapshots, _ = follow(lambda now: "RUNNING", work_dir="/home/someone")

    assert [each.status.done for each in snapshots] == [True]
