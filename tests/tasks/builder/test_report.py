"""What people see of a graph: its progress, its plots and advice, its logs, and its totals."""

import html
import re
import time

import pytest

from tasks.builder import finish
from tasks.builds import scripted
from tests.support.site import node_types
from tools.comments.status_table import date
from tools.store import findings, installations
from tools.store.overview import Filter, Overview

COMPILE_ERROR = "a.c:1:2: error: no luck\n"
KILLED = "gcc: fatal error: Killed signal terminated program cc1\n"
GIB = 2**30


def write_profile(path, name, start, seconds, cores, mib):
    lines = ["eessi-bot-samples 1", f"start {start}", "memory cgroup", f"easyconfig 0 {name}"]
    lines += [f"sample {n + 1} {cores} {cores} {mib << 20} 0 0 - - 0" for n in range(seconds)]
    path.write_text("\n".join([*lines, f"end {seconds} completed", ""]))


def build_one(graph, name, start, seconds=100, cores=1, mib=100):
    """In a job with 4 cores and 8 GiB."""
    job = graph.live[name]
    graph.write_outcome(job, name, "built", f"The output of {name}.\n", start, start + seconds)
    write_profile(job.files.samples, name, start, seconds, cores, mib)
    usage = {"cpus": 4, "memory_bytes": 8 * GIB, "cpu_used_s": cores * seconds}
    graph.end(job, start=start, end=start + seconds, elapsed_s=seconds, **usage)
    graph.go()


def lines_of(comment, title):
    """The values of one Mermaid chart: what was used, and what was reserved."""
    chart = comment.partition(title)[2].partition("```")[0]
    return [list(map(float, each.split(","))) for each in re.findall(r"line \[(.*)\]", chart)]


def reply(graph, text):
    before = len(graph.comments)
    graph.submit(text)
    (found,) = graph.comments[before:]
    return html.unescape(found)


@pytest.fixture
def later(monkeypatch):
    """Returns the present, and moves the clock on by a day, as if the bot had been down."""

    def jump():
        now, real = int(time.time()) + 2, time.time
        monkeypatch.setattr(time, "time", lambda: real() + 86400)
        return now

    return jump


@pytest.fixture
def built(graph, later):
    """Two side by side for 100 s, and then a third."""
    graph.configure(profiling={"mode": "sampler"}, architecturetargets=node_types(zen4="-c 4"))
    graph.survey({"A-1.eb": [], "B-1.eb": [], "C-1.eb": ["A-1.eb", "B-1.eb"]})
    graph.began = later()
    build_one(graph, "A-1.eb", graph.began)
    build_one(graph, "B-1.eb", graph.began, mib=300)
    build_one(graph, "C-1.eb", graph.began + 100, cores=3, mib=200)
    return graph


def test_the_report_has_use_against_what_was_reserved_and_one_picture(built):
    (comment,) = built.comments

    used, reserved = lines_of(comment, "CPU of all jobs")
    assert (used[20], reserved[20], used[60], reserved[60]) == (2, 8, 3, 4)
    used, reserved = lines_of(comment, "Memory of all jobs")
    assert (used[20], reserved[20], reserved[60]) == (0.39, 16, 8)
    assert re.search(r"gantt.*A-1 :.*C-1 :", comment, re.DOTALL)
    assert "<td>8.33 core-minutes</td><td>24 core-minutes, 20 measured</td><td>42 %" in comment
    assert [each.name for each in built.build.directory.rglob("*.png")] == ["_bot_job1.png"]


def test_it_ends_when_its_last_job_did(built):
    assert f"|{date(built.began + 200)}|finished|" in built.comments[0]


def test_advice_is_for_all_jobs_where_it_suits_them_and_else_a_rule(built):
    advice = re.search("💡 (.*)", built.comments[0])[1]

    assert advice.count("--mem=") == 2 and "300 MiB of 8 GiB in `B-1`; `--mem=512M`" in advice
    assert "add `B-* = --mem=512M` to" in advice and "`[sizing] mode = apply`" in advice
    assert "`A-&#42; = --cpus-per-task=1`" in advice or "`A-* = --cpus-per-task=1`" in advice
    assert "`C-1`" not in advice


@pytest.mark.parametrize("name", ["b", "B-1", "B/1", "B-1.eb"])
def test_one_easyconfig_has_its_plot_and_its_log_also_afterwards(built, name):
    charts = reply(built, f"bot: profile {name}")

    assert "**`B-1`** in job `3`" in charts and "used up to 300 MiB" in charts
    assert set(lines_of(charts, "CPU used")[0]) == {1}
    assert re.findall(r"The output of (\w)-1.eb", reply(built, f"bot: log {name}")) == ["B"]


def test_a_wrong_name_gets_the_right_ones(built):
    assert "There are `A-1`, `B-1`, `C-1`." in reply(built, "bot: log zlib")
    assert "Did you mean `jobid:3`?" in reply(built, "bot: profile 3")


