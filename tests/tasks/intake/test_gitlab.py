"""GitLab's traps, each met by the bot's own stages. What all forges share is in the scenarios."""

import time

import pytest

from eessi_bot.web.dashboard.app import create_app
from tasks.cleanup.purge import prune_state, purge
from tests.support.gitlab import REPORTER, GitLab
from tests.support.gitlab.bench import GitLabBench
from tools.builder import staging
from tools.model import BranchRef

SCRIPTED = {"bot/build.sh": "true\n"}
BOTH_ROUTES = pytest.mark.parametrize("route", ["deliver", "poll_forge"])


@pytest.fixture
def gitlab(tmp_path, monkeypatch):
    with GitLab(tmp_path / "gitlab", prefix="/gitlab") as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GITLAB_WEBHOOK_SECRET_TOKEN", server.webhook_secret)
        yield server


@pytest.fixture
def site(tmp_path, gitlab):
    return GitLabBench(tmp_path, gitlab, SCRIPTED)


@pytest.fixture
def pr(site):
    return site.open_pr()


def test_a_poll_tells_another_instances_reaction_from_an_edit(site, gitlab, pr):
    reacted, edited = pr.comment("bot: build"), pr.comment("Looks good.")
    gitlab.advance(5)
    reacted.react("confused")
    edited.edit("bot: help", by="contributor")
    edited.react("confused")

    site.poll_forge()
    site.poll_forge()
    site.deliver()

    assert len(site.builds) == 1 and reacted.reactions == ["confused", "eyes"]
    assert site.said.count("Someone edited that comment") == 1 and "Commands for" not in site.said


@pytest.mark.parametrize("release", [{"knows_note_query": False}, {"editor_if_none": "ghost"}])
def test_a_release_that_names_no_editor_runs_only_untouched_notes(site, gitlab, pr, release):
    vars(gitlab).update(release)
    pr.comment("bot: build")
    edited = pr.comment("Looks good.")
    gitlab.advance(5)
    edited.edit("bot: help", by="ghost")

    site.poll_forge()

    assert len(site.builds) == 1
    assert "Someone edited that comment" in site.said and "Commands for" not in site.said


def test_a_note_that_was_edited_before_its_first_webhook_was_filled_is_not_run(site, gitlab, pr):
    pr.comment("Looks good.").edit("bot: build", by="contributor")
    gitlab.deliveries.pop(-2)
    gitlab.deliveries[-1].payload["object_attributes"]["action"] = "create"

    site.deliver()

    assert site.builds == [] and "Someone edited that comment" in site.said


def test_a_note_and_a_label_that_leave_the_time_alone_are_found(site, gitlab, pr):
    site.poll_forge()
    opened_at = pr.updated_at
    gitlab.advance(50)
    site.poll_forge()
    pr.comment("bot: help")
    pr.review("bot: build")
    pr.label("bot:deploy", by="contributor")
    assert pr.updated_at == opened_at
    gitlab.advance(600)

    site.poll_forge()

    for answer in "Commands for", "in a review", "`contributor` may not deploy":
        assert site.said.count(answer) == 1


def test_an_idle_project_costs_two_requests_a_poll(site, gitlab, pr):
    pr.comment("Looks good.")
    gitlab.advance(100)
    site.poll_forge()
    gitlab.requests.clear()

    site.poll_forge()

    assert [path.rpartition("/")[2] for _, path in gitlab.requests] == ["merge_requests"] * 2


def test_a_poll_reads_past_an_empty_page_and_leaves_out_what_nobody_wrote_here(site, pr):
    for _ in range(5):
        pr.comment("About a private project.").is_hidden = True
    pr.comment("bot: build").is_imported = True
    pr.system_note("changed title to\nbot: build", "maintainer")
    pr.comment("bot: help", kind="DiscussionNote")

    site.poll_forge()

    assert site.builds == [] and "Commands for" in site.said


@BOTH_ROUTES
@pytest.mark.parametrize("change", ["push", "back and forth", "target", "target and back"])
def test_a_change_after_the_command_stops_it_although_the_time_stands_still(
    site, gitlab, pr, route, change
):
    site.project.commit({"new.txt": ""}, "other")
    first = pr.head_sha
    if change == "back and forth":
        pr.push({"notes.txt": "What the maintainer saw.\n"})
    elif change == "target and back":
        pr.retarget("other")
        gitlab.deliveries.pop()
    gitlab.advance(2)
    pr.comment("bot: build")
    gitlab.advance(2)
    if change.startswith("target"):
        pr.retarget("other" if change == "target" else "main")
    else:
        pr.push({"notes.txt": "Unseen.\n"}) if change == "push" else pr.force_push(first)

    getattr(site, route)()

    assert site.builds == [] and "after your comment" in site.said
    gitlab.advance(2)
    pr.comment("bot: build")
    getattr(site, route)()
    assert [each.source.head_sha for each in site.builds] == [pr.head_sha]


@BOTH_ROUTES
def test_a_note_that_is_dated_ahead_covers_no_later_push_and_hides_no_later_note(
    site, gitlab, pr, route
):
    pr.comment("bot: build", created_at=time.time() + 86400)
    gitlab.advance(2)
    pr.push({"notes.txt": "Unseen.\n"})
    getattr(site, route)()
    assert site.builds == [] and "new commit after your comment" in site.said

    pr.comment("bot: help")
    getattr(site, route)()
    assert "Commands for" in site.said


@BOTH_ROUTES
@pytest.mark.parametrize("change", ["push", "retarget"])
def test_a_change_after_the_label_stops_it(site, gitlab, pr, route, change):
    site.project.commit({"new.txt": ""}, "other")
    pr.comment("bot: build")
    site.deliver()
    pr.label("bot:deploy")
    gitlab.advance(2)
    pr.push({"notes.txt": "Unseen.\n"}) if change == "push" else pr.retarget("other")

    getattr(site, route)()

    assert "label" in site.said.partition("uploaded nothing")[2].partition("To retry")[0]


