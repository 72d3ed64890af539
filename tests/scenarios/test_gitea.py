"""What only a real Gitea can show, and its comments in Chromium. See also test_forges.py."""

import re
import time

import pytest

from tests.support import stacks
from tests.support.browser import browser
from tests.support.gitea import BOT
from tests.support.services import LMOD, require
from tests.support.site import FINISHED, example_stack, next_second, node_types
from tools.config.sections import Gitea as Settings
from tools.forge.gitea.api import GiteaApi
from tools.forge.gitea.forge import Gitea
from tools.model import PullRef

pytestmark = [pytest.mark.xdist_group("gitea"), pytest.mark.slow_start]

CONTEXT = "eessi-bot/x86_64/amd/zen4/default"
MARKUP = "<img src=x onerror=alert(1)> </pre> **bold** @contributor #1 centre/x#1 | :tada:"
GROWS = """python3 -c '
import time
kept = []
while True:
    kept.append(b"x" * 25_000_000)
    time.sleep(0.4)'"""


def test_a_success_a_compile_error_and_a_memory_kill_are_reported_and_render(site_on, tmp_path):
    require(LMOD, "lmod")
    require("gcc", "gcc")
    site = site_on("gitea", example_stack())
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
        page.set_viewport_size({"width": 360, "height": 800})
        # The other easyconfig can end between two samples, and then it has no memory to show.
        row = body.locator("tr", has_text="✅ built").filter(has_text="KmerIndex")
        memory = row.locator("td").nth(1)
        assert "MiB" in memory.inner_text()
        assert memory.evaluate("cell => cell.getBoundingClientRect().right") < 360
        page.set_viewport_size({"width": 1280, "height": 900})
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


def test_what_only_the_real_server_can_confirm(site_on, gitea):
    site = site_on("gitea")
    token_file = site.move_to_file("GITEA_TOKEN")
    site.configure(gitea={"token_file": token_file})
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
        pr.push({"notes.txt": "Another.\n"}, force=True)
    site.wait_until(lambda: forge.pull_request(ref).head_pushed_at < time.time(), "the push")
    assert forge.pull_request(ref).head_pushed_at >= before

    token_file.write_text("0" * 40)
    done = site.run("doctor", "--format", "csv")
    assert "account,failed,Gitea refused the bot's token" in done.stdout
    assert "0" * 40 not in done.stdout + done.stderr


def test_a_label_that_was_renamed_does_not_borrow_a_maintainers_word(site_on):
    site = site_on("gitea")
    site.configure(
        event_handler={"source": "poll"},
        bot_control={"chatlevel": "chatty"},
        deploycfg={"deploy_permission": "maintainer"},
    )
    pr = site.repo.open_pr({"notes.txt": "A change.\n"})
    site.start()

    def answer(number):
        site.wait_for_event("kind = 'labeled'", number)
        return pr.bot_comments[-1].body

    pr.label("urgent", by="maintainer")
    site.repo.rename_label("bot:deploy", "later")
    site.repo.rename_label("urgent", "bot:deploy")
    assert "had another name" in answer(1)

    # Nor is it enough that the label once had the right name. The command lets a poll pass.
    site.repo.rename_label("bot:deploy", "urgent")
    next_second()
    site.say(pr, "bot: help")
    pr.label("later", by="maintainer")
    site.repo.rename_label("later", "bot:deploy")
    assert "had another name" in answer(2)

    pr.unlabel("bot:deploy", by="maintainer")
    site.say(pr, "bot: help")
    time.sleep(4)  # the bot allows for clocks that differ
    pr.label("bot:deploy", by="maintainer")
    assert "uploaded nothing" in answer(3)
