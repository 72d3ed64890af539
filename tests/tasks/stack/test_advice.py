"""A sync has no pull request, so nobody can send it a `bot:` command."""

import pytest

from tasks import failures
from tools.comments.sync import sync_comment
from tools.slurm.client import BusyError


def told(bench):
    text = sync_comment(bench.config, [bench.store.records(bench.build)])
    assert "bot:" not in text and "pull request" not in text and "push" not in text
    return text


@pytest.mark.parametrize(
    ("state", "output", "advice"),
    [
        ("FAILED", "cp: No space left on device", "free disk space"),
        ("NODE_FAIL", "", "The cluster stopped the job"),
    ],
)
def test_a_failure_of_a_sync_names_no_pull_request(bench, state, output, advice):
    bench.sync({"App": []})
    outcome = "failed" if output else "building"
    bench.write_outcome(bench.live["App"], "App", outcome, output=output)

    bench.finish("App", state, App=outcome)

    assert advice in told(bench)


def test_a_sync_that_slurm_never_takes_is_told_to_sync_again(bench, monkeypatch):
    monkeypatch.setattr(type(failures.BUSY_SLURM), "gives_up", lambda *_: True)
    bench.scheduler.errors["submit"] = [BusyError("The quota is full.")]

    bench.add_sync()
    bench.go()

    assert "Try `eessi-bot stack sync" in told(bench)
