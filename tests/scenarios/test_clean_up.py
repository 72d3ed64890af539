"""Closing a pull request, and making room on the disk."""

import errno
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from eessi_bot.service.wiring import open_bot
from tasks.intake.events import event_queue
from tasks.legacy import take_over_finished
from tests.support import easystacks
from tests.support.original_bot import OriginalBot
from tests.support.services import require
from tests.support.site import FINISHED, SCRIPTED, WAITS_FOR_GO, visible_text
from tools.common import trees
from tools.common.bundled import SCRIPTS
from tools.forge.events import Closed
from tools.model import JobState, PullRef


@pytest.fixture
def old(site):
    site.configure(clean_up={"trash_bin_dir": site.directory / "bin"})
    return OriginalBot(site)


@pytest.fixture
def pr(site):
    site.repo = site.github.create_repo("centre/stack", SCRIPTED)
    return site.repo.open_pr({"notes.txt": "A change.\n"})


def dangling(site):
    return [p for p in site.directory.rglob("*") if p.is_symlink() and not p.exists()]


def in_bin(site, job_id):
    (link,) = site.directory.glob(f"bin/centre/stack/????.??.??/????.??/pr_1/{job_id}")
    assert link.readlink().is_relative_to(link.parent)
    return link.readlink()


def handle_close(site, delivery="closed"):
    """In this process, which starts faster than the program."""
    bot = open_bot(site.config_path)
    bot.store.inbox.add(delivery, Closed(PullRef("centre/stack", 1), "maintainer"))
    assert event_queue(bot, ("closed",))()
    return bot


def test_closing_cancels_and_then_moves_only_that_repositorys_directories(site, old, pr):
    site.keep_jobs_queued()
    site.configure(bot_control={"chatlevel": "chatty"})
    earlier = old.finished(pr)
    foreign = old.finished(site.github.create_repo("centre/other", SCRIPTED).open_pr({"a": "b"}))
    site.start().say(pr, "bot: build")
    comment = site.job_comments(pr)[-1]
    pull = next(p for p in site.job_dir(comment).parents if p.name == "pr_1")

    pr.close()
    site.settle()

    assert "since the pull request was closed" in comment.body and FINISHED in comment.body
    assert site.queue() == [] and dangling(site) == []
    moved = [in_bin(site, site.job_id(comment)), in_bin(site, earlier.id)]
    assert (moved[0] / "1.diff").exists()
    assert (old.ids_dir / "finished" / earlier.id).readlink() == moved[1]
    stored = site.query("SELECT data ->> 'directory' FROM builds")
    assert sorted(Path(row[0]) for row in stored) == sorted(moved)
    assert not pull.exists() and not earlier.directory.exists()
    assert foreign.link.resolve(strict=True) == foreign.directory
    (day,) = site.directory.glob("bin/centre/stack/*")
    job_dirs = [str(earlier.link.parent), str(pull)]
    assert visible_text(pr.bot_comments[-1]) == f"Moved `{job_dirs}` to `{day}`."


def test_a_second_close_on_one_day_adds_to_the_bin(site, old, pr):
    jobs = []
    for delivery in ("first", "second"):
        jobs.append(old.finished(pr))
        (jobs[-1].link.parent / "uploaded.txt").write_text(f"{delivery}\n")
        pr.close()
        handle_close(site, delivery)
        pr.reopen()

    assert all(in_bin(site, job.id).is_dir() for job in jobs)
    (uploaded,) = site.directory.rglob("uploaded.txt")
    assert uploaded.read_text() == "first\nsecond\n"
    assert not jobs[0].link.parent.exists()


def test_a_pull_request_without_builds_costs_no_call_and_a_reopened_one_is_left(site, old, pr):
    handle_close(site, "first")
    assert site.github.requests == []
    job = old.submitted(pr, "--begin=now+1day", listed="submitted")
    done = old.finished(pr)

    bot = handle_close(site, "second")

    assert [each.cancel for each in bot.store.jobs.in_states(JobState.QUEUED)] == [None]
    assert job.link.exists() and done.link.exists() and bot.store.inbox.waiting() == 0


