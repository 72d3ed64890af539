"""The running bot, and what github.com and a centre's network do to it."""

import hashlib
import hmac
import time
from urllib.parse import urlencode

import pytest
import requests

from tests.support.github import Submodule
from tests.support.site import SCRIPTED, hook

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"


@pytest.fixture
def pr(site):
    site.keep_jobs_queued()
    return site.open_pr()


def test_a_late_token_a_fast_clock_and_another_letter_case_stop_no_command(site):
    site.github.token_lag_s, site.github.skew_s = 1.5, 3000
    site.configure(bot_control={"command_permission": "MainTainer"})
    site.keep_jobs_queued()
    pr = site.open_pr()
    site.github.expire_tokens()
    site.say(pr, "bot: build")
    (comment,) = pr.bot_comments

    assert "Cancelled" in site.reply_to(
        pr, f"bot: cancel jobid:{site.job_id(comment)}", "MAINTAINER"
    )


def test_a_command_waits_for_credentials_unless_it_gets_too_old(site, pr):
    def send_without_key():
        key.write_text("Half a key.")
        site.github.expire_tokens()
        pr.comment("bot: build", by="maintainer")
        failed = "SELECT id FROM events WHERE state = 'waiting' AND failed_tries > 1"
        site.wait_until(lambda: site.query(failed), "a second try")

    key = site.github.private_key_path
    content = key.read_text()
    send_without_key()
    key.write_text(content)
    site.settle()
    assert len(site.queue()) == len(pr.bot_comments) == 1

    send_without_key()
    site.configure(event_handler={"max_command_age": 1})
    key.write_text(content)
    site.settle()
    assert "send `bot: build` again" in pr.bot_comments[-1].body
    assert len(site.queue()) == 1


def test_a_polled_comment_is_judged_by_whether_it_was_edited_and_not_by_its_times(site, pr):
    site.stop()
    site.github.comment_lag_s = 1
    pr.comment("bot: build", by="maintainer")
    missed, site.github.comment_lag_s = site.github.deliveries[-1], 0
    edited = pr.comment("Looks good.", by="maintainer")
    edited.edit("bot: build", by="contributor")
    edited.updated_at = edited.created_at

    site.start().settle()
    site.github.redeliver(missed)
    site.restart()
    site.settle()

    assert len(site.queue()) == 1
    assert sum("Someone edited that comment" in each.body for each in pr.bot_comments) == 1


def test_a_push_to_another_branch_stops_no_polled_command(site, pr):
    site.restart()  # from now on it polls the repository
    site.stop()
    unseen = site.repo.open_pr({"other.txt": "Another.\n"})
    site.github.advance(2)
    for each in pr, unseen:
        each.comment("bot: build", by="maintainer")
    site.github.advance(2)
    site.repo.commit({"elsewhere.txt": "A push.\n"}, "elsewhere")
    unseen.comment("Thank you.", by="contributor")

    site.start().settle()

    assert len(site.queue()) == 2


def test_a_limited_installation_and_a_locked_pull_request_stop_nothing_else(site, pr):
    def posts(where):
        return [e for e in site.github.requests if (e.method, e.path) == ("POST", where)]

    other = site.github.create_repo("other/stack", SCRIPTED)
    free, locked = (other.open_pr({"a.txt": "A.\n"}) for _ in range(2))
    locked.locked = True
    site.github.limits["centre"] = time.time() + 1000, {"Retry-After": "900"}
    for each in pr, pr, locked, free:
        each.comment("bot: help", by="maintainer")
    site.wait_until(lambda: free.bot_comments, "the other installation's answer")
    site.wait_until(lambda: "given up" in site.log, "the bot to give up")
    site.wait_until(lambda: "secondary rate limit" in site.log, "the bot to meet the limit")

    limited = [e for e in site.github.requests if e.status == 403 and "/centre/" in e.path]
    assert len(limited) == len(posts("/repos/other/stack/issues/2/comments")) == 1
    assert "issue is locked" in site.log


def test_a_form_encoded_webhook_is_told_so(site):
    body = urlencode({"payload": "{}"}).encode()
    signature = hmac.new(site.github.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
    headers = {"X-GitHub-Event": "issue_comment", "X-Hub-Signature-256": f"sha256={signature}"}

    answer = requests.post(site.start().url, body, headers=headers)

    assert answer.status_code == 400
    assert "form-encoded" in answer.text and "application/json" in site.log


def test_a_strict_git_builds_and_the_comment_names_what_is_missing(site, tmp_path):
    strict = "[safe]\nbareRepository = explicit\n[init]\ndefaultObjectFormat = sha256\n"
    (tmp_path / "gitconfig").write_text(strict)
    site.env |= {"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"), "GIT_DEFAULT_HASH": "sha256"}
    site.github.permissions["contents"] = "write"
    site.github.create_repo("centre/plots", {})
    site.configure(
        buildenv={"allow_update_submit_opts": True, "submit_opts_source": "base"},
        profiling={"plots": "image", "plots_repository": "centre/plots", "interval": 0.1},
    )
    base = (
        SCRIPTED | hook("job.slurm_opts") | {"lib": Submodule("1" * 40), "old": Submodule("3" * 40)}
    )
    change = {"lib": Submodule("2" * 40), "old": None, "data.bin": POINTER}
    change |= {
        ".gitattributes": "*.bin filter=lfs\n",
        "easystacks/a.yml": "easyconfigs: [a-1.eb]\n",
    }
    pr = site.open_pr(change | {"work.sh": "git ls-files -s >index; sleep 2\n"}, base)
    site.repo.commit({"later.txt": "So that it takes a merge.\n"})

    comment = site.wait_for(site.build(pr), "could not be stored")

    assert "✅ **Built**" in comment.body and "a-1" in comment.body
    assert "Submodules are not checked out: `lib`." in comment.body
    assert "LFS files are not downloaded: `data.bin`." in comment.body
    assert "`centre/plots`. That repository is empty." in comment.body
    index = (site.job_dir(comment) / "index").read_text()
    assert f"160000 {'2' * 40} 0\tlib" in index and "\told" not in index
    pr.close()
    site.settle()
    assert site.run("clean", "--older-than", "0h").returncode == 0


def test_the_bot_does_not_start_with_an_old_git(site):
    site.wrap("git", "echo git version 2.30.2")

    done = site.run("serve", "--host", "127.0.0.1")

    assert done.returncode and "2.30.2, and the bot needs 2.31 or later" in done.stderr
