import csv
import gzip
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.paths import SHARED_DATA
from tools.common import sqlite
from tools.common.errors import BotError
from tools.history.store import HistoryStore
from tools.slurm.record import JobRecord

DATA = SHARED_DATA / "sacct"
NUMBERS = ("elapsed_s", "cpu_efficiency", "mem_efficiency", "max_rss_bytes")
DUMP = """\
JobID|Submit|State|Elapsed|AllocTRES|TotalCPU|MaxRSS|Priority
7|2026-01-05T10:00:00|COMPLETED|00:01:40|cpu=2,mem=1G|01:40.000||12
7.batch|2026-01-05T10:00:00|COMPLETED|00:01:40|cpu=2,mem=1G|01:40.000|256M|
"""
LIFE = [
    JobRecord("7", submit=10, state="PENDING", elapsed_s=0),
    JobRecord("7", submit=10, state="RUNNING", start=20, elapsed_s=5),
    JobRecord("7", submit=10, state="RUNNING", start=20, elapsed_s=50),
    JobRecord("7", submit=10, state="FAILED", start=20, end=90, elapsed_s=70, cpu_used_s=1),
    JobRecord("7", submit=10, state="FAILED", start=20, end=90, elapsed_s=70, cpu_used_s=60),
    JobRecord("7", submit=10, state="REQUEUED", start=20, end=90, elapsed_s=70, cpu_used_s=60),
]


@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("*.txt")))
def test_a_real_dump_gives_the_derived_values_however_often_it_is_imported(history, name):
    with (DATA / "derived.tsv").open() as file:
        expected = [row for row in csv.DictReader(file, delimiter="\t") if row["file"] == name]

    assert not history.run("import", DATA / name, DATA / name).stderr

    jobs = history.records("jobs", "--fields", ",".join(["job_id", "state", *NUMBERS]))
    for each in (jobs, expected):
        each.sort(key=lambda job: (job["job_id"], int(job["elapsed_s"] or 0)))
    for job, row in zip(jobs, expected, strict=True):
        assert (job.pop("job_id"), job.pop("state") or "") == (row["job_id"], row["state"])
        wanted = {key: float(row[key]) if row[key] else None for key in NUMBERS}
        assert job == pytest.approx(wanted, abs=1e-6)


@given(st.lists(st.sampled_from(range(len(LIFE))), min_size=1))
def test_the_latest_record_of_an_attempt_wins_in_any_order(arrivals):
    with HistoryStore(":memory:") as store:
        for at in arrivals:
            store.add([LIFE[at]])
        assert store.attempts(7) == [LIFE[max(arrivals)]]


def test_importing_twice_leaves_the_file_as_it_was(history):
    history.load(DUMP)
    before = history.db.read_bytes()

    assert "1 read, 0 new" in history.load(DUMP).stdout
    assert history.db.read_bytes() == before


def test_fewer_columns_erase_nothing_and_others_are_added(history):
    history.load(DUMP)
    history.load("User|Submit|JobID\nada|2026-01-05T10:00:00|7\n")

    assert history.records("jobs", "--fields", "user,state,mem_efficiency,extra.priority") == [
        {"user": "ada", "state": "COMPLETED", "mem_efficiency": 0.25, "extra.priority": "12"}
    ]


def test_attempts_and_clusters_stay_apart(history):
    history.load(DUMP, "--cluster", "north")
    history.load(DUMP, "--cluster", "south")
    history.load(DUMP.replace("2026", "2025"), "--cluster", "south")

    assert history.column("cluster") == ["south", "north", "south"]


def test_an_arrays_waiting_range_shrinks_and_never_comes_back(history):
    def load(*rows):
        history.load("JobID|State|Submit\n" + "".join(f"{row}|1700000000\n" for row in rows))
        return sorted(history.column("job_id"))

    assert load("5_[1-12%2]|PENDING") == ["5_[1-12%2]"]
    assert load("5_2|COMPLETED") == ["5_2", "5_[1,3-12%2]"]
    assert load("5_[1-12%2]|PENDING") == ["5_2", "5_[1,3-12%2]"]
    assert load("5_1|FAILED", "5_[3-12%2]|CANCELLED") == ["5_1", "5_2", "5_[3-12%2]"]
    load("5_[1-12%2]|PENDING")
    assert "PENDING" not in history.column("state")


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(DUMP.encode(), mtime=0),
        DUMP.replace("\n", "\r\n").encode("utf-16"),
        DUMP.encode("utf-8-sig"),
        DUMP.replace("|", "^|~"),
        DUMP.replace("\n", "|\n"),
        f"$ sacct -P -o JobID,State\n{DUMP}",
        DUMP.replace("cpu=2,mem=1G", '"cpu=2,mem=1G"').replace("|", ","),
        DUMP.replace("|", "| "),
        DUMP.replace("|", "  | "),
        DUMP.replace("cpu=2,mem=1G", '"cpu=2,mem=1G"').replace("|", ", "),
        DUMP.replace("|", ",").replace(",", ", "),
        DUMP.replace("|", "; "),
    ],
    ids=[
        *("gzip", "utf-16", "bom", "delimiter", "trailing", "session", "spreadsheet"),
        *("space after", "spaces around", "spaced spreadsheet", "spaced commas", "semicolons"),
    ],
)
def test_each_way_to_save_a_dump(history, content):
    assert not history.load(content).stderr
    assert history.column("mem_efficiency") == [0.25]