def test_a_job_that_does_not_end_keeps_its_directory_past_the_deadline(site, old, pr):
    live, done = old.submitted(pr, "--begin=now+1day", listed="submitted"), old.finished(pr)
    pr.close()
    bot = handle_close(site)
    assert bot.store.inbox.waiting() == 1 and done.link.exists()

    bot.store.database.execute("UPDATE events SET failed_tries = 1000, not_before = 0")
    handle_close(site)

    assert bot.store.inbox.waiting() == 0
    assert live.link.resolve(strict=True) == live.directory
    assert in_bin(site, done.id).is_dir()


@pytest.mark.parametrize("renames_before_crash", [0, 1, 2])
def test_a_move_across_file_systems_is_finished_after_a_crash(
    site, old, pr, monkeypatch, renames_before_crash
):
    job = old.finished(pr)
    (job.directory / "software").mkdir()
    (job.directory / "software" / "program").write_text("binary")
    (job.directory / "software").chmod(0o555)
    (job.directory / "config").symlink_to(site.config_path)
    os.mkfifo(job.directory / "pipe")
    pr.close()
    rename, crashes = Path.rename, iter([False] * renames_before_crash + [True])

    def within_a_file_system(source, destination):
        if source.parent != destination.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        if next(crashes, False):
            raise KeyboardInterrupt
        rename(source, destination)
        if renames_before_crash == 2 and source.name.endswith(".draft") and next(crashes, False):
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", within_a_file_system)
    with pytest.raises(KeyboardInterrupt):
        handle_close(site)
    bot = handle_close(site)

    moved = in_bin(site, job.id)
    assert (moved / "software" / "program").read_text() == "binary"
    assert (moved / "config").readlink() == site.config_path
    assert [build.directory for build in bot.store.builds.of_number(1)] == [moved]
    assert not job.link.parent.exists() and dangling(site) == []


def age(job, days=40):
    then = time.time() - days * 86400
    for path in (job.link, job.directory, *job.directory.parents[:6]):
        os.utime(path, (then, then), follow_symlinks=False)


def test_clean_deletes_what_is_old_and_nothing_that_is_live_or_linked(site, old, pr):
    second = site.repo.open_pr({"a": "b"})
    binned = old.finished(pr)
    pr.close()
    handle_close(site)
    assert "Nothing to delete" in site.run("clean").stdout
    stale, fresh = old.finished(second), old.finished(second)
    unreported = old.finished(second, listed="submitted")
    precious = site.directory / "elsewhere" / "pr_9" / "event_1"
    precious.mkdir(parents=True)
    (site.jobs_dir / "2020.01").symlink_to(precious.parents[1])
    (stale.directory / "link").symlink_to(precious)
    (stale.directory / "software").mkdir()
    (stale.directory / "software" / "library").write_bytes(os.urandom(2**20))
    (stale.directory / "software").chmod(0o555)
    age(stale)
    age(unreported)

    (planned,) = json.loads(site.run("clean", "--dry-run", "--format", "json").stdout)
    assert stale.directory.is_relative_to(planned["path"]) and stale.link.exists()
    assert (planned["place"], planned["age_days"], planned["bytes"] >> 20) == ("jobs", 40, 1)

    assert "Freed 1." in site.run("clean").stdout
    assert not stale.directory.exists() and fresh.link.exists() and in_bin(site, binned.id)

    assert site.run("clean", "--older-than", "0d").returncode == 0
    assert list((site.directory / "bin").iterdir()) == [] and not fresh.directory.exists()
    assert unreported.link.exists() and precious.exists() and dangling(site) == []
    assert site.query("SELECT count(*) FROM builds") == [(1,)]


def test_clean_spares_a_build_that_the_store_calls_unfinished(site, old, pr):
    job = old.submitted(pr, "--begin=now+1day")
    pr.close()
    handle_close(site)
    age(job)

    assert "Nothing to delete" in site.run("clean").stdout
    assert "Write `12h`, `30d` or `8w`." in site.run("clean", "--older-than", "30").stderr


