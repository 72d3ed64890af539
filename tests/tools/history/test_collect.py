import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tasks.jobs.history import Historian
from tests.support.records import add_build
from tools.common.errors import BotError, TemporaryError
from tools.config.sections import History
from tools.history import collect
from tools.history.store import HistoryStore
from tools.model import FinalReport, PullRef, Work
from tools.slurm.record import JobRecord
from tools.store.store import Store

DAY, OVERLAP = collect.DAY_S, collect.OVERLAP_S
NOW = 1_768_000_000


def test_collecting_resumes_after_a_failure_and_then_catches_up(monkeypatch):
    asked, store = [], HistoryStore(":memory:")

    def sacct(*_, since, until, **__):
        asked.append((since, until))
        if len(asked) == 3:
            raise TemporaryError("slurmdbd is down")
        return []

    def run(now, **options):
        monkeypatch.setattr(time, "time", lambda: now)
        collect.collect(
            store,
            SimpleNamespace(records=sacct, with_cache_noted=list, sacct_fields=list, user=None),
            ["--allusers"],
            **options,
        )

    recent, start = NOW - OVERLAP, NOW - 2 * DAY
    with pytest.raises(TemporaryError):
        run(NOW, since=start)
    run(NOW, since=start)
    run(NOW + DAY)

    assert asked == [
        *[(recent, None), (recent - DAY, recent), (start, recent - DAY)],
        *[(recent, None), (start, recent - DAY)],
        *[(recent, recent + DAY), (recent + DAY, None)],
    ]
    assert store.collected("--allusers") == (start, NOW + DAY)
    assert store.collected("--user=ada") is None


def test_collecting_without_sacct_says_so(history, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BotError, match="where Slurm is installed"):
        history.run("collect")


def test_a_build_is_recorded_once_despite_a_crash_and_sacct_does_not_undo_it(history, monkeypatch):
    store = Store(history.directory)
    bot = SimpleNamespace(store=store, config=lambda: SimpleNamespace(history=History()))
    accounted = JobRecord("5", submit=NOW, state="COMPLETED", peak_memory_bytes=900)
    for report in None, FinalReport("SUCCESS", usage=replace(accounted, peak_memory_bytes=100)):
        add_build(store, origin=PullRef("o/r", 3), work=Work(("zlib-1.3.eb",)), report=report)

    with monkeypatch.context() as crash, pytest.raises(SystemExit):
        crash.setattr(store.jobs, "mark_in_history", sys.exit)
        Historian(bot).step()
    assert [Historian(bot).step() for _ in range(2)] == [True, False]
    with HistoryStore(history.db) as jobs:
        jobs.add([replace(accounted, qos="long")])

    fields = "pr,node_type,easyconfigs,peak_memory_bytes,qos"
    (job,) = history.records("jobs", "--fields", fields)
    assert list(job.values()) == [3, "zen4", "zlib-1.3.eb", 100, "long"]