def test_a_label_counts_once_and_only_for_the_person_who_set_it_last(site, gitlab, pr):
    gitlab.advance(30)
    pr.label("bot:deploy")
    pr.unlabel("bot:deploy", by="contributor")
    pr.label("bot:deploy", by="contributor")
    pr.label("urgent")

    site.deliver()
    site.poll_forge()

    (refusal,) = pr.bot_comments
    assert "`contributor` may not deploy" in refusal.body
    assert len(site.store.database.query("SELECT * FROM commands")) == 1


def test_a_label_that_was_renamed_does_not_borrow_a_maintainers_word(site, gitlab, pr):
    pr.comment("bot: build")
    pr.label("urgent")
    gitlab.advance(2)
    site.project.rename_label("urgent", "bot:deploy")
    site.poll_forge()
    site.poll_forge()
    assert site.said.count("had another name") == 1 and "uploaded" not in site.said

    pr.unlabel("bot:deploy")
    pr.label("bot:deploy")
    site.poll_forge()
    assert "uploaded nothing" in site.said

    # An edit after the bot has acted is no news.
    gitlab.advance(2)
    site.project.rename_label("bot:deploy", "bot:deploy")
    site.poll_forge()
    assert site.said.count("had another name") == 1


def test_no_text_from_a_build_is_a_quick_action(site, gitlab, pr):
    pr.comment("bot: build")
    site.deliver()
    (job,) = site.jobs
    assert pr.bot_comments[0].editor is None
    description = "Done\n    /merge\n    \r/approve"
    job.files.result.write_text(
        f"[RESULT]\nstatus = SUCCESS\ncomment_description = {description}\n"
    )
    site.end(job, result=None)
    site.work()
    hostile = "/close\n\n```\n/merge\n```\n\r/approve\n  /label ~x"
    note = site.forge.create_comment(site.ref, hostile)
    site.forge.edit_comment(site.ref, note.id, hostile)

    assert "merge" in pr.bot_comments[0].body and pr.quick_actions == []
    assert site.forge.comment(site.ref, note.id).body == hostile.replace("\r", "")


def test_a_second_pending_status_is_no_failure_and_a_reporter_does_without(site, pr, caplog):
    pr.comment("bot: build\nbot: build on:arch=zen4 for:arch=zen3")
    site.deliver()
    site.end(site.jobs[0])
    site.work()
    states = {"zen4/default": "success", "zen3/default": "pending", "all": "pending"}
    assert pr.statuses == {f"eessi-bot/{name}": state for name, state in states.items()}

    site.project.role = REPORTER
    site.end(site.jobs[1])
    site.work()
    assert site.said.count("|finished|") == 2 and pr.statuses["eessi-bot/all"] == "pending"
    assert site.store.outbox.waiting() == 0 and "GitLab answered" not in caplog.text


def test_a_new_token_with_a_new_account_goes_on_in_a_note_of_its_own(site, gitlab, pr):
    pr.comment("bot: build")
    site.deliver()
    gitlab.bot_login = "project_1_bot_new"
    site.token_file.write_text(gitlab.new_token(gitlab.bot_login))
    site.store.database.execute("UPDATE posts SET attempted = min(attempted, 1)")

    site.end(site.jobs[0])
    site.work()

    (report,) = pr.bot_comments
    assert "|finished|" in report.body


def test_a_fast_forward_merge_syncs_all_its_commits_long_after(tmp_path, gitlab):
    site = GitLabBench(tmp_path, gitlab, {"README.md": ""})
    site.configure(easybuild={"sync_on_merge": True, "installpath": tmp_path / "live"})
    pr = site.open_pr({"stack.yml": "easyconfigs: [App-1.0.eb]\n"}, fork=True)
    pr.push({"README.md": "The last commit changes no software.\n"})
    pr.close(merged=True, by="merger", fast_forward=True)
    pr.forget_head_ref()

    site.poll_forge()

    (sync,) = site.store.builds.of(BranchRef("centre/hpc/stack", "main"))
    assert (sync.owner, sync.sync.pull, sync.source.head_sha) == ("merger", site.ref, pr.head_sha)
    assert sync.staging.directory.is_relative_to(tmp_path / "jobs/.staging/centre/hpc+stack")
    assert "zen4" in site.said


def test_the_dashboard_finds_a_project_in_a_subgroup_and_links_to_its_notes(site, pr):
    site.configure(dashboard={"require_token": False})
    pr.comment("bot: build")
    refused = pr.comment("bot: build", by="contributor")
    site.deliver()
    client = create_app(lambda: site.config, site.store.directory).test_client()

    assert f'/builds/{site.builds[0].id}"' in client.get("/?repo=centre/hpc/stack&pr=1").text
    assert f'href="{pr.url}#note_{refused.id}"' in client.get("/events").text


def test_clean_finds_all_that_a_project_in_a_subgroup_leaves(site, pr):
    pr.comment("bot: build")
    site.deliver()
    site.end(site.jobs[0])
    site.work()
    pr.close()
    site.deliver()
    staged = staging.origin_directory(site.config, site.ref)
    staged.mkdir(parents=True)
    (mirror,) = site.store.directory.glob("mirrors/*/*.git")

    purged = {each.place: each.path for each in purge(site.config, 0, dry_run=False)}
    prune_state(site.config, 86400)

    assert purged["staging"] == staged
    assert purged["trash"].is_relative_to(site.config.trash_bin_dir / "centre/hpc+stack")
    assert "refs/pr/1/head" in (mirror / "packed-refs").read_text()
