"""The same stories on the GitHub stand-in, a real Gitea and the GitLab stand-in."""

import configparser
import subprocess

import pytest

from tests.support.easystacks import BASE, listing, package
from tests.support.s3 import ENVIRONMENT, s3_server
from tests.support.site import BIN, FINISHED, WAITS_FOR_GO, next_second

ARTEFACT = "eessi-2025.06-software-linux-x86_64-amd-zen4-1756113243.tar.zst"
BOTH = "eessi-bot/x86_64/amd/zen4/default", "eessi-bot/all"
ON_GITEA = pytest.param("gitea", marks=[pytest.mark.xdist_group("gitea"), pytest.mark.slow_start])
FORGES = "github", ON_GITEA, "gitlab"


@pytest.fixture(params=FORGES)
def site(request, site_on):
    return site_on(request.param)


def files_with(text, directory):
    found = subprocess.run(
        ["grep", "-rlF", "-f-", directory], input=text.encode(), capture_output=True
    )
    return found.stdout.split()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.mark.parametrize("source", ["webhook", "poll"])
def test_every_command_then_a_deploy_and_a_close(site, s3, source):
    bucket = s3.new_bucket()
    site.env |= ENVIRONMENT
    site.wrap("git", 'echo "$@" >>"$here/git-arguments"; exec $real "$@"')
    site.configure(
        event_handler={"source": source},
        profiling={"interval": 0.2},
        deploycfg={
            "deploy_permission": "maintainer",
            "upload_policy": "all",
            "endpoint_url": s3.url,
            "bucket_name": bucket,
            "artefact_prefix": "${github_repository}/${pull_request_number}",
        },
    )
    work = f"env >environment; until [ -e go ]; do sleep 0.2; done; sleep 1; echo x >{ARTEFACT}"
    pr = site.repo.open_pr({"work.sh": work})
    pr.comment("bot: build", by="maintainer")
    pr.label("bot:deploy", by="contributor")
    next_second()
    site.start("serve", "--debug")

    # What was there before the first start stays undone, also when another label changes.
    pr.label("urgent", by="contributor")
    assert "`bot: cancel`" in site.reply_to(pr, "bot: help")
    assert site.query("SELECT id FROM builds") == []
    assert "may not deploy" not in site.log
    pr.unlabel("bot:deploy", by="maintainer")
    assert "zen4" in site.reply_to(pr, "bot: show_config")
    assert "-p build" in site.reply_to(pr, "bot: plan")
    assert "may not send commands" in site.reply_to(pr, "bot: build", by="contributor")

    assert site.say(pr, "bot: build").reactions == ["eyes"]
    (first,) = site.job_comments(pr)
    site.wait_until((site.job_dir(first) / "environment").exists, "the job to run")
    assert pr.statuses == dict.fromkeys(BOTH, "pending")
    site.wait_for(first, "|running|")
    assert f"**Job `{site.job_id(first)}`**" in site.reply_to(pr, "bot: profile")
    assert site.token not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)
    assert f"job `{site.job_id(first)}`" in site.reply_to(pr, "bot: log").lower()
    assert "Cancelled" in site.reply_to(pr, "bot: cancel")
    site.wait_for(first, FINISHED)

    site.say(pr, "bot: retry")
    second = site.job_comments(pr)[1]
    (site.job_dir(second) / "go").touch()
    site.wait_for(second, FINISHED)
    assert pr.statuses == dict.fromkeys(BOTH, "success")
    for secret in site.token, site.github.webhook_secret, "Authorization: Basic":
        assert files_with(secret, site.jobs_dir) == []
        assert secret not in (site.directory / "git-arguments").read_text()
    metadata = configparser.ConfigParser()
    metadata.read(site.job_dir(second) / f"_bot_job{site.job_id(second)}.metadata")
    assert metadata["PR"]["git_host"] == site.name
    assert metadata["PR"]["pr_comment_id"] == str(second.id)

    pr.comment(second.body.replace("zen4", "zen2"), by=site.other_bot)
    pr.comment(second.body.replace("zen4", "zen3"), by="contributor")
    listed = site.reply_to(pr, "bot: status")
    assert "zen4" in listed and "zen2" in listed and "zen3" not in listed

    # Someone who may deploy touches another label, which lends a stranger's label no weight.
    pr.label("bot:deploy", by="contributor")
    site.wait_until(lambda: "contributor may not deploy" in site.log, "the refusal")
    pr.unlabel("urgent", by="maintainer")
    site.say(pr, "bot: help")
    assert s3.objects(bucket) == {}

    pr.unlabel("bot:deploy", by="maintainer")
    second.delete()
    next_second()
    pr.label("bot:deploy", by="maintainer")
    site.wait_until(lambda: ": uploaded " in site.log, "the upload")
    site.wait_for_event("kind = 'labeled'")
    second = site.job_comments(pr)[1]
    assert [name[-4:] for name in site.attachments(second)] == [".png"]
    assert s3.objects(bucket)[f"{site.repo_name}/{pr.number}/{ARTEFACT}"] == b"x\n"
    pr.label("urgent", by="maintainer")
    site.say(pr, "bot: help")

    # While the bot is away: an edited command, and one that a push overtakes.
    site.stop()
    edited = pr.comment("Looks fine.", by="maintainer")
    next_second()
    edited.edit("bot: build", by="contributor")
    pr.comment("bot: build", by="maintainer")
    next_second()
    pr.push({"work.sh": "echo unseen"})
    before = len(pr.bot_comments)
    site.start().settle()
    replies = " ".join(comment.body for comment in pr.bot_comments[before:])
    assert "Someone edited that comment" in replies
    assert f"`bot: build commit:{pr.head_sha}`" in replies
    assert len(site.job_comments(pr)) == 2
    assert second.body.count("|uploaded|") == 1

    directory = site.job_dir(second)
    pr.close()
    site.wait_for_event("kind = 'closed'")
    assert not directory.exists()
    assert any(site.jobs_dir.glob("trash/centre/*/*/*/pr_1"))