def test_a_brief_job_draws_nothing(bench, monkeypatch):
    monkeypatch.setattr(scripted, "call_in_child", pytest.fail)
    bench.configure(profiling={"mode": "sampler"})
    bench.end(bench.submit(), elapsed_s=1)
    bench.run(bench.reporter)

    assert bench.results == ["built"]


def test_the_log_covers_the_whole_build_with_the_failures_first(graph):
    graph.survey({f"P{n}": [] for n in range(8)})
    for name, job in graph.live.items():
        is_bad = name in ("P2", "P5")
        graph.write_outcome(job, name, "built", COMPILE_ERROR if is_bad else f"rare {name}\n")
        graph.finish(
            name, "FAILED" if is_bad else "COMPLETED", **{name: "failed" if is_bad else "built"}
        )

    assert "`bot: log jobid:1 P2` those of one" in graph.comments[0]
    assert re.findall(r"<b>The output of (P\d)", reply(graph, "bot: log"))[:2] == ["P2", "P5"]
    found = reply(graph, 'bot: log find:"rare p0"')
    assert "The output of P0</b>: 1 match" in found and "7 other logs</b>: no matches" in found
    assert re.findall(r"<b>The output of (P\d)", reply(graph, "bot: log jobid:5")) == ["P3"]


@pytest.fixture
def one_job(graph):
    graph.configure(easybuild={"max_jobs": 1})
    graph.submit()
    (graph.job,) = graph.live.values()
    graph.scheduler.show(graph.job.ref, "RUNNING")
    graph.poll()
    assert "looking for what is missing" in graph.comments[0]
    graph.write_survey({"Bad": [], "Big": [], "App": ["Bad"], "Top": ["Big"]})
    graph.write_outcome(graph.job, "Bad", "failed", COMPILE_ERROR)
    return graph


def test_a_failure_shows_while_its_job_goes_on(one_job):
    one_job.write_outcome(one_job.job, "Big", "building")

    (comment,) = one_job.comments

    assert "**Running**: 1 failed, 1 blocked, 1 building, 1 waiting." in comment
    assert "`Bad` failed: compile error." in comment and "no luck" in comment
    with Overview(one_job.store.directory) as store:
        assert len(store.search(Filter(text="compile error"), 9)) == 1


def test_a_memory_kill_in_a_shared_job_is_not_blamed_for_a_compile_error(one_job):
    one_job.configure(sizing={"mode": "apply"})
    one_job.write_outcome(one_job.job, "Big", "failed", KILLED)
    one_job.go()
    one_job.end(one_job.job, "OUT_OF_MEMORY", None, memory_bytes=GIB)
    one_job.go()

    assert one_job.stages == {"Bad": "failed", "Big": "waiting", "App": "blocked", "Top": "waiting"}
    assert one_job.live["Big"].attempt.number == 2


def test_easyconfigs_that_share_a_job_share_its_waste(graph):
    graph.configure(easybuild={"max_jobs": 1}, profiling={"mode": "sampler"})
    job = graph.submit()
    graph.write_survey({"Busy-1.eb": [], "Idle-1.eb": []})
    for name, cores in ("Busy-1.eb", 2), ("Idle-1.eb", 1):
        graph.write_outcome(job, name, "built")
        write_profile(job.directory / "_bot_logs" / name / "profile.txt", name, 1, 100, cores, 512)
    write_profile(job.files.samples, "none", 1, 100, 3, 1024)
    graph.end(job, cpus=4, elapsed_s=100, cpu_used_s=300, memory_bytes=4 * GIB)
    graph.go()

    with Overview(graph.store.directory) as store:
        waste = findings.waste_by_software(store, 0, Filter())
    assert [(e.name, e.idle_core_s, e.unused_byte_s / GIB) for e in waste] == [
        ("Busy", 0, 150),
        ("Idle", 100, 150),
    ]


def test_a_failed_script_without_easybuilds_output_is_in_the_waste_table(bench):
    bench.end(bench.submit(), "FAILED", "FAILURE", cpus=4)
    bench.run(bench.reporter)

    with Overview(bench.store.directory) as store:
        (waste,) = findings.waste_by_software(store, 0, Filter())
    assert (waste.name, waste.lost_core_s) == ("(no easyconfig)", 240)


def test_the_work_for_each_easyconfig_does_not_grow_with_the_graph(graph, monkeypatch):
    """Counted in the installations that are loaded."""
    loaded, real = [], installations._INSTALLATION.validate_json
    counting = type("Counting", (), {"dump_json": installations._INSTALLATION.dump_json})()
    counting.validate_json = lambda data: loaded.append(1) or real(data)
    monkeypatch.setattr(installations, "_INSTALLATION", counting)
    monkeypatch.setattr(finish, "_draw", lambda *_: "")
    graph.configure(easybuild={"max_jobs": 4})

    def cost(count):
        loaded.clear()
        graph.survey({f"P{n}": [f"P{n // 2}"] * (n > 0) for n in range(count)})
        while graph.live:
            graph.finish(next(iter(graph.live)))
        assert graph.results[-1] == "built"
        return len(loaded) / count

    assert cost(80) < 1.2 * cost(10)
