import time
from datetime import datetime
from pathlib import Path

import pytest

from tools.common.errors import BotError
from tools.common.units import GIB
from tools.history.filters import Filters
from tools.history.plot import figure
from tools.history.store import HistoryJob, HistoryStore, flat_record
from tools.slurm.record import JobRecord


def job(job_id, day, **fields):
    submit = int(datetime(2026, 1, day, 12).timestamp())
    usual = {"user": "ada", "state": "COMPLETED", "elapsed_s": 3600, "cpus": 4}
    return JobRecord(job_id, submit=submit, **usual | {"memory_bytes": 4 * GIB} | fields)


@pytest.fixture(autouse=True)
def _jobs(history):
    gpu = {"gpus": 2, "gpu_type": "a100", "gpu_used_s": 1800}
    with HistoryStore(history.db, create=True) as store:
        store.add(
            [
                job("9", 1, name="=1+1", cpu_used_s=3600, peak_memory_bytes=GIB, node_list="c01"),
                job("10_1", 2, job_id_raw="11", user="bob", elapsed_s=2, cpu_used_s=0.01),
                job("10_2", 2, user="bob", state="OUT_OF_MEMORY", peak_memory_bytes=5 * GIB),
                job("10_[3-6]", 2, user="bob", state="PENDING", elapsed_s=0),
                job("20+0", 3, user="cy", cpus=1, cpu_used_s=8 * 3600, node_list="c[02-09]"),
                job("20+1", 3, user="cy", memory_bytes=64 * GIB, elapsed_s=7200, **gpu),
            ]
        )
        built = job("30", 4, user="bot", cpu_used_s=7200, peak_memory_bytes=2 * GIB)
        names = ("zlib-1.3.1-GCCcore-13.3.0.eb",)
        store.add_build(HistoryJob(built, "o/r", 12, "zen4", names, Path("/jobs/30")))


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("--since 2026-01-03 --until 2026-01-03", "20+0 20+1"),
        ("--user ada,bot --user nobody", "9 30"),
        ("--state oom,PD", "10_2 10_[3-6]"),
        ("--node c[01,05],gpu1", "9 20+0"),
        ("--node c1", ""),
        ("--job 10", "10_1 10_2 10_[3-6]"),
        ("--job 11,20+1", "10_1 20+1"),
        ("--type het --max-gpus 0", "20+0"),
        ("--min-gpus 2 --gpu-type A100", "20+1"),
        ("--min-runtime 1h30m", "20+1"),
        ("--max-cores 1", "20+0"),
        ("--min-memory 4.5G", "20+1"),
        ("--min-cpu-efficiency 0.2 --max-cpu-efficiency 30%", "9"),
        ("--name =*", "9"),
        ("--repository O/R --pr 12,13 --node-type zen4", "30"),
        ("--pr 12 --easyconfig zlib-1.3.1", "30"),
        ("--easyconfig z*GCCcore*", "30"),
        ("--easyconfig zli", ""),
        ("--no-builds --sort -job_id --limit 2", "20+1 20+0"),
        ("--sort mem_efficiency --limit 3", "9 30 10_2"),
    ],
)
def test_each_filter(history, options, ids):
    assert history.column("job_id", *options.split()) == ids.split()


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ("--since 01/02/2026", "2026-01-31"),
        ("--since 1d --until 2d", "Swap"),
        ("--min-memory 4", "4G"),
        ("--max-runtime 30", "1h30m"),
        ("--max-cpu-efficiency 50", "50%"),
        ("--state FAILD", "did you mean `FAILED`"),
        ("--node c[1-", "hostlist"),
        ("--job x", "12_3"),
        ("--fields usr", "did you mean `user`"),
        ("--sort user;", "Choose from"),
        ("--arrays --fields qos", "tasks"),
    ],
)
def test_a_mistake_is_answered_with_what_to_type(history, options, hint):
    with pytest.raises(BotError, match=hint):
        history.run("jobs", *options.split())


