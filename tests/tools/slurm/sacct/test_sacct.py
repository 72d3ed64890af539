import json
import time
from dataclasses import asdict, replace
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.common.errors import BotError
from tools.common.units import GIB, MIB
from tools.slurm.record import JobRecord
from tools.slurm.sacct.parse import DELIMITER, parse_sacct
from tools.slurm.values import format_time_limit

GPU_JOB = """\
JobID|JobName|State|ExitCode|Submit|Start|End|Elapsed|Timelimit|TotalCPU|MaxRSS|NTasks|AllocTRES|TRESUsageInTot|MaxVMSize|Group
7|torch|FAILED|1:0|1000|1060|1160|00:01:40|00:03:20|03:20.000|||cpu=4,gres/gpu:a100=2,gres/gpu=2,mem=8G,node=1|||hpc
7.batch|batch|FAILED|1:0|1060|1060|1160|00:01:40||00:20.000|1G|1||cpu=00:00:20,mem=1G,vmem=9G|9G|
7.0|train|OUT_OF_MEMORY|0:125|1100|1100|1150|00:00:50||03:00.000|3G|2||cpu=00:03:00,gres/gpumem=20G,gres/gpuutil=160,mem=4G|7G|
7.1|test|COMPLETED|0:0|1150|1150|1160|00:00:10||00:00:00|0|1||cpu=00:00:00,mem=0|0|
"""


def read(text, **options):
    problems = []
    jobs = parse_sacct(text.split("\n"), on_problem=lambda *p: problems.append(p), **options)
    return list(jobs), problems


def one(*lines):
    (job,), problems = read("\n".join(lines))
    assert problems == []
    return job


def test_a_job_and_its_steps_make_one_record():
    job = one(GPU_JOB)

    assert job == JobRecord(
        job_id="7",
        name="torch",
        state="FAILED",
        exit_status=1,
        exit_signal=0,
        submit=1000,
        start=1060,
        end=1160,
        elapsed_s=100,
        time_limit_s=200,
        cpus=4,
        nodes=1,
        gpus=2,
        gpu_type="a100",
        memory_bytes=8 * GIB,
        cpu_used_s=200,
        max_rss_bytes=3 * GIB,
        peak_memory_bytes=4 * GIB,
        gpu_used_s=80,
        gpu_memory_bytes=20 * GIB,
        step_out_of_memory=True,
        extra={"MaxVMSize": "7G", "Group": "hpc"},
    )
    assert (job.cpu_efficiency, job.mem_efficiency, job.time_efficiency) == (0.5, 0.5, 0.5)
    assert (job.gpu_efficiency, job.wait_s) == (0.4, 60)
    assert JobRecord(**json.loads(json.dumps(asdict(job)))) == job


def test_efficiency_is_not_capped_and_waits_for_the_end():
    job = replace(one(GPU_JOB), cpu_used_s=800.0, peak_memory_bytes=16 * GIB)
    assert (job.cpu_efficiency, job.mem_efficiency) == (2, 2)
    running = replace(job, state="RUNNING")
    assert (running.cpu_efficiency, running.mem_efficiency) == (None, None)


