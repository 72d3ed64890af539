import errno
import os
import re
import time

import pytest

from tests.support.bench import targets
from tools.comments.status_table import date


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
    for job in bench.jobs:
        bench.end(job)
    unreadable.add(bench.jobs[0].files.result)

    bench.run(bench.reporter)
    assert bench.states == ["ended", "finished"]

    unreadable.clear()
    bench.run(bench.reporter)
    assert [job.succeeded for job in bench.jobs] == [True, True]


def test_a_result_that_stays_unreadable_is_announced_and_at_last_given_up(bench, unreadable):
    job = bench.submit()
    bench.end(job)
    unreadable.add(job.files.result)
    bench.backdate("times.seen_over")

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
    job = bench.submit()
    (job.directory / name).write_text("It broke here.\n")

    bench.end(job, "FAILED", "FAILURE", node_list="n[07-09]", user="builder", name="stack")
    bench.run(bench.reporter)

    assert "It broke here." in bench.comments[0]


@pytest.mark.parametrize(
    ("marker", "headline"), [("", "The disk was full"), ("0", "Result unknown")]
)
def test_a_result_that_was_lost_to_a_full_disk_is_called_that(bench, marker, headline):
    job = bench.submit()
    job.files.result.touch()
    job.files.done.write_text(marker)

    bench.end(job, result=None)
    bench.run(bench.reporter)

    assert f"**{headline}**" in bench.comments[0]
    assert ("`eessi-bot clean`" in bench.comments[0]) == (not marker)


def write_profile(job, *easyconfigs):
    """Each is a name, its seconds and its MiB."""
    lines, now = ["eessi-bot-samples 1", f"start {time.time()}", "memory cgroup"], 0
    for name, seconds, mib in easyconfigs:
        lines.append(f"easyconfig {now} {name}.eb")
        lines += [f"sample {now + n + 0.5} 1 1 {mib << 20} 0 0 - - 0" for n in range(seconds)]
        now += seconds
        lines.append(f"end {now} completed")
    job.files.samples.write_text("\n".join(lines) + "\n")


def test_advice_names_its_cause_and_sizing_does_not_contradict_it(bench):
    bench.push({"easystacks/all.yml": "easyconfigs: [Slow-1.eb, Large-1.eb]"})
    bench.configure(profiling={"mode": "sampler", "plots": "off"})
    for mib in 100, 600:
        job = bench.submit()
        write_profile(job, ("Slow-1", 50, 50), ("Dependency-1", 5, mib), ("Large-1", 5, 60))
        bench.end(job, memory_bytes=640 << 20)
        bench.run(bench.reporter)

    comment = bench.comments[1]

    assert "It used 94 % of its memory in `Dependency-1`; `--mem=1G` is safer." in comment
    assert "An admin can add `Dependency-* = --mem=1G`" in comment
    assert set(re.findall(r"--mem=\w+", comment)) == {"--mem=1G"}
    assert "Sizing suggests <code>--time=" in comment


@pytest.mark.parametrize(
    ("done", "result", "headline"),
    [
        ("0", "SUCCESS", "⚠️ **Built** in 1 min, but a process was killed for lack of memory."),
        (None, "SUCCESS", "⚠️ **Built**, but then the job was stopped: out of memory."),
        ("1", "FAILURE", "❌ **Out of memory**"),
        ("0", None, "❔ **Result unknown**"),
    ],
)
def test_a_kill_for_memory_ends_a_build_only_if_it_did_not_get_through(
    bench, done, result, headline
):
    job = bench.submit()
    if done:
        job.files.done.write_text(done)

    bench.end(job, "OUT_OF_MEMORY", result, exit_signal=125, memory_bytes=2**30)
    bench.run(bench.reporter)

    assert headline in bench.comments[0]
    assert ("`--mem=2G` is safer" in bench.comments[0]) == (done == "0")


def test_finished_is_the_time_at_which_the_job_ended(bench, monkeypatch):
    job, began = bench.submit(), int(time.time()) + 10
    bench.end(job, start=began, end=began + 60)
    monkeypatch.setattr(time, "time", lambda: began + 7200)

    bench.run(bench.reporter)

    assert f"|{date(began + 60)}|finished|" in bench.comments[0]


def test_a_log_that_the_environment_moves_is_found(bench, monkeypatch):
    monkeypatch.setenv("SBATCH_OUTPUT", "moved-%j.log")

    assert bench.submit().log_file().name == "moved-1.log"
