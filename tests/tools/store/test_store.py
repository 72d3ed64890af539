import contextlib
import itertools
import os
import re
import sqlite3
import time

import pytest

from tests.support.paths import PROJECT
from tools.common import sqlite
from tools.common.errors import BotError
from tools.forge.events import Closed, Commented
from tools.model import Build, Job, JobState, PullRef, Target
from tools.store.outbox import JobComment, Urgency
from tools.store.store import Store

KINDS = ("commented", "closed")
ONE, TWO = PullRef("o/r", 1), PullRef("o/r", 2)


def test_a_postponed_event_holds_back_only_its_own_pull_request(tmp_path):
    inbox = Store(tmp_path).inbox
    inbox.add("a", Commented(ONE, "alice", 7, "bot: build", 0))
    inbox.add("b", Closed(ONE, "alice"))
    inbox.add("c", Closed(TWO, "alice"))

    inbox.postpone(inbox.get(inbox.due(KINDS, KINDS)[ONE]), 60, "GitHub is down")

    assert inbox.due(KINDS, KINDS) == {TWO: inbox.find("c").id}
    assert not inbox.add("another delivery", Commented(ONE, "alice", 7, "bot: build", 0))


def test_edits_merge_results_go_first_and_a_change_during_a_write_is_not_lost(tmp_path):
    outbox = Store(tmp_path).outbox
    outbox.refresh("first", JobComment(1), Urgency.PROGRESS)
    outbox.refresh("second", JobComment(2), Urgency.RESULT)
    outbox.refresh("second", JobComment(2), Urgency.PROGRESS)

    being_written = outbox.next_due()
    assert (being_written.key, outbox.waiting()) == ("second", 2)
    outbox.refresh("second", JobComment(2), Urgency.RESULT)
    outbox.mark_published(being_written)

    assert outbox.next_due().key == "second"


def test_a_second_host_is_refused_until_the_first_has_gone_quiet(tmp_path):
    (tmp_path / "host").write_text("login2\n")
    with pytest.raises(BotError, match="in use on the host `login2`"):
        Store(tmp_path)

    os.utime(tmp_path / "host", (0, time.time() - 200))
    Store(tmp_path).lease.renew()
    assert "login2" not in (tmp_path / "host").read_text()


def test_a_store_from_a_later_version_or_a_damaged_one_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "bot.sqlite").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(BotError, match="newer eessi-bot"):
        Store(tmp_path)

    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "bot.sqlite").write_text("not a database" * 100)
    with pytest.raises(BotError, match="backup"):
        Store(tmp_path / "other")


@pytest.mark.parametrize(("kind", "journal"), [("ext4", "wal"), ("lustre", "truncate")])
def test_wal_is_for_local_file_systems(tmp_path, monkeypatch, kind, journal):
    monkeypatch.setattr(sqlite, "file_system_of", lambda _: kind)

    assert Store(tmp_path).database.query("PRAGMA journal_mode")[0][0] == journal


def test_the_store_allows_just_the_changes_of_state_that_the_manual_lists(tmp_path):
    page = (PROJECT / "docs" / "architecture.md").read_text()
    rows = re.findall(r"(?m)^\| `([a-z ]+)` \|.*\|(.*)\|$", page.partition("## States")[2])
    listed = {(state, to) for state, cell in rows for to in re.findall("`(.*?)`", cell)}
    store, allowed = Store(tmp_path), set()

    for before, after in itertools.permutations(JobState, 2):
        job = Job(tmp_path / "pr_1/event_1/run", state=before)
        store.builds.add(Build(ONE, "", Target("", "", ""), job.directory, None), job)
        with contextlib.suppress(ValueError), store.jobs.edit(job.id) as edited:
            edited.state = after
        if store.jobs.get(job.id).state is after:
            allowed.add((before, after))

    assert allowed == listed and ("finished", "new") not in allowed
