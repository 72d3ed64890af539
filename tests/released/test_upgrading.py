"""A store of an earlier release is changed only by an upgrade that is safe and complete."""

import fcntl
import json
import os
import re
import sqlite3
from contextlib import closing

import pytest

from tasks.admin.backup import back_up
from tests.released.kept import STORES, database, put_back, query
from tests.support.github import GitHub
from tests.support.site import Site
from tools.common.errors import BotError
from tools.store.schema import VERSION
from tools.store.store import Store


@pytest.fixture
def old(tmp_path):
    """Builds 1 to 6 are scripted, and 7 is a graph with the jobs 8 to 10."""
    return database((STORES / "1.1.0/bot.sql").read_text(), tmp_path / "state/bot.sqlite")


@pytest.fixture
def site(tmp_path, slurm):
    (tmp_path / "site").mkdir()
    with (
        GitHub(tmp_path / "github") as github,
        closing(Site(tmp_path / "site", github, slurm)) as site,
    ):
        yield site


def test_builds_and_doctor_read_it_and_leave_it_as_it_is(site):
    put_back("every_stage", site.directory)
    path = site.jobs_dir / ".state/bot.sqlite"
    query(path, "INSERT INTO pause VALUES (1, 'Maintenance')")
    before = path.read_bytes()

    (listed,) = json.loads(site.run("builds", "--format=json").stdout)
    checked = site.run("doctor")

    assert (listed["job_id"], listed["state"]) == ("1", "running")
    assert "Maintenance" in checked.stdout
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "is_needed"), [("every_stage", True), ("staged", True), ("up_to_date", False)]
)
def test_a_dry_run_of_clean_reads_it_and_leaves_it_as_it_is(site, name, is_needed):
    put_back(name, site.directory)
    site.configure(deploycfg={"deploy_permission": "maintainer"})
    for each in site.jobs_dir.rglob("*"):
        os.utime(each, (1, 1), follow_symlinks=False)
    before = (path := site.jobs_dir / ".state/bot.sqlite").read_bytes()

    cleaned = site.run("clean", "--dry-run", "--older-than=1d", "--format=json")

    assert any(each["place"] == "staging" for each in json.loads(cleaned.stdout)) != is_needed
    assert path.read_bytes() == before


@pytest.mark.parametrize("role", ["event-handler", "job-manager"])
def test_it_is_not_upgraded_under_an_earlier_release_that_still_runs(old, role):
    with (old.parent / f"{role}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = old.read_bytes()

        with pytest.raises(BotError, match="An earlier release of eessi-bot is using the store"):
            Store(old.parent)

        assert old.read_bytes() == before
    Store(old.parent)
    assert query(old, "PRAGMA user_version") == [(VERSION,)]


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        return [*connection.iterdump(), *connection.execute("PRAGMA user_version")]


@pytest.mark.parametrize(
    ("row", "data", "given_up"),
    [
        (3, "substr(data, 1, 100)", [3]),
        (3, "'[]'", [3]),
        (3, "json_remove(data, '$.owner')", [3]),
        (3, "json_set(data, '$.pr.repo', NULL)", [3]),
        (3, "json_set(data, '$.rows', 1)", [3]),
        (3, "json_set(data, '$.record.cpus', 'many')", [3]),
        (7, "substr(data, 1, 100)", [7]),
        (9, "substr(data, 1, 100)", [9, 7]),
    ],
)
def test_a_corrupt_row_changes_nothing_and_the_advice_helps(old, row, data, given_up):
    query(old, f"UPDATE builds SET data = {data} WHERE id = {row}")

    for each in given_up:
        before = contents(old)
        with pytest.raises(BotError, match=f"Build {each} in the store can't be read") as raised:
            Store(old.parent)
        assert contents(old) == before
        query(old, re.search("`(DELETE .*)`", raised.value.hint)[1])
    Store(old.parent)

    left = [(each,) for each in range(1, 8) if each not in given_up]
    assert query(old, "SELECT id FROM builds ORDER BY id") == left
    assert query(old, "SELECT DISTINCT build FROM jobs ORDER BY build") == left


def test_its_backup_is_one_that_the_earlier_release_can_use(old, tmp_path):
    before, builds = old.read_bytes(), query(old, "SELECT * FROM builds")

    (copy,) = back_up(old.parent, tmp_path / "bot.sqlite")

    assert old.read_bytes() == before
    assert query(copy, "PRAGMA user_version") == [(2,)]
    assert query(copy, "SELECT * FROM builds") == builds
    assert Store(tmp_path).builds.get(7).is_deployed("install")