def test_an_age_counts_back_from_now(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    assert Filters(since="7d").conditions[0].parameters == (1_000_000 - 7 * 86400,)


def test_verbose_echoes_the_filters_apart_from_the_result(history):
    said = history.run("jobs", "-v", "--state", "to", "--min-memory", "2048M", "--format", "json")

    assert said.stderr.splitlines()[1:] == ["  state is TIMEOUT", "  memory >= 2 GiB"]
    assert said.stdout == "[]\n"


def test_json_equals_the_flat_records(history):
    with HistoryStore(history.db) as store:
        assert history.records("jobs") == [flat_record(each) for each in store.jobs()]


def test_table_and_csv(history):
    options = ("jobs", "--job", 9, "--fields", "name,submit,memory_bytes,cpu_efficiency,qos")

    assert history.run(*options).stdout.splitlines()[::2] == [
        "name               submit  memory  cpu_eff  qos",
        "=1+1  2026-01-01T12:00:00   4 GiB   25.0 %    -",
    ]
    row = history.run(*options, "--format", "csv").stdout.splitlines()[1]
    assert row == "'=1+1,2026-01-01T12:00:00,4294967296,0.25,"


def test_an_array_in_one_line(history):
    (array,) = history.records("jobs", "--arrays")

    assert (array["job_id"], array["tasks"], array["max_mem_efficiency"]) == ("10", 6, 1.25)
    assert array["states"] == "4 PENDING, 1 COMPLETED, 1 OUT_OF_MEMORY"


def test_the_report_ranks_waste_and_keeps_short_jobs_apart(history):
    ada, bot, cy, bob = history.records("report")

    assert (ada["user"], ada["wasted_core_hours"], ada["wasted_gib_hours"]) == ("ada", 3, 3)
    assert (bot["user"], bot["cpu_efficiency"]) == ("bot", 0.5)
    assert (cy["wasted_core_hours"], cy["wasted_gpu_hours"], cy["unmeasured"]) == (0, 3.5, 1)
    assert (bob["jobs"], bob["too_short"], bob["cpu_efficiency"]) == (2, 1, None)
    assert history.records("report", "--rank", "gpu")[0]["user"] == "cy"
    by_software = history.records("report", "--by", "software")
    assert [group["software"] for group in by_software] == ["=1+1", "zlib", None]


def test_jobs_that_used_more_than_they_reserved_get_a_reason(history):
    assert [(job["job_id"], job["reason"]) for job in history.records("report", "--overuse")] == [
        ("20+0", "about 8 busy threads, not confined to their cores"),
        ("10_2", "ran out of memory"),
    ]
    assert "ran out of memory" in history.run("report", "--by", "node-type").stdout


def test_the_plot_shows_the_measured_jobs(history, tmp_path):
    with HistoryStore(history.db) as store:
        over_time, _, memory, _ = figure(store, Filters(user="ada,bot")).axes
    assert [y for y in over_time.lines[0].get_ydata() if y == y] == [25, 50]
    assert sorted(memory.collections[0].get_offsets().tolist()) == [[4, 1], [4, 2]]

    history.run("plot", "--job", 9, "-o", tmp_path / "one.png")
    assert (tmp_path / "one.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(BotError, match="nothing to draw"):
        history.run("plot", "--state", "PD", "-o", tmp_path / "none.png")


def test_packed_builds_and_their_allocation_count_once(history):
    with HistoryStore(history.db) as store:
        for number in (1, 2):
            store.add_build(HistoryJob(job(f"40.{number}", 5, user="pack"), "o/r", 12))
        store.add([job("40", 5, user="pack", cluster="a", cpus=8), job("40", 6, user="reused")])
    hours = {each["user"]: each["core_hours"] for each in history.records("report")}
    assert (hours["pack"], hours["reused"]) == (8, 4)
    assert history.column("job_id", "--user", "pack") == ["40.1", "40.2", "40"]


def test_bounds_the_wrong_way_round_are_refused():
    with pytest.raises(BotError, match="cores >= 8 and cores <= 2"):
        Filters(min_cores=8, max_cores=2)
    assert Filters(min_cores=8, max_cores=8, max_gpus=2).conditions


def test_the_fields_are_listed_without_a_history(history):
    history.db = history.directory / "none"
    assert "elapsed_s" in history.run("jobs", "--fields", "help").stdout.split()


def test_a_plot_counts_every_ended_job_and_hides_no_series():
    common = {"state": "COMPLETED", "submit": 10**9, "start": 10**9, "cpus": 2, "memory_bytes": 2}
    jobs = [JobRecord("1", elapsed_s=100, cpu_used_s=100, peak_memory_bytes=1, **common)]
    with HistoryStore(":memory:") as store:
        store.add([*jobs, JobRecord("2", elapsed_s=1, **common)])
        picture = figure(store, Filters())

    assert picture.get_suptitle() == "2 ended jobs, 1 of them too short to be measured"
    cpu, memory = picture.axes[0].lines
    assert list(cpu.get_ydata()) == list(memory.get_ydata()) == [50]
    assert cpu.get_markersize() > memory.get_markersize() and memory.get_mfc() == "none"
