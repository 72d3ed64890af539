"""The whole main job on a real Gitea, in a private repository, and its comments in Chromium."""

import configparser
import re
import subprocess
import time

import pytest

from tests.support import stacks
from tests.support.browser import browser
from tests.support.gitea import BOT, GiteaSite, Repo, gitea_server
from tests.support.s3 import ENVIRONMENT, s3_server
from tests.support.services import LMOD, require
from tests.support.site import FINISHED, SCRIPTED, example_stack, node_types
from tools.config.sections import Gitea as Settings
from tools.forge.gitea.api import GiteaApi
from tools.forge.gitea.forge import Gitea
from tools.model import PullRef

pytestmark = [pytest.mark.xdist_group("gitea"), pytest.mark.slow_start]

ARTEFACT = "eessi-2025.06-software-linux-x86_64-amd-zen4-1756113243.tar.zst"
CONTEXT = "eessi-bot/x86_64/amd/zen4/default"
BOTH = CONTEXT, "eessi-bot/all"
MARKUP = "<img src=x onerror=alert(1)> </pre> **bold** @contributor #1 centre/x#1 | :tada:"
GROWS = """python3 -c '
import time
kept = []
while True:
    kept.append(b"x" * 25_000_000)
    time.sleep(0.4)'"""


@pytest.fixture(scope="module")
def gitea():
    with gitea_server() as server:
        yield server


@pytest.fixture
def site_with(gitea, slurm, tmp_path):
    sites = []

    def make(files):
        repo = Repo(gitea, tmp_path.name, files, tmp_path / "work-tree")
        (tmp_path / "site").mkdir()
        sites.append(GiteaSite(tmp_path / "site", repo, slurm))
        return sites[0]

    yield make
    for site in sites:
        site.close()
        site.repo.api("DELETE", "")
        print(site.log)
        assert "Traceback" not in site.log
        assert site.token not in site.log


def next_second():
    """Gitea's times have whole seconds."""
    time.sleep(1.05 - time.time() % 1)


def files_with(text, directory):
    found = subprocess.run(
        ["grep", "-rlF", "-f-", directory], input=text.encode(), capture_output=True
    )
    return found.stdout.split()