@pytest.mark.parametrize(
    ("columns", "values", "field", "expected"),
    [
        ("State", "CANCELLED by 1234", "cancelled_by", 1234),
        ("State|ExitCode", "RUNNING|0:0", "exit_status", None),
        ("Elapsed", "451-06:00:24", "elapsed_s", 451 * 86400 + 21624),
        ("Elapsed", "INVALID", "elapsed_s", None),
        ("TimelimitRaw", "90", "time_limit_s", 5400),
        ("TimelimitRaw|Timelimit", "Partition_Limit|UNLIMITED", "time_limit_s", None),
        ("UserCPU|SystemCPU", "01:00.500|00:00:02", "cpu_used_s", 62.5),
        ("ReqMem|AllocCPUS", "2Gc|4", "memory_bytes", 8 * GIB),
        ("ReqMem|NNodes", "1.50Gn|2", "memory_bytes", 3 * GIB),
        ("ReqMem|NNodes", "2G|2", "memory_bytes", 2 * GIB),
        ("ReqMem|AllocTRES", "0n|mem=500M", "memory_bytes", 500 * MIB),
        ("ReqMem", "0n", "memory_bytes", None),
        ("ReqMem", "16?", "memory_bytes", None),
        ("NNodes", "1K", "nodes", 1024),
        ("AllocCPUS|ReqCPUS", "0|8", "cpus", 8),
        ("AllocTRES", "gres/gpu:a100=1,gres/gpu:h100=2,gres/gpumem=0", "gpus", 3),
        ("AllocTRES", "cpu=1", "gpus", 0),
        ("AllocTRES|ReqTRES", "|gres/gpu=2", "gpus", 2),
        ("Start", "None", "start", None),
        ("Start|End|NodeList", "50|50|None assigned", "start", None),
        ("NodeList", "None assigned", "node_list", None),
        ("MaxRSS|NTasks", "1024K|4", "peak_memory_bytes", 4 * MIB),
        ("JobName|", "trailing delimiter|", "name", "trailing delimiter"),
    ],
)
def test_each_way_to_print_a_value(columns, values, field, expected):
    assert getattr(one(f"JobID|{columns}", f"1|{values}"), field) == expected


def test_a_job_too_short_to_be_sampled_has_no_zeros():
    job = one("JobID|Elapsed|NCPUS|TotalCPU|MaxRSS", "1|00:00:01|1|00:00:00|", "1.0||1|00:00:00|0")
    assert (job.cpu_efficiency, job.max_rss_bytes, job.peak_memory_bytes) == (None, None, None)


def test_a_step_without_total_cpu_counts_by_its_tres():
    job = one(
        "JobID|TotalCPU|TRESUsageInTot",
        "1|00:05.000|",
        "1.batch|00:05.000|cpu=00:00:05",
        "1.0|00:00:00|cpu=00:01:00",
    )
    assert job.cpu_used_s == 65


def test_attempts_stay_apart_and_a_stray_step_belongs_to_none():
    jobs, problems = read("JobID|MaxRSS\n4.0|9G\n5|\n5.0|1G\n6.0|9G\n5|\n5.0|2G")
    assert ([job.max_rss_bytes for job in jobs], problems) == ([GIB, 2 * GIB], [])


@pytest.mark.parametrize(
    ("job_id", "expected"),
    [
        ("12", ("regular", None, None, 1)),
        ("12_3", ("array", 3, None, 1)),
        ("12_[4-9,15%2]", ("array", None, None, 7)),
        ("12_[1-99:2]", ("array", None, None, 50)),
        ("12_[1,3,7,1...]", ("array", None, None, None)),
        ("12+1", ("het", None, 1, 1)),
    ],
)
def test_arrays_and_heterogeneous_jobs(job_id, expected):
    job = one("JobID", job_id)
    assert (job.job_id, job.parent_id) == (job_id, "12")
    assert (job.kind, job.array_task, job.het_offset, job.job_count) == expected


@pytest.fixture
def central_europe(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("clocks", "elapsed", "wait"),
    [
        ("02:40 02:50 02:10", 1200, 600),
        ("02:50 02:10 02:20", 600, 1200),
        ("01:30 02:30 03:30", 3600, 7200),
    ],
)
def test_the_hour_that_repeats_in_autumn(central_europe, clocks, elapsed, wait):
    times = "|".join(f"2025-10-26T{clock}:00" for clock in clocks.split())
    job = one("JobID|Submit|Start|End|ElapsedRaw", f"1|{times}|{elapsed}")
    assert (job.end - job.start, job.wait_s) == (elapsed, wait)