def test_a_bad_line_is_named_and_the_rest_is_kept(history):
    said = history.load("JobID|Elapsed|MaxRSS\n1|soon|\n2|00:00:05|16777216T\n3|00:00:05|\n")

    assert "dump.txt, line 2: 'soon' is not a duration" in said.stderr
    assert history.column("job_id") == ["2", "3"]


def test_a_gzip_that_breaks_off_keeps_its_start(history):
    whole = gzip.compress("\n".join(["JobID", *map(str, range(9000))]).encode())

    assert "the rest can't be read" in history.load(whole[:-2000]).stderr
    assert history.column("job_id", "--limit", 1) == ["0"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x89PNG\0", "header"),
        ("JobID    State\n1   FAILED\n", "-P"),
        ("JobID\nx\n", "No job"),
        ("\n", "empty"),
    ],
)
def test_a_wrong_file_leaves_no_history_behind(history, content, cause):
    with pytest.raises(BotError, match=cause):
        history.load(content)
    with pytest.raises(BotError, match="no history"):
        history.run("jobs")
    assert not history.db.exists()


def test_pipes_in_and_out(history):
    def command(*words):
        return [sys.executable, "-m", "eessi_bot", "history", *words, "--db", history.db]

    subprocess.run(command("import", "-"), input=gzip.compress(DUMP.encode()), check=True)
    assert history.column("job_id") == ["7"]

    with subprocess.Popen(command("jobs"), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert child.stderr.read() == b""


def test_a_writer_does_not_block_a_reader(history):
    history.load(DUMP)
    with closing(sqlite3.connect(history.db)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        writer.execute("DELETE FROM jobs")
        assert history.column("job_id") == ["7"]


def test_no_wal_on_a_network_file_system(history, monkeypatch):
    monkeypatch.setattr(sqlite, "file_system_of", lambda _: "nfs")
    history.load(DUMP)
    with closing(sqlite3.connect(history.db)) as reader:
        assert reader.execute("PRAGMA journal_mode").fetchone() == ("delete",)


@pytest.mark.parametrize(
    ("pragma", "cause"), [("user_version = 99", "newer"), ("application_id = 0", "not a job")]
)
def test_a_newer_or_foreign_file_is_refused_untouched(history, pragma, cause):
    history.load(DUMP)
    with closing(sqlite3.connect(history.db)) as other:
        other.execute(f"PRAGMA {pragma}")
    before = history.db.read_bytes()

    with pytest.raises(BotError, match=cause):
        history.load(DUMP)
    assert history.db.read_bytes() == before


def test_a_spreadsheets_day_number_is_not_taken_for_1970(history):
    done = history.load("JobID,Submit\n1,46027\n2,46027.5\n3,2026-01-05 12:00:00\n")
    assert done.stderr.count("a spreadsheet's day number") == 2
    assert history.column("job_id") == ["3"]


def test_a_dump_with_commas_is_read_or_its_lines_say_why_not(history):
    dump = """JobID,JobName,State,NodeList,ReqTRES,AllocTRES,WorkDir,Comment
1,a,b,COMPLETED,c[1-2,7],cpu=1,mem=1G,billing=3,cpu=3,gres/gpu:a100=2,gres/gpu=2,mem=3G,/w,
2,lr=0.1,FAILED,c1,gpu2,,cpu=4,mem=4G,node=2,/w,
3_[1,5],x,PENDING,None assigned,cpu=1,node=1,,/w,
4,x,FAILED,c1,cpu=1,cpu=1,/w,a,b
"""
    said = history.load(dump).stderr

    fields = "job_id,name,node_list,cpus,gpus"
    assert [list(each.values()) for each in history.records("jobs", "--fields", fields)] == [
        ["1", "a,b", "c[1-2,7]", 3, 2],
        ["2", "lr=0.1", "c1,gpu2", 4, 0],
        ["3_[1,5]", "x", None, None, 0],
    ]
    assert "line 5: there is a comma in WorkDir or Comment" in said


@pytest.mark.parametrize("stamp", ["Ystday 14:02", "31.01.2026 14:02", "20 Jan 09:15"])
def test_another_time_format_is_named(history, stamp):
    with pytest.raises(BotError, match="SLURM_TIME_FORMAT=%s"):
        history.load(f"JobID|Submit\n1|{stamp}\n")


def test_an_import_claims_only_the_jobs_that_it_has_added(history, monkeypatch):
    add = HistoryStore.add

    def after_another(store, records):
        with HistoryStore(history.db) as other:
            add(other, [JobRecord("1", submit=100), JobRecord("9", submit=100)])
        return add(store, records)

    monkeypatch.setattr(HistoryStore, "add", after_another)
    assert "2 read, 1 new; 3 jobs" in history.load("JobID|Submit\n1|100\n2|100\n").stdout