def test_a_success_a_compile_error_and_a_memory_kill_are_reported_and_render(site_with, tmp_path):
    require(LMOD, "lmod")
    require("gcc", "gcc")
    site = site_with(example_stack())
    site.configure(
        buildenv={"allow_update_submit_opts": "true"},
        architecturetargets=node_types(zen4="-p build --mem=300M --time=10"),
    )
    site.start()
    broken = stacks.compile_error("Broken-1.0")
    broken["sources/Broken-1.0.c"] = f"int main(void) {{\n    return answer; // {MARKUP}\n}}\n"
    changes = stacks.adding("KmerIndex-9.0", "sleep 3"), broken, stacks.adding("Greedy-2.1", GROWS)
    prs = [site.repo.open_pr(files) for files in changes]
    commands = [site.say(pr, "bot: build") for pr in prs[:2]]
    built, failed = (site.wait_for(site.job_comments(pr)[0], FINISHED) for pr in prs[:2])
    site.configure(profiling={"plots": "mermaid"})
    killed = site.build(prs[2])

    assert commands[0].reactions == ["eyes"]
    assert [pr.statuses[CONTEXT] for pr in prs] == ["success", "failure", "failure"]
    assert "<td><code>--mem=1G</code></td><td>det_submit_opts</td>" in built.body
    assert built.attachments == [f"job-{site.job_id(built)}.png"]
    assert killed.attachments == [f"job-{site.job_id(killed)}.log.gz"]

    with browser() as chromium:
        page = site.repo.gitea.log_in(chromium.page())

        def shown(pr, comment):
            page.goto(pr.url)
            element = comment.shown_on(page)
            element.screenshot(path=tmp_path / f"report-{pr.number}.png")
            body = element.locator(".render-content")
            for summary in body.locator("summary", has_text="Time, CPU and memory").all():
                assert comment is failed
                summary.click()
            assert body.locator("tr", has_text="Efficiency").is_visible()
            assert body.locator("td", has_text="test result").is_visible()
            assert not body.locator("td", has_text="node type zen4").first.is_visible()
            assert "<!--" not in body.inner_text()
            return body

        body = shown(prs[0], built)
        assert "Built in" in body.locator("h3").inner_text()
        assert body.locator("img").evaluate("picture => picture.naturalWidth") > 600
        assert body.locator("sub").first.inner_text() == "Profiled by the bot's sampler."
        picture = body.locator("img").evaluate("picture => picture.src")
        assert chromium.page().request.get(picture).status == 404  # to a stranger

        body = shown(prs[1], failed)
        assert "Failed while building Broken-1.0" in body.inner_text()
        assert body.locator("img").evaluate("picture => picture.naturalWidth") > 600
        excerpt = body.locator("details[open] pre")
        assert re.search(r"error: .answer. undeclared.*\n.*return answer;", excerpt.inner_text())
        assert MARKUP in excerpt.inner_text()
        assert excerpt.locator("a, img, strong, .emoji").count() == 0

        body = shown(prs[2], killed)
        assert "Out of memory while building Greedy-2.1" in body.inner_text()
        assert "Sizing suggests" not in body.inner_text()
        assert body.locator(".markup-block-error").count() == 0
        frames = [each.content_frame.locator("svg") for each in body.locator("iframe").all()]
        kinds = [svg.get_attribute("aria-roledescription") for svg in frames]
        assert kinds == ["xychart", "xychart", "gantt"]
        assert "of 300 MiB granted" in frames[1].text_content()
        assert "Greedy-2.1" in frames[2].text_content()
        assert chromium.dialogs == chromium.outside_requests == []

    # Gitea finds references by other code than it renders with.
    pages = (site.repo.api("GET", f"/issues/1/timeline?page={page}") or [] for page in (1, 2))
    assert {each["type"] for page in pages for each in page} == {"pull_push", "comment"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.mark.parametrize("source", ["webhook", "poll"])
def test_every_command_then_a_deploy_and_a_close(site_with, s3, source):
    site, bucket = site_with(SCRIPTED), s3.new_bucket()
    site.env |= ENVIRONMENT
    site.configure(
        gitea={"other_bots": "Other-Bot"},
        event_handler={"source": source},
        profiling={"interval": 0.2},
        deploycfg={
            "deploy_permission": "maintainer",
            "upload_policy": "all",
            "endpoint_url": s3.url,
            "bucket_name": bucket,
        },
    )
    work = f"env >environment; until [ -e go ]; do sleep 0.2; done; sleep 1; echo x >{ARTEFACT}"
    pr = site.repo.open_pr({"work.sh": work})
    pr.comment("bot: build")
    pr.label("bot:deploy", by="contributor")
    next_second()
    site.start()

    # What was there before the first start stays undone, also when another label changes.
    pr.label("urgent", by="contributor")
    assert "`bot: cancel`" in site.reply_to(pr, "bot: help")
    assert site.query("SELECT id FROM builds") == []
    assert "may not deploy" not in site.log
    pr.unlabel("bot:deploy")
    assert "zen4" in site.reply_to(pr, "bot: show_config")
    assert "-p build" in site.reply_to(pr, "bot: plan")
    assert "may not send commands" in site.reply_to(pr, "bot: build", by="contributor")

    site.say(pr, "bot: build")
    (first,) = site.job_comments(pr)
    site.wait_until((site.job_dir(first) / "environment").exists, "the job to run")
    assert pr.statuses == dict.fromkeys(BOTH, "pending")
    site.wait_for(first, "|running|")
    assert f"**Job `{site.job_id(first)}`**" in site.reply_to(pr, "bot: profile")
    assert site.token not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)
    assert "Cancelled" in site.reply_to(pr, "bot: cancel")
    site.wait_for(first, FINISHED)

    site.say(pr, "bot: retry")
    second = site.job_comments(pr)[1]
    (site.job_dir(second) / "go").touch()
    site.wait_for(second, FINISHED)
    assert pr.statuses == dict.fromkeys(BOTH, "success")
    assert files_with(site.token, site.jobs_dir) == []
    metadata = configparser.ConfigParser()
    metadata.read(site.job_dir(second) / f"_bot_job{site.job_id(second)}.metadata")
    assert metadata["PR"]["git_host"] == "gitea"
    assert metadata["PR"]["pr_comment_id"] == str(second.id)

    pr.comment(second.body.replace("zen4", "zen2"), by="other-bot")
    pr.comment(second.body.replace("zen4", "zen3"), by="contributor")
    listed = site.reply_to(pr, "bot: status")
    assert "zen4" in listed and "zen2" in listed and "zen3" not in listed

    # Someone who may deploy touches another label, which lends a stranger's label no weight.
    pr.label("bot:deploy", by="contributor")
    site.wait_until(lambda: "contributor may not deploy" in site.log, "the refusal")
    pr.unlabel("urgent")
    site.say(pr, "bot: help")
    assert s3.objects(bucket) == {}

    pr.unlabel("bot:deploy")
    second.delete()
    next_second()
    pr.label("bot:deploy")
    site.wait_until(lambda: ": uploaded " in site.log, "the upload")
    site.wait_for_event("kind = 'labeled'")
    second = site.job_comments(pr)[1]
    assert second.attachments == [f"job-{site.job_id(second)}.png"]
    assert b"x\n" in s3.objects(bucket).values()
    pr.label("urgent")
    site.say(pr, "bot: help")

    # While the bot is away: an edited command, and one that a push overtakes.
    site.stop()
    edited = pr.comment("Looks fine.")
    next_second()
    edited.edit("bot: build", by="contributor")
    pr.comment("bot: build")
    pr.push({"work.sh": "echo unseen"}, force=True)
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


