"""Without webhooks, or while they are lost."""

import time

import pytest
import requests

from tests.support.site import FINISHED, SCRIPTED


@pytest.fixture
def pr(site):
    site.keep_jobs_queued()
    site.repo = site.github.create_repo("centre/stack", SCRIPTED)
    return site.repo.open_pr({"notes.txt": "A change.\n"})


def start_polling(site, **keys):
    site.configure(event_handler={"source": "poll", "poll_interval": 0.2, **keys})
    del site.env["GITHUB_APP_SECRET_TOKEN"]
    site.start()
    site.github.webhook_url = None


def polls(site):
    return [each for each in site.github.requests if each.path.endswith("/issues/comments")]


def after_a_poll(site):
    seen = len(polls(site))
    site.wait_until(lambda: len(polls(site)) >= seen + 2, "a whole poll")
    site.settle()


def test_a_polling_bot_runs_new_commands_once_and_old_ones_never(site, pr):
    pr.comment("bot: build", by="maintainer")
    pr.label("bot:deploy", by="maintainer")
    time.sleep(1)  # the forge's clock has whole seconds
    start_polling(site, repositories="centre/stack")
    after_a_poll(site)
    assert pr.bot_comments == []

    command = pr.comment("bot: build", by="maintainer")
    site.repo.open_issue().comment("bot: build", by="maintainer")
    after_a_poll(site)
    site.restart()
    site.github.webhook_url = None
    after_a_poll(site)

    assert (len(site.queue()), len(pr.bot_comments), command.reactions) == (1, 1, ["eyes"])
    idle_from = len(site.github.requests)
    after_a_poll(site)
    assert {each.status for each in site.github.requests[idle_from:]} == {304}
    assert requests.post(site.url, b"{}", headers={"X-GitHub-Event": "ping"}).status_code == 401


def test_a_polling_bot_sees_labels_with_who_set_them_pushes_and_closes(site, pr):
    site.configure(buildenv={"cancel_on_push": "yes"}, deploycfg={"deploy_permission": "deployer"})
    start_polling(site)
    pr.comment("bot: build", by="maintainer")
    after_a_poll(site)
    (first,) = pr.bot_comments

    pr.label("bot:deploy", by="passer-by")
    after_a_poll(site)
    assert "`passer-by` may not deploy" in pr.bot_comments[-1].body

    pr.push({"notes.txt": "More.\n"})
    assert "since a new commit was pushed" in site.wait_for(first, FINISHED).body

    pr.comment("bot: build", by="maintainer")
    after_a_poll(site)
    pr.close()
    assert "the pull request was closed" in site.wait_for(site.job_comments(pr)[1], FINISHED).body
    site.wait_until(lambda: any(site.jobs_dir.glob("trash/centre/stack/*")), "the clean-up")
    assert len(pr.bot_comments) == 3


def test_a_caught_up_command_builds_neither_a_later_commit_nor_when_it_is_too_old(site, pr):
    other = site.repo.open_pr({"other.txt": "Another.\n"}, fork=True)
    site.start().stop()
    pr.comment("bot: build", by="maintainer")
    site.github.advance(2)
    pr.push({"work.sh": "echo unseen\n"})
    site.start().settle()
    assert "There was a push after your comment" in pr.bot_comments[0].body

    site.stop()
    site.github.advance(-2)
    other.comment("bot: build", by="maintainer")
    site.configure(event_handler={"max_command_age": 0.1})
    site.start().settle()

    assert "If it is still wanted, send `bot: build` again." in other.bot_comments[0].body
    assert site.queue() == []


def test_a_head_that_went_and_came_back_between_polls_is_not_built(site, pr):
    site.start()
    known = pr.push({"notes.txt": "Known to the bot.\n"})
    site.stop()
    pr.push({"notes.txt": "What the maintainer saw.\n"})
    site.github.advance(1)
    pr.comment("bot: build", by="maintainer")
    site.github.advance(1)
    pr.force_push(known)

    site.start().settle()

    assert "There was a push after your comment" in pr.bot_comments[0].body
    assert site.queue() == []


def test_a_cancel_that_comes_late_spares_later_builds(site, pr):
    site.start()
    site.github.webhook_url = None
    pr.comment("bot: cancel", by="maintainer")
    site.github.advance(2)
    site.github.webhook_url = site.url
    site.say(pr, "bot: build")

    site.restart()
    site.settle()

    assert "Nothing to cancel" in pr.bot_comments[-1].body
    assert len(site.queue()) == 1


def test_neither_a_clock_that_is_ahead_nor_a_repository_added_later_runs_an_old_command(site, pr):
    site.github.advance(90)
    later = site.github.create_repo("centre/later", SCRIPTED).open_pr({"a.txt": "A.\n"})
    pr.comment("bot: help", by="maintainer")
    time.sleep(2)  # the forge's clock has whole seconds
    start_polling(site, repositories="centre/stack")
    site.stop()
    later.comment("bot: help", by="maintainer")
    time.sleep(2)
    site.configure(event_handler={"repositories": "centre/stack centre/later"})

    site.start().settle()

    assert pr.bot_comments == later.bot_comments == []


def test_one_pull_requests_failing_request_holds_up_no_other(site, pr):
    other = site.repo.open_pr({"other.txt": "Another.\n"})
    site.start().stop()
    pr.label("bot:deploy", by="passer-by")
    other.comment("bot: help", by="maintainer")
    site.github.fail_next("GET", "/issues/1/events")

    site.start().settle()
    assert (len(pr.bot_comments), len(other.bot_comments)) == (0, 1)

    site.restart()
    site.settle()
    assert (len(pr.bot_comments), len(other.bot_comments)) == (1, 1)


@pytest.mark.parametrize("route", ["webhooks", "one lost webhook", "poll"])
def test_a_command_is_not_run_for_a_base_branch_that_came_after_it(site, pr, route):
    site.repo.commit({"new.txt": "Untried.\n"}, "experimental")
    site.start().settle()
    if route == "poll":
        site.stop()
    with site.github.hold_deliveries():
        pr.comment(f"bot: build commit:{pr.head_sha}", by="maintainer")
        pr.retarget("experimental")
        if route == "one lost webhook":
            site.github.webhook_url, sent = None, site.github.deliveries[-2]
    if route == "one lost webhook":
        site.github.webhook_url = site.url
        site.github.redeliver(sent)
    (site.start() if route == "poll" else site).settle()

    assert "changed to `experimental` after your comment" in pr.bot_comments[0].body
    assert site.queue() == []
    site.github.advance(2)
    site.say(pr, "bot: build")
    assert "Base branch: `experimental`" in pr.bot_comments[1].body


def test_a_new_base_branch_is_found_for_a_pull_request_that_an_earlier_release_knew(site, pr):
    site.repo.commit({"new.txt": "Untried.\n"}, "experimental")
    site.start()
    pr.push({"notes.txt": "More.\n"})
    site.say(pr, "bot: build")
    site.stop()
    site.query("UPDATE events SET data = json_remove(data, '$.base_branch')")
    pr.retarget("experimental")

    site.start().settle()

    assert "has the base branch `experimental` now" in pr.bot_comments[0].body
