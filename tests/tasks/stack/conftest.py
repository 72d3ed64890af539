import os

import pytest

from tests.tasks.stack.stack_bench import StackBench
from tools.builder import journal


@pytest.fixture
def bench(tmp_path, monkeypatch):
    # No test here cuts the power, and these would be most of their time.
    monkeypatch.setattr(journal, "_sync", list)
    monkeypatch.setattr(os, "fsync", int)
    monkeypatch.setattr("tasks.builder.finish._draw", lambda *_: "")
    bench = StackBench(tmp_path)
    bench.store.database.query("PRAGMA synchronous = OFF")
    return bench
