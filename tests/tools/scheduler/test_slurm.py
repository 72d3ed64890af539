"""What a poll makes of squeue and sacct when they disagree."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tools.common.errors import TemporaryError
from tools.model import JobRef
from tools.scheduler.slurm import Slurm
from tools.slurm.queue import QueueEntry
from tools.slurm.record import JobRecord

JOB = JobRef("7", Path("/ours"))


def record(state, work_dir="/ours", submit=100, node_list="n1"):
    return JobRecord("7", "7", state=state, work_dir=work_dir, submit=submit, node_list=node_list)


@pytest.mark.parametrize(
    ("squeue", "sacct", "state", "flags"),
    [
        ([record("RUNNING")], [record("COMPLETED")], "RUNNING", ""),
        ([record("COMPLETED")], [record("COMPLETED")], "COMPLETED", "over settled"),
        ([record("COMPLETED")], [record("RUNNING")], "COMPLETED", "over"),
        ([record("FAILED")], [record("FAILED", node_list=None)], "FAILED", "over"),
        ([record("FAILED", submit=200)], [record("NODE_FAIL")], "FAILED", "over"),
        ([], [record("RUNNING")], "RUNNING", "unlisted"),
        ([], [record("REQUEUED")], "REQUEUED", "unlisted"),
        ([], [record("TIMEOUT")], "TIMEOUT", "over settled"),
        ([], [], None, "over"),
        ([], None, None, "unlisted"),
        ([record("FAILED")], None, "FAILED", "over"),
        ([record("RUNNING", "/theirs", 200)], [record("RUNNING")], None, "over"),
        ([], [record("RUNNING"), record("RUNNING", "/theirs", 200)], None, "over"),
    ],
)
def test_a_job_is_over_only_if_nothing_says_that_it_goes_on(squeue, sacct, state, flags):
    def records(*_, **__):
        if sacct is None:
            raise TemporaryError("slurmdbd is down.")
        return sacct

    client = SimpleNamespace(
        own_jobs="--me",
        queue=lambda *_: [QueueEntry(each, "", 0, "") for each in squeue],
        records=records,
    )

    seen = Slurm(lambda: client).poll([JOB], 0)[JOB]

    assert seen.record.state == state
    assert [
        name for name in ("over", "settled", "unlisted") if getattr(seen, name)
    ] == flags.split()
