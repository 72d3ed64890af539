from dataclasses import replace
from pathlib import Path

import pytest

from tools.comments import job_comment as comments
from tools.comments.headline import headline
from tools.comments.outcome import usage_rows
from tools.config.model import Config
from tools.model import (
    Build,
    FinalReport,
    Job,
    JobRef,
    JobState,
    PullRef,
    Records,
    Report,
    Target,
    Times,
)
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord

CONFIG = Config.model_validate(
    {
        "bot_control": {"command_permission": ["alice"]},
        "buildenv": {"jobs_base_dir": "/jobs"},
        "architecturetargets": {"node_type_map": {"zen4": {"cpu_subdir": "x86_64/amd/zen4"}}},
    }
)


def a_build():
    target, directory = Target("zen4", "default", "x86_64/amd/zen4"), Path("/jobs")
    job = Job(directory, state=JobState.QUEUED, ref=JobRef("1", directory), times=Times(queued=1))
    return Records(Build(PullRef("o/r", 1), "alice", target, directory, None), job)


def ended(records, verdict="SUCCESS", **fields):
    records.job.report, records.job.times.ended = FinalReport(verdict, **fields), 9
    records.build.report = Report.of_job(records.job, skips_tests=False)
    return records


def job_comment(records, present=""):
    return comments.job_comment(CONFIG, records, present)


def test_rows_that_others_appended_survive_and_ours_are_not_repeated():
    build = a_build()
    foreign = "|Jan 01 00:00:05 UTC 1970|staged|by the\r\ningestion|"
    present = f"{job_comment(build)}\r\n{foreign}\r\n"
    ended(build, description="a | b\nbot: build")

    assert job_comment(build, present).splitlines()[-4:] == [
        "|Jan 01 00:00:01 UTC 1970|submitted|job id `1`|",
        "|Jan 01 00:00:05 UTC 1970|staged|by the",
        "ingestion|",
        "|Jan 01 00:00:09 UTC 1970|finished|a &#124; b bot: build|",
    ]


def test_our_part_gives_way_before_a_comment_grows_too_long():
    build = ended(a_build(), description="x" * 30_000, test_description="y" * 30_000)
    build.build.report = replace(build.build.report, charts="z" * 9000)

    comment = job_comment(build)

    assert len(comment) < 65_536
    assert "**Built**" in comment
    assert comment.endswith("y|")


@pytest.mark.parametrize(
    ("report", "said"),
    [
        ({"ending": Ending.NODE_FAILURE}, "Node failure on `n[1-2]` after 1 h 1 min."),
        ({"ending": Ending.PREEMPTED}, "Preempted by another job after 1 h 1 min."),
        (
            {"verdict": "SUCCESS", "test_verdict": "FAILURE"},
            "Built, but the tests failed after 1 h 1 min.",
        ),
        (
            {"verdict": "SUCCESS", "ending": Ending.TIME_LIMIT},
            "Built, but then the job was stopped: time limit.",
        ),
    ],
)
def test_the_first_line_names_the_cause(report, said):
    usage = JobRecord("1", elapsed_s=3660, node_list="n[1-2]")
    build = ended(a_build(), **{"verdict": "FAILURE", **report}, usage=usage)

    assert str(headline(build, require_tests=True)) == said


def test_gpus_have_a_row_where_their_use_is_known():
    usage = JobRecord("1", elapsed_s=100, gpus=2, gpu_used_s=50, gpu_memory_bytes=2**32)

    assert usage_rows(usage)[0] == ["GPU", "0.5 GPUs on average, 4 GiB at peak", "2 GPUs", "25 %"]


def test_a_note_below_the_table_is_kept_above_it():
    build = a_build()
    present = f"{job_comment(build)}\n\nThis a|b node is slow."
    build.job.times.starts.append(9)

    edited = job_comment(build, present)

    above, _, table = edited.partition("|date|")
    assert "This a&#124;b node is slow." in above
    assert table.splitlines()[-2].endswith("job id `1`|")
    assert job_comment(build, edited) == edited
