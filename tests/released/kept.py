"""Restore what scripts/dev/keep-store and scripts/dev/keep-mid-flight have kept."""

import itertools
import json
import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.bench import Bench
from tests.support.graph_bench import GraphBench
from tools.comments import status_table
from tools.config.model import Config
from tools.model import JobRef
from tools.store.store import Store

STORES = Path(__file__).with_name("stores")
RELEASES = sorted(STORES.iterdir())
MID_FLIGHT = json.loads(lzma.decompress((STORES / "1.1.0/mid-flight.json.xz").read_bytes()))
CONFIG = Config.model_validate(
    {
        "bot_control": {"command_permission": ["maintainer"]},
        "buildenv": {"jobs_base_dir": "/site/jobs"},
        "architecturetargets": {"node_type_map": {"zen4": {"cpu_subdir": "x86_64/amd/zen4"}}},
    }
)


def database(dump, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {dump}")
    return path


def query(path, sql, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql, values).fetchall()


def rows_in(comment):
    """Each as its date and its status."""
    return [tuple(status_table.cells(line)[:2]) for line in status_table.split(comment)[1]]


def put_back(name, directory):
    """The store and the files of a site in mid-flight. Returns all that was kept of it."""
    kept = json.loads(json.dumps(MID_FLIGHT[name]).replace("/site/", f"{directory}/"))
    database(kept["store"], directory / "jobs/.state/bot.sqlite")
    for each in kept["directories"]:
        (directory / each).mkdir(parents=True, exist_ok=True)
    for each, (text, mode) in kept["files"].items():
        (directory / each).write_text(text)
        (directory / each).chmod(mode)
    for each, target in kept["links"].items():
        (directory / each).symlink_to(target)
    return kept


def upgraded_bench(name, directory, monkeypatch):
    """This version, started on that site, with the scheduler and the forge as they were."""
    for variable, value in MID_FLIGHT[name]["git"].items():
        monkeypatch.setenv(variable, value)
    bench = Bench(directory) if MID_FLIGHT[name]["has_script"] else GraphBench(directory)
    shutil.rmtree(directory / "jobs")
    kept = put_back(name, directory)
    for body in kept["comments"]:
        bench.forge.create_comment(bench.forge.ref, body)
    for job_id, its_directory, options in kept["submitted"]:
        bench.scheduler.jobs[JobRef(job_id, Path(its_directory))] = options
    bench.configure(**kept["settings"])
    bench.store = Store(directory / "jobs/.state")
    bench._ids = itertools.count(100)  # or a new comment would be taken for an old one
    bench.start()
    return bench, kept
