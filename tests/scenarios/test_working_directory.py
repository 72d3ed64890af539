import configparser
import os
import shutil
import subprocess

import pytest

from tests.support.github import Executable, Symlink
from tests.support.site import SCRIPTED, node_types

LINES = "".join(f"line {number}\n" for number in range(30))


def git(directory, *arguments):
    done = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, check=True)
    return done.stdout.decode().rstrip()


def submitted_directory(site, pr, text="bot: build"):
    site.say(pr, text)
    return site.job_dir(site.job_comments(pr)[-1])


@pytest.fixture(autouse=True)
def _nothing_runs(site):
    site.keep_jobs_queued()


def test_head_is_the_tip_of_the_base_and_a_forks_changes_are_uncommitted(site):
    base = {**SCRIPTED, "old name.txt": LINES, "edited.txt": LINES.upper()}
    changes = {
        "old name.txt": None,
        "new näme.txt": LINES,
        "edited.txt": LINES.upper().replace("LINE 12\n", "by the PR\n"),
        "logo.bin": bytes(range(256)),
        "run.sh": Executable("true\n"),
        "README.md": None,
    }
    pr = site.open_pr(changes, base, fork=True)
    # So close to the PR's edit that its diff no longer applies as it is.
    tip = site.repo.commit({"edited.txt": LINES.upper().replace("LINE 10\n", "by the base\n")})

    directory = submitted_directory(site, pr)

    delivery = next(each.guid for each in site.github.deliveries if each.event == "issue_comment")
    assert directory.match(f"jobs/????.??/pr_1/event_{delivery}/run_000/x86_64/amd/zen4/default")
    assert git(directory, "rev-parse", "HEAD") == tip
    assert git(directory, "diff", "--cached") == ""
    assert git(directory, "diff", "--name-status").splitlines() == [
        "D\tREADME.md",
        "M\tedited.txt",
        "D\told name.txt",
    ]
    assert "by the base\nLINE 11\nby the PR\n" in (directory / "edited.txt").read_text()
    assert (directory / "new näme.txt").read_text() == LINES
    assert (directory / "logo.bin").read_bytes() == bytes(range(256))
    assert (directory / "run.sh").stat().st_mode & 0o100
    saved = (directory / "1.diff").read_text()
    assert "+++ b/edited.txt" in saved
    assert "rename from old name.txt" in saved
    assert "by the base" not in saved


def test_directories_come_from_one_fetch_and_stand_alone(site):
    site.configure(architecturetargets=node_types(first="", second=""))
    pr = site.open_pr()
    site.repo.commit({"later.txt": "More history.\n"})

    site.say(pr, "bot: build for:arch=x86_64/amd/zen4")

    assert sum("info/refs" in request.path for request in site.github.git_requests) == 1
    first, second = map(site.job_dir, site.job_comments(pr))
    assert first != second
    files = [path for path in first.rglob("*") if path.is_file()]
    assert [path for path in files if path.stat().st_nlink > 1] == []
    assert [path for path in files if b".state/mirrors" in path.read_bytes()] == []
    shutil.rmtree(site.jobs_dir / ".state" / "mirrors")
    git(first, "fsck")
    assert git(first, "rev-list", "--count", "HEAD") == "1"

    site.configure(buildenv={"clone_depth": 0})
    whole = submitted_directory(site, pr, "bot: build for:arch=x86_64/amd/zen4 profile:off")
    assert git(whole, "rev-list", "--count", "HEAD") == "2"


def test_job_cfg_and_metadata_tell_the_scripts_what_they_build(site):
    repos = site.directory / "repos"
    repos.mkdir()
    (repos / "repos.cfg").write_text(
        "[site-2025]\nrepo_name = stack.example\nrepo_version = 2025\ncontainer = docker://image\n"
    )
    (repos / "bundle.tgz").write_bytes(b"keys")
    node = {"cpu_subdir": "x86_64/amd/zen2", "repo_targets": ["site-2025", "without-section"]}
    site.configure(
        buildenv={"local_tmp": "/tmp/$USER", "load_modules": "A/1,B/2", "http_proxy": ""},
        repo_targets={"repos_cfg_dir": repos},
        architecturetargets=node_types(rome=node),
    )
    pr = site.open_pr(base={**SCRIPTED, "cfg/own.txt": "The repository's own.\n"})

    directory = submitted_directory(
        site, pr, "bot: build on:arch=zen2 for:arch=x/y,accel=nvidia/cc80"
    )

    assert directory.match("run_000/x/y/nvidia/cc80/site-2025")
    assert (directory / "cfg/job.cfg").read_text().split("\n\n") == [
        "[site_config]\nload_modules = A/1,B/2\nlocal_tmp = /tmp/$USER",
        f"[repository]\nrepos_cfg_dir = {directory}/cfg\nrepo_id = site-2025\n"
        "container = docker://image\nrepo_name = stack.example\nrepo_version = 2025",
        "[architecture]\nnode_type = rome\nsoftware_subdir = x/y\nos_type = linux\n"
        "accelerator = nvidia/cc80",
        "",
    ]
    names = sorted(path.name for path in (directory / "cfg").iterdir())
    assert names == ["bundle.tgz", "job.cfg", "own.txt", "repos.cfg"]
    (comment,) = pr.bot_comments
    metadata = configparser.ConfigParser()
    metadata.read(directory / f"_bot_job{site.job_id(comment)}.metadata")
    assert dict(metadata["PR"]) == {
        "repo": "centre/stack",
        "pr_number": "1",
        "pr_comment_id": str(comment.id),
        "job_owner": "maintainer",
        "git_host": "github",
    }


