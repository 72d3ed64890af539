"""Slurm's own words, where the test clusters can't be made to say them."""

from pathlib import Path

import pytest

from tools.common.environment import own_job_environment
from tools.common.errors import BotError, TemporaryError
from tools.common.units import GIB
from tools.slurm import qos, queue
from tools.slurm.client import BusyError, Client
from tools.slurm.ending import had_memory_kill
from tools.slurm.job_status import parts_of
from tools.slurm.options import check_untrusted, parse_options
from tools.slurm.record import JobRecord
from tools.slurm.sacct.parse import DELIMITER, parse_sacct
from tools.slurm.sinfo import Limits

FAILED = "sbatch: error: Batch job submission failed: "
POLICY = (
    f"\n{FAILED}Job violates accounting/QOS policy"
    " (job submit limit, user's size and/or time limits)"
)
QOS = """\
normal||1-00:00:00|cpu=64|||mem=100G|
long|OverPartQOS|7-00:00:00|||||
short||01:00:00||mem=50G|||
"""
USER = """\
stack|stack||long,normal|normal|||mem=200G|
stack|other||long||||mem=10G|
"""


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return (str(path),)


def squeue_line(**fields):
    names = (each.partition(":")[0] for each in queue.FORMAT.split(","))
    return "".join(fields.get(name, "") + DELIMITER for name in names)


@pytest.mark.parametrize(
    ("said", "status", "kind"),
    [
        (f"sbatch: error: QOSMaxSubmitJobPerUserLimit{POLICY}", 1, BusyError),
        (f"sbatch: error: AssocMaxSubmitJobLimit{POLICY}", 1, BusyError),
        (f"sbatch: error: QOSMaxWallDurationPerJobLimit{POLICY}", 1, BotError),
        (f"{FAILED}Required partition not available (inactive or drain)", 1, BusyError),
        (f"{FAILED}Protocol authentication error", 1, TemporaryError),
        (f"{FAILED}Connection forced closed by quiesce timeout", 1, TemporaryError),
        (f"{FAILED}Unexpected missing socket error", 1, TemporaryError),
        ("Valid gres options are:", 0, BotError),
    ],
)
def test_which_refusals_pass(tmp_path, said, status, kind):
    client = Client(program(tmp_path / "sbatch", f'echo "{said}" >&2; exit {status}'))

    with pytest.raises(BotError) as raised:
        client.submit([], tmp_path, ["job.sh"], 1)

    assert type(raised.value) is kind


@pytest.mark.parametrize(
    "start",
    [
        "slurmstepd-n1:",
        "[2026-12-25T12:00:00.123]",
        "[2026-12-25T12:00:00.123+01:00]",
        "[2026-12-25T12:00:00Z]",
        "[Dec 25 12:00:00]",
    ],
)
def test_the_line_about_a_kill_for_memory(tmp_path, start):
    line = f"{start} error: Detected 1 oom_kill event in StepId=5.batch. Some of the step tasks"
    (tmp_path / "log").write_text(f"make: done\n{line} have been OOM Killed.\n")

    assert had_memory_kill(JobRecord("5"), tmp_path / "log")


@pytest.mark.parametrize(
    ("text", "expected"), [("256", (1, 0)), ("9", (0, 9)), ("1:0", (1, 0)), ("0:15", (0, 15))]
)
def test_squeues_exit_codes(text, expected):
    (entry,) = queue.parse_squeue(squeue_line(exit_code=text))

    assert (entry.record.exit_status, entry.record.exit_signal) == expected


def test_a_revoked_job_runs_on_another_cluster(tmp_path):
    squeue = program(tmp_path / "squeue", f"echo '{squeue_line(JobID='7', State='REVOKED')}'")
    records = [JobRecord("7", state="RUNNING", submit=1), JobRecord("7", state="REVOKED", submit=1)]

    (part,) = parts_of(records, Client(squeue=squeue).queue("", "--me"))

    assert (part.record.state, part.requeues) == ("RUNNING", 0)


def test_a_resize_is_no_requeue():
    states = "REQUEUED", "RESIZING", "COMPLETED"

    (part,) = parts_of([JobRecord("7", state=s, submit=n) for n, s in enumerate(states)], [])

    assert part.requeues == 1


def test_sacct_asks_the_cluster_that_squeue_asks(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CLUSTERS", "other")
    program(tmp_path / "sacct", f'echo "$@" >{tmp_path}/words')

    list(Client(squeue=(str(tmp_path / "squeue"),)).records("--jobs=7"))

    assert "--clusters=other" in Path(tmp_path / "words").read_text().split()


@pytest.mark.parametrize(("kind", "expected"), [("a100", 0), ("a100_3g.20gb", None)])
def test_a_mig_slice_has_no_gpu_efficiency(kind, expected):
    (job,) = parse_sacct(
        [
            "JobID|State|ElapsedRaw|AllocTRES|TRESUsageInTot",
            f"7|COMPLETED|100|gres/gpu=1,gres/gpu:{kind}=1|",
            "7.batch|COMPLETED|100||gres/gpuutil=0",
        ]
    )

    assert job.gpu_efficiency == expected


@pytest.mark.parametrize(
    ("options", "of_partition", "expected"),
    [
        ("", "N/A", Limits(100 * GIB, 86400, 64)),
        ("", "short", Limits(50 * GIB, 3600, 64)),
        ("--qos=long", "short", Limits(50 * GIB, 7 * 86400)),
        ("--account=other", "N/A", Limits(10 * GIB, 7 * 86400)),
    ],
)
def test_the_limits_of_a_qos(options, of_partition, expected):
    partitions = [{"PartitionName": "build", "QoS": of_partition}]

    assert qos.limits(QOS, USER, partitions, parse_options(options, "")) == expected


def test_the_options_of_26_05():
    check_untrusted(parse_options("--mem-update 10@5", "the hook"))
    with pytest.raises(BotError, match="changes what the job runs"):
        check_untrusted(parse_options("--container-type=oci", "the hook"))


def test_the_variables_of_a_surrounding_job_are_not_passed_on(monkeypatch):
    theirs = {"SLURM_NPROCS", "SLURM_TRES_PER_TASK", "SLURM_CPU_BIND", "SLURM_GPUS_PER_NODE"}
    for name in *theirs, "SLURM_CONF", "SLURM_MPI_TYPE":
        monkeypatch.setenv(name, "4")

    assert theirs.isdisjoint(own_job_environment())
    assert {"SLURM_CONF", "SLURM_MPI_TYPE"} <= own_job_environment().keys()