def test_a_tree_that_its_owner_may_not_even_list_is_removed(tmp_path):
    (tmp_path / "top" / "work" / "inner").mkdir(parents=True)
    (tmp_path / "top" / "work").chmod(0)

    trees.remove(tmp_path / "top")

    assert list(tmp_path.iterdir()) == []


def test_what_another_account_owns_keeps_nothing_else_from_being_removed(tmp_path, monkeypatch):
    def unlink(name, *, dir_fd=None, real=os.unlink):
        if str(name).endswith("theirs"):
            raise PermissionError(name)
        real(name, dir_fd=dir_fd)

    for name in "abcd":
        (tmp_path / name).mkdir()
        (tmp_path / name / "theirs").touch()
        (tmp_path / name / "large.tar.gz").touch()
    monkeypatch.setattr(os, "unlink", unlink)  # root is never refused

    with pytest.raises(PermissionError):
        trees.remove(tmp_path)

    assert {each.name for each in tmp_path.glob("*/*")} == {"theirs"}


def cleanup_pr(site, *arguments):
    command = [SCRIPTS / "cleanup_pr.sh", "-b", site.jobs_dir, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_manual_script_deletes_only_tarballs_of_one_pull_requests_finished_jobs(site, old, pr):
    other = site.github.create_repo("centre/other", SCRIPTED).open_pr({"a": "b"})
    jobs = [old.finished(each) for each in (pr, pr, other, site.repo.open_pr({"a": "b"}))]
    # The first is still in its tests.
    for job in jobs[1:]:
        (job.directory / f"_bot_job{job.id}.test").touch()
    pr.push({"work.sh": f"touch made.tar.gz; {WAITS_FOR_GO}\n"})
    site.start().say(pr, "bot: build")
    ours = site.job_dir(site.job_comments(pr)[-1])
    site.wait_until((ours / "made.tar.gz").exists, "the tarball")
    names = "a b.tar.gz", "cfg/tmp-17.tgz", "bundle.tgz"
    files = [job.directory / name for job in jobs for name in names] + [ours / "made.tar.gz"]
    for path in files:
        path.touch()

    def deleted():
        return [path for path in files if not path.exists()]

    assert "Choose one with --repo" in cleanup_pr(site, "1").stderr
    assert "would delete" in cleanup_pr(site, "-D", "--repo", "centre/stack", "1").stdout
    assert deleted() == []
    assert cleanup_pr(site, "--repo", "Centre/Stack", "1").stdout.count("keeping job") == 2
    assert deleted() == files[3:5]

    (ours / "go").touch()
    site.wait_for(site.job_comments(pr)[-1], FINISHED)
    assert cleanup_pr(site, "-r", "centre/stack", "1").returncode == 0
    assert cleanup_pr(site, "2").returncode == 0
    assert deleted() == [*files[3:5], *files[9:11], files[-1]]


def test_a_graph_that_the_store_has_lost_is_not_taken_for_built_and_keeps_its_files(site):
    require(easystacks.LMOD, "lmod")
    require("bwrap", "bubblewrap")
    files = easystacks.package("Base", run="sleep 600") | easystacks.package("App", ["Base"])
    files |= easystacks.listing("App") | {"sources/data.tar.gz": "A source.\n"}
    pr = site.open_pr(files, easystacks.BASE)
    site.say(pr, "bot: build")
    site.wait_until(
        lambda: list(site.jobs_dir.glob("*/pr_1/*/_bot_jobs/2/*.metadata")), "App's job"
    )
    site.wait_until(lambda: list(site.jobs_dir.glob("*/pr_1/*/*.done")), "the first job's end")
    site.stop()
    shutil.rmtree(site.jobs_dir / ".state")

    take_over_finished(bot := open_bot(site.config_path), PullRef("centre/stack", 1))

    assert bot.store.builds.of_number(1) == []
    assert "Nothing to delete" in site.run("clean", "--older-than=0h").stdout
    assert cleanup_pr(site, "1").returncode == 0
    assert list(site.jobs_dir.glob("*/pr_1/*/sources/data.tar.gz"))