def test_links_in_a_pull_request_lead_no_write_out_of_its_directory(site):
    outside = site.directory / "outside"
    outside.mkdir()
    (outside / "file").write_text("untouched")
    links = {name: Symlink(str(outside / "file")) for name in ("1.diff", "_bot_batch.sh")}

    submitted_directory(site, site.open_pr({**links, "cfg": Symlink(str(outside))}))

    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "untouched")]


def test_a_conflict_is_named_and_nothing_is_submitted(site):
    pr = site.open_pr({"README.md": "One way.\n"})
    site.repo.commit({"README.md": "Another way.\n"})

    assert site.reply_to(pr, "bot: build") == (
        "<pre>conflict in README.md</pre>\n\n"
        "This pull request conflicts with its base branch.\n"
        "Merge or rebase, push, and send the command again."
    )
    assert site.queue() == []


@pytest.mark.parametrize("seconds_later", [0, 5])
def test_a_head_that_moved_after_the_comment_is_not_built(site, seconds_later):
    pr = site.open_pr()
    site.github.fail_next("GET", "/pulls/1$", status=502)
    with site.github.hold_deliveries():
        pr.comment(f"bot: build commit:{pr.head_sha[:7]}", by="maintainer")
        pr.comment("bot: build", by="maintainer")
        site.github.advance(seconds_later)
        unseen = pr.push({"work.sh": "echo unseen\n"})
    site.settle()

    assert "with the full id of the commit that you reviewed" in pr.bot_comments[-2].body
    assert pr.bot_comments[-1].body.endswith(
        "The pull request got a new commit after your comment, so nothing was built. "
        f"Look at `{unseen[:12]}`, then send `bot: build commit:{unseen}`."
    )
    assert site.queue() == []
    assert f"Commit: `{unseen}`" in site.reply_to(pr, f"bot: build commit:{unseen}")


def test_a_push_whose_event_is_missing_is_known_by_the_repositorys_time(site):
    pr = site.open_pr(fork=True)
    site.github.webhook_url = None
    pr.comment("bot: build", by="maintainer")
    command = site.github.deliveries[-1]
    site.github.advance(5)
    pr.push({"work.sh": "echo unseen\n"})

    site.github.webhook_url = site.url
    site.github.redeliver(command)
    site.settle()

    assert "There was a push after your comment" in pr.bot_comments[-1].body
    assert site.queue() == []


def test_commit_pins_a_build_to_a_commit_of_the_pull_request(site):
    pr = site.open_pr({"work.sh": "echo first\n"})
    first = pr.head_sha
    pr.push({"work.sh": "echo second\n"})
    other = site.open_pr({"work.sh": "echo other\n"}).head_sha

    directory = submitted_directory(site, pr, f"bot: build commit:{first[:8]}")

    assert (directory / "work.sh").read_text() == "echo first\n"
    assert "is not a commit of this pull request" in site.reply_to(pr, f"bot: build commit:{other}")


def test_a_change_lands_where_it_was_made_also_if_the_base_moved_or_renamed_it(site):
    def entry(name, parallel=8):
        return f"- {name}:\n{LINES[:21]}parallel: {parallel}\n{LINES[:21]}"

    base = {**SCRIPTED, "stack": entry("A") + entry("B") + "end\n", "old": LINES, "gone": "x\n"}
    changes = {"stack": entry("A") + entry("B", 1) + "end\n", "old": LINES + "more\n", "gone": None}
    pr = site.open_pr(changes, base)
    site.repo.commit(
        {"stack": entry("New") + base["stack"], "old": None, "new": LINES, "gone": None}
    )

    directory = submitted_directory(site, pr)

    assert (directory / "stack").read_text() == entry("New") + changes["stack"]
    assert (directory / "new").read_text() == changes["old"]


def test_a_lock_that_a_killed_git_left_blocks_nothing(site):
    pr = site.open_pr()
    site.say(pr, "bot: build")
    lock = site.jobs_dir / ".state/mirrors/centre/stack.git/refs/pr/1/head.lock"
    lock.touch()
    os.utime(lock, (0, 0))

    assert pr.push({"notes.txt": "More.\n"}) in site.reply_to(pr, "bot: build")