def test_init_doctor_and_what_the_server_knows(site_with, gitea, tmp_path):
    site = site_with(SCRIPTED)
    token_file = tmp_path / "token"
    token_file.write_text(site.env.pop("GITEA_TOKEN") + "\n")
    token_file.chmod(0o600)
    site.config_path.unlink()
    flags = "--token-file", token_file, "--users", "maintainer", "--jobs-dir", "jobs"
    assert site.run("init", "--gitea-url", gitea.url, *flags).returncode == 0

    done = site.run("doctor", "--format", "csv")
    assert done.returncode == 0, done.stdout
    assert f"repository {site.repo.name},ok,git can read the repository." in done.stdout
    assert "attachments,ok" in done.stdout

    forge = Gitea(GiteaApi(lambda: Settings(url=gitea.url, token_file=token_file)))
    pr = site.repo.open_pr({"notes.txt": "A change.\n"})
    ref = PullRef(site.repo.name, pr.number)
    comments = [forge.create_comment(ref, f"Number {number}") for number in range(6)]
    assert forge.comments(ref) == comments
    assert comments[0].author == forge.own_login() == BOT

    # As after an answer that was lost.
    addresses = {
        forge.publish_files(ref, comments[0].id, "7", {".png": b"\x89PNG"}, "")[".png"]
        for _ in range(2)
    }
    assert len(addresses) == 1
    assert pr.bot_comments[0].attachments == ["job-7.png"]

    # The commit's own dates don't count, and the push is on the timeline's second page.
    next_second()
    before = int(time.time())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
        pr.push({"notes.txt": "Another.\n"})
    site.wait_until(lambda: forge.pull_request(ref).head_pushed_at < time.time(), "the push")
    assert forge.pull_request(ref).head_pushed_at >= before

    token_file.write_text("0" * 40)
    done = site.run("doctor", "--format", "csv")
    assert "account,failed,Gitea refused the bot's token" in done.stdout
    assert "0" * 40 not in done.stdout + done.stderr


def test_a_rename_a_new_base_branch_and_a_review(site_with):
    site = site_with(SCRIPTED)
    repo = site.repo
    repo.push("experimental", {"new.txt": "Untried.\n"}, onto="main")
    pr = site.open_pr({"work.sh": "until [ -e go ]; do sleep 0.2; done\n"})
    comment = site.running_build(pr, f"bot: build commit:{pr.head_sha}")

    repo.name = repo.api("PATCH", "", {"name": "renamed"})["full_name"]
    (site.job_dir(comment) / "go").touch()
    site.wait_until(lambda: pr.statuses == dict.fromkeys(BOTH, "success"), "the result")
    repo.api("PATCH", f"/pulls/{pr.number}", {"base": "experimental"}, "contributor")
    site.wait_for(comment, "has the base branch `experimental` now")
    site.wait_until(lambda: pr.statuses == dict.fromkeys(BOTH, "pending"), "the status")

    def answers():
        return [each.body for each in pr.bot_comments if "in a review" in each.body]

    reviews = f"/pulls/{pr.number}/reviews"
    repo.api("POST", reviews, {"event": "COMMENT", "body": "bot: status"}, "maintainer")
    site.wait_until(answers, "an answer")
    site.stop()
    on_a_line = [{"path": "work.sh", "new_position": 1, "body": "bot: retry"}]
    repo.api("POST", reviews, {"event": "COMMENT", "comments": on_a_line}, "maintainer")
    site.start().settle()
    assert [each.rpartition("- ")[2] for each in answers()] == ["`bot: status`", "`bot: retry`"]