def test_lines_that_cannot_be_read_are_reported_and_the_rest_is_kept():
    jobs, problems = read(
        "JobID|JobName|State|Elapsed|MaxRSS\n"
        "1|a|REQUEUED|00:00:01|\n"
        "garbage\n"
        "1.0|a|FAILED|00:00:01|1G\n"
        "1|a|COMPLETED|soon|\n"
        "1.0|a|COMPLETED|00:00:01|9G\n"
        "2|cut|COMPL\n"
        "3|c|COMPLETED|00:00:01|\n"
        "x|d|COMPLETED|00:00:01|\n"
        "\n"
        "JobID|JobName|State|Elapsed|MaxRSS\n"
        "4|e|COMPLETED|00:00:01|\r\n"
        "5|cut"
    )
    assert [(job.job_id, job.max_rss_bytes) for job in jobs] == [
        ("1", GIB),
        ("3", None),
        ("4", None),
    ]
    assert problems == [
        (3, "expected 5 fields, found 1"),
        (5, "'soon' is not a duration"),
        (7, "expected 5 fields, found 3"),
        (9, "'x' is not a job id"),
        (13, "expected 5 fields, found 2"),
    ]


def test_a_surplus_delimiter_goes_to_the_text_that_leaves_the_row_aligned():
    job = one("JobID|JobName|State|Constraints", "1|a|COMPLETED|zen3|zen4")
    assert (job.name, job.extra) == ("a", {"Constraints": "zen3|zen4"})


def test_output_without_a_header_is_refused_but_no_output_is_fine():
    assert read("") == ([], [])
    with pytest.raises(BotError, match="JobID"):
        read("1|COMPLETED")


def test_records_come_while_the_input_is_still_being_read():
    endless = (str(number) if number else "JobID" for number in count())
    assert next(parse_sacct(endless)).job_id == "1"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    columns=st.permutations(["JobID", "JobName", "State", "Elapsed", "MaxRSS"]),
    case=st.sampled_from([str, str.lower, str.upper]),
    delimiter=st.sampled_from(["|", DELIMITER]),
    jobs=st.lists(
        st.tuples(
            st.text("ab |\n\ufffd", max_size=5).map("a{}z".format),
            st.integers(1, 10**8),
            st.integers(1, 10**9),
        ),
        max_size=4,
    ),
)
def test_any_layout_and_awkward_names_read_back(columns, case, delimiter, jobs):
    rows = [{column: case(column) for column in columns}]
    expected = []
    for number, (name, elapsed, kib) in enumerate(jobs):
        # With `|` as the delimiter, a name that has both it and a newline is ambiguous.
        if "\n" in name and (delimiter in name or columns[0] == "JobName"):
            name = name.replace("\n", " ")
        shared = {"State": "COMPLETED", "Elapsed": format_time_limit(elapsed)}
        rows.append(shared | {"JobID": f"{number}", "JobName": name, "MaxRSS": ""})
        rows.append(shared | {"JobID": f"{number}.0", "JobName": name, "MaxRSS": f"{kib}K"})
        expected.append((name, elapsed, kib * 1024))
    text = "\n".join(delimiter.join(row[column] for column in columns) for row in rows)

    found, problems = read(text, delimiter=delimiter)

    assert ([(job.name, job.elapsed_s, job.max_rss_bytes) for job in found], problems) == (
        expected,
        [],
    )


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    at=st.integers(GPU_JOB.index("\n") + 1, len(GPU_JOB) - 1),
    length=st.integers(0, 40),
    noise=st.text("|\n.:-=[_9²Kenaif", max_size=8),
)
def test_damage_to_one_job_spares_the_next(at, length, noise):
    damaged = GPU_JOB[:at] + noise + GPU_JOB[at + length :]
    intact = GPU_JOB.partition("\n")[2].replace("\n7.", "\n8.").replace("7|", "8|", 1)

    jobs, _ = read(f"{damaged}\n{intact}")

    assert jobs[-1] == replace(one(GPU_JOB), job_id="8")
    json.dumps([asdict(job) for job in jobs], allow_nan=False)
