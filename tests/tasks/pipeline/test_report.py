import errno
import os

import pytest

from tests.support.bench import targets


@pytest.fixture
def unreadable(monkeypatch):
    """Paths that give an I/O error."""
    paths, real = set(), os.open

    def failing(path, *more, **named):
        if path in paths:
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(path))
        return real(path, *more, **named)

    monkeypatch.setattr(os, "open", failing)
    return paths


def test_a_result_that_cannot_be_read_waits_alone(bench, unreadable):
    bench.submit(targets(2))
    for build in bench.builds:
        bench.end(build)
    unreadable.add(bench.builds[0].files.result)

    bench.run(bench.reporter)
    assert bench.states == ["ended", "finished"]

    unreadable.clear()
    bench.run(bench.reporter)
    assert [build.succeeded for build in bench.builds] == [True, True]


def test_a_result_that_stays_unreadable_is_announced_and_at_last_given_up(bench, unreadable):
    build = bench.submit()
    bench.end(build)
    unreadable.add(build.files.result)
    bench.backdate("over_since")

    bench.run(bench.reporter, rounds=3)

    notice, report = bench.comments
    assert notice.startswith("⏳ Job `1` has ended, but its report has to wait. Input/output error")
    assert "**Result unknown**" in report and "Input/output error" in report


def test_a_killed_job_without_a_profile_shows_no_cpu_time(bench):
    bench.end(bench.submit(), "TIMEOUT", None, cpus=4, cpu_used_s=0.003, time_limit_s=60)

    bench.run(bench.reporter)

    (comment,) = bench.comments
    assert "<td>CPU</td>" not in comment and "under 1 %" not in comment
    assert "Its CPU time is left out" in comment


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("%N.log", "n07.log"), ("%8j.log", "00000001.log"), ("%u-%x.log", "builder-stack.log")],
)
def test_the_log_is_found_under_the_name_that_slurm_gives_it(bench, pattern, name):
    bench.configure(buildenv={"slurm_params": f"--output={pattern}"})
    build = bench.submit()
    (build.directory / name).write_text("It broke here.\n")

    bench.end(build, "FAILED", "FAILURE", node_list="n[07-09]", user="builder", name="stack")
    bench.run(bench.reporter)

    assert "It broke here." in bench.comments[0]


@pytest.mark.parametrize(
    ("marker", "headline"), [("", "The disk was full"), ("0", "Result unknown")]
)
def test_a_result_that_was_lost_to_a_full_disk_is_called_that(bench, marker, headline):
    build = bench.submit()
    build.files.result.touch()
    build.files.done.write_text(marker)

    bench.end(build, result=None)
    bench.run(bench.reporter)

    assert f"**{headline}**" in bench.comments[0]
    assert ("`eessi-bot clean`" in bench.comments[0]) == (not marker)