def test_a_failure_outlives_a_rename_and_then_a_new_base_branch_and_reviews(site):
    site.configure(reports={"summary": "always"}, profiling={"mode": "off"})
    site.repo.commit({"new.txt": "Untried.\n"}, "experimental")
    pr = site.open_pr({"work.sh": f"{WAITS_FOR_GO}; echo 'a.c:1: error: no luck'; false\n"})
    comment = site.running_build(pr, f"bot: build commit:{pr.head_sha}")

    site.repo.rename("centre/renamed")
    (site.job_dir(comment) / "go").touch()
    site.wait_for(comment, "The whole log")
    assert pr.statuses == dict.fromkeys(BOTH, "failure") and "no luck" in comment.body
    assert site.attachments(comment) == [f"job-{site.job_id(comment)}.log.gz"]
    (summary,) = (each for each in pr.bot_comments if "Summary by" in each.body)
    assert "1 failed" in summary.body

    pr.retarget("experimental")
    site.wait_for(comment, "has the base branch `experimental` now")
    site.wait_until(lambda: pr.statuses == dict.fromkeys(BOTH, "pending"), "the status")

    def answers():
        return [each.body for each in pr.bot_comments if "in a review" in each.body]

    pr.review("Fine.\n\nbot: status", by="maintainer")
    site.wait_until(answers, "an answer")
    site.stop()
    pr.review("bot: retry", by="maintainer")
    pr.review("bot: build", by="contributor")
    pr.review("bot: build instance:elsewhere", by="maintainer")
    site.start().settle()
    assert [each.rpartition("- ")[2] for each in answers()] == ["`bot: status`", "`bot: retry`"]
    assert len(site.job_comments(pr)) == 1


@pytest.mark.parametrize("forge", FORGES)
def test_a_merge_starts_a_sync_in_the_name_of_the_person_who_merged(site_on, forge, tmp_path):
    """It stays queued. How a sync is built does not depend on the forge: see test_stack.py."""
    site = site_on(forge, BASE)
    site.configure(easybuild={"sync_on_merge": "true", "installpath": tmp_path / "live"})
    site.keep_jobs_queued()
    pr = site.open_pr(package("App") | listing("App"))

    pr.close(merged=True)

    site.wait_for_event("kind = 'closed'")
    (report,) = pr.bot_comments
    assert "Sync with `main`" in report.body and "`zen4`" in report.body
    syncs = site.query("SELECT branch, json_extract(data, '$.owner') FROM builds")
    assert syncs == [("main", "maintainer")]


def test_what_init_writes_satisfies_doctor(site):
    site.config_path.unlink()
    site.env["PATH"] = site.slurm.env["PATH"].replace(str(BIN), "")
    done = site.run("init", *site.init_flags(), "--users", "maintainer", "--jobs-dir", "jobs")
    assert f"builds {site.repo_name}: It is built by its own" in done.stdout, done.stderr
    pr = site.repo.open_pr({"notes.txt": "A change.\n"})
    pr.title = "Scratch"

    done = site.run("doctor", "--format=csv", "--repo", site.repo_name, "--scratch", pr.number)

    assert done.returncode == 0, done.stdout
    assert f"{site.repo_name},ok,git can read the repository." in done.stdout
    assert ("scratch edit,ok" if site.name == "gitlab" else "scratch,skipped") in done.stdout
    assert ("attachments,ok" in done.stdout) == (site.name == "gitea")
