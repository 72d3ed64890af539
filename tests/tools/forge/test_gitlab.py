"""GitLab's requests, webhooks and checks, as far as they need no bot."""

import json
import re
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from eessi_bot.web.webhook import create_app
from tests.support.gitlab import PLANNER, REPORTER, GitLab
from tests.support.gitlab.model import Pipeline
from tests.support.gitlab.recordings import recorded
from tools.common.errors import BotError, TemporaryError
from tools.common.finding import tried
from tools.common.units import GIB
from tools.config.sections import GitLab as Settings
from tools.forge.base import RateLimitError
from tools.forge.events import Closed, Commented, HeadArrived, Labeled
from tools.forge.gitlab import quick_actions, scratch
from tools.forge.gitlab.api import GitLabApi
from tools.forge.gitlab.forge import GitLab as Forge
from tools.forge.gitlab.platform import GitLabPlatform
from tools.forge.gitlab.polling import GitLabPolling
from tools.model import PullRef
from tools.profile.mermaid import charts
from tools.profile.model import Granted, Profile, Sample
from tools.store.store import Store

REF = PullRef("centre/hpc/stack", 1)
SECRET = "GITLAB_WEBHOOK_SECRET_TOKEN"
PLATFORM = GitLabPlatform()


@pytest.fixture
def gitlab(tmp_path, monkeypatch):
    with GitLab(tmp_path / "gitlab") as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GITLAB_PROJECT_ACCESS_TOKEN", server.new_token())
        server.create_repo(REF.repo, {"README.md": ""})
        yield server


@pytest.fixture
def pr(gitlab):
    return gitlab.projects[0].open_pr({"a.txt": "A.\n"}, "Scratch")


def config_for(gitlab, **keys):
    buildenv = SimpleNamespace(clone_git_repo_via="https")
    return SimpleNamespace(gitlab=Settings(instance_url=gitlab.url, **keys), buildenv=buildenv)


def forge_of(gitlab, **keys):
    return Forge(GitLabApi(lambda: config_for(gitlab, **keys).gitlab))


def set_status(forge, pr, state="success"):
    fields = {"context": "bot", "description": "Long. " * 100, "url": ""}
    return forge.set_status(REF, pr.head_sha, state=state, **fields)


def parsed(payload):
    return PLATFORM.webhooks.parse("Hook", json.dumps(payload).encode(), lambda each: each.name)


@pytest.mark.parametrize(
    "ref", ["change-1", "refs/merge-requests/1/head", "refs/merge-requests/1/merge"]
)
def test_a_status_never_displaces_the_projects_own_pipeline(gitlab, pr, ref):
    sha = "1" * 40 if ref.endswith("merge") else pr.head_sha
    theirs = pr.head_pipeline = Pipeline(1, pr.project.id, sha, ref)
    pr.project.pipelines.append(theirs)

    assert set_status(forge_of(gitlab), pr, "error")

    assert pr.head_pipeline is theirs and pr.statuses == {"bot": "failure"}
    assert (pr.project.statuses[0].pipeline is theirs) == (sha == pr.head_sha)


def test_a_forks_status_stays_off_the_branch_with_its_name(gitlab):
    pr = gitlab.projects[0].open_pr({"a.txt": "A.\n"}, fork=True)
    pr.head_pipeline = Pipeline(1, pr.source_project_id, pr.head_sha, "main")

    assert not set_status(forge_of(gitlab, commit_statuses=False), pr)
    assert set_status(forge_of(gitlab), pr)

    assert [each.pipeline.ref for each in pr.project.statuses] == ["refs/merge-requests/1/head"]


def test_a_protected_source_branch_is_not_left_with_an_empty_pipeline(gitlab, pr):
    pr.project.protected.add(pr.branch)

    assert set_status(forge_of(gitlab), pr)

    assert [each.ref for each in pr.project.pipelines] == ["refs/merge-requests/1/head"]


def test_a_status_outlives_the_source_branch(gitlab, pr):
    pr.project.git.run("update-ref", "-d", f"refs/heads/{pr.branch}")
    assert set_status(forge_of(gitlab), pr) and pr.statuses == {"bot": "success"}


def test_an_archived_pipeline_gets_no_status_and_no_successor(gitlab, pr):
    theirs = pr.head_pipeline = Pipeline(1, pr.project.id, pr.head_sha, pr.branch)
    pr.project.pipelines, pr.project.archived_pipelines = [theirs], [theirs]

    assert not set_status(forge_of(gitlab), pr)

    assert pr.project.pipelines == [theirs]


def test_a_label_that_is_renamed_and_back_cannot_hide_behind_its_namesake(gitlab, pr, monkeypatch):
    pr.label("bot:deploy", by="contributor")
    pr.label("urgent")
    gitlab.advance(2)
    pr.project.rename_label("urgent", "bot:deploy")
    api = GitLabApi(lambda: config_for(gitlab).gitlab)

    def after_renaming_back(query, **variables):
        pr.project.rename_label("bot:deploy", "urgent")
        return GitLabApi.graphql(api, query, **variables)

    monkeypatch.setattr(api, "graphql", after_renaming_back)
    set_by = GitLabPolling(api).last_labelling(REF, "bot:deploy")

    assert (set_by.actor, set_by.label_changed) == ("maintainer", True)


def test_a_lock_and_a_rate_limit_pass(gitlab, pr):
    forge = forge_of(gitlab)
    gitlab.fail_next(
        "POST", "/statuses/", 409, "Another update to this commit status is in progress"
    )
    with pytest.raises(TemporaryError):
        set_status(forge, pr)

    gitlab.fail_next("POST", "/notes$", 429, {"error": "Too many times."}, {"Retry-After": "30"})
    for _ in range(2):
        with pytest.raises(RateLimitError) as limit:
            forge.create_comment(REF, "Hello.")
    assert round(limit.value.retry_after_s) == 30 and pr.notes == []


def test_the_charts_of_cpu_and_memory_are_small_enough_to_be_drawn_without_a_click():
    """GitLab draws a note's next chart if neither it nor all before it exceed 2,000 characters."""
    samples = (Sample(601 * n, 11.1 + n % 77, 33.3 * GIB + n % 55 * GIB) for n in range(1, 999))
    text = charts(Profile("sampler", 0, tuple(samples)), Granted(96.5, int(99.9 * GIB)))

    cpu, memory = re.findall(r"(?s)```mermaid\n(.*?)```", text)

    assert max(len(cpu), len(memory)) <= 2000


def test_the_recorded_replies_are_understood():
    replies = [each for each in recorded("replies.json") if each["status"] == 200]

    class Recorded(GitLabApi):
        def _send(self, method, path, **_):
            ends = {"1": "/25", "notes": "/1/notes?sort=asc", "merge_requests": "=false"}
            end = ends.get(name := path.rpartition("/")[2], "/user" if name == "user" else "3243")
            body = next(each["body"] for each in replies if each["path"].endswith(end))
            return [] if name == "versions" else body, {}

        def token(self):
            return "token"

    api = Recorded(lambda: Settings(instance_url="https://gitlab.example.org"))
    pull, polling = Forge(api).pull_request(REF), GitLabPolling(api)

    assert (pull.head_sha[:8], pull.fork_point[:8], pull.merged_by) == (
        "9ea58e21",
        "1050fc5e",
        None,
    )
    assert pull.clone_url == "https://gitlab.com/inkscape/inbox.git"
    assert Forge(api).comments(REF)[0].url.endswith("/-/merge_requests/1#note_214842329")
    assert polling.pulls_since(REF.repo, 0)[0].closed_at == 1569495332.234
    assert polling.comments_since(REF.repo, 0)[0].author == "user6"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("event", HeadArrived),
        ("event-update-new-commit", HeadArrived),
        ("event-update-target-branch", HeadArrived),
        ("event-update-labels", Labeled),
        ("event-closed", Closed),
        ("comment-event-subgroup", Commented),
        *((name, None) for name in ("event-update-title", "comment-on-an-issue", "push")),
    ],
)
def test_the_recorded_webhooks_are_understood(name, kind):
    text = json.dumps(recorded(f"webhooks/{name}.json"))
    payload = json.loads(text.replace("Some text", "bot: help").replace("aaaa", "bot:deploy"))

    event = parsed(payload)

    assert (event and type(event)) is kind
    if event:
        assert event.pr.repo == payload["project"]["path_with_namespace"]
        assert event.sender == payload["user"]["username"]


@pytest.mark.parametrize(
    "written", ["2015-05-17 18:21:36 UTC", "2015-05-17 20:21:36 +0200", "2015-05-17T18:21:36.000Z"]
)
def test_each_way_to_write_a_time(gitlab, pr, written):
    pr.comment("bot: help")
    payload = gitlab.deliveries[-1].payload
    payload["object_attributes"]["created_at"] = written
    assert parsed(payload).at == 1431886896


@pytest.fixture
def door(gitlab, pr, tmp_path):
    """Posts a command's webhook, and returns the status and the number of stored events."""
    store = Store(tmp_path / "state")
    client = create_app(store.inbox, PLATFORM.webhooks, list).test_client()
    pr.comment("bot: help")

    def post(headers=(), change=lambda body: body, sent_at=None):
        usual, body = gitlab.request_for(gitlab.deliveries[-1], sent_at)
        answer = client.post("/", data=change(body), headers=usual | dict(headers))
        return answer.status_code, store.inbox.waiting()

    return post


def test_a_signed_webhook_needs_its_own_body_id_and_a_recent_time(gitlab, door, monkeypatch):
    monkeypatch.setenv(SECRET, gitlab.webhook_secret)
    signature = gitlab.request_for(gitlab.deliveries[-1], now := time.time())[0][
        "webhook-signature"
    ]

    assert door(change=lambda body: body.replace(b"help", b"build")) == (401, 0)
    assert door({"webhook-id": "another"}) == (401, 0)
    assert door(sent_at=now - 400) == door(sent_at=now + 400) == (401, 0)
    assert door({"webhook-signature": "", "X-Gitlab-Token": gitlab.webhook_secret}) == (401, 0)
    assert door({"webhook-signature": f"v1,b2xk {signature}"}, sent_at=now) == door() == (200, 1)


def test_a_secret_token_must_be_the_same_and_not_empty(gitlab, door, monkeypatch):
    gitlab.webhook_secret = ""
    monkeypatch.setenv(SECRET, "")
    assert door() == (401, 0)

    gitlab.webhook_secret = "a secret"
    monkeypatch.setenv(SECRET, "a secret")
    assert door({"X-Gitlab-Token": "a secre"}) == door({"X-Gitlab-Token": "é"}) == (401, 0)
    # GitLab would disable a hook that keeps failing.
    for change in lambda _: b"{", lambda body: body.replace(b"hpc/stack", b"../stack"):
        assert door(change=change) == (200, 0)
    assert door() == (200, 1)


@pytest.mark.parametrize(
    ("secret", "status"), [("whsec_c2VjcmV0", "ok"), ("whsec_c2V!", "failed"), ("plain", "warning")]
)
def test_doctor_knows_both_kinds_of_secret(monkeypatch, secret, status):
    monkeypatch.setenv(SECRET, secret)
    assert tried("secret", PLATFORM.webhooks.check_secret).status == status


def faults(findings):
    return {each.check: (each.status, each.found) for each in findings if each.status != "ok"}


def test_doctor_names_a_weak_or_expiring_token_and_goes_on(gitlab):
    def examined():
        return faults(PLATFORM.findings(config_for(gitlab), (), readable))

    (token,), readable, project = gitlab.tokens.values(), [], f"repository {REF.repo}"
    assert examined() == {}

    token.expires_at = str(datetime.now(UTC).date() + timedelta(days=9))
    gitlab.projects[0].role = REPORTER
    assert examined() == {
        "token": ("warning", f"It expires on {token.expires_at}, in 9 days."),
        project: (
            "warning",
            "The account's role is below Developer, so it will set no commit statuses.",
        ),
    }
    assert [each.name for each in readable] == [REF.repo] * 2

    token.scopes, gitlab.projects[0].role, gitlab.version = ["read_api"], PLANNER, "15.11.0"
    found = {check: status for check, (status, _) in examined().items()}
    assert found == {"token": "failed", "server": "warning", project: "failed"}


@pytest.fixture
def rehearse(gitlab, monkeypatch):
    monkeypatch.setattr(scratch, "time", SimpleNamespace(sleep=gitlab.advance))
    return lambda: faults(PLATFORM.scratch_findings(config_for(gitlab), REF))


def test_the_scratch_check_passes_and_puts_back_what_it_has_changed(pr, rehearse):
    refs = pr.project.git.refs()

    assert list(rehearse()) == ["scratch webhook"]

    assert (pr.labels, pr.base, pr.title, pr.project.git.refs()) == ([], "main", "Scratch", refs)


def test_the_scratch_check_names_each_assumption_that_does_not_hold(
    gitlab, pr, rehearse, monkeypatch
):
    gitlab.knows_note_query = False
    monkeypatch.setattr(quick_actions, "escaped", str)
    monkeypatch.setattr(pr, "system_note", lambda *_: None)
    pr.forget_head_ref()

    assert {check: status for check, (status, _) in rehearse().items()} == {
        "scratch head": "failed",
        "scratch quick action": "failed",
        "scratch reaction": "warning",
        "scratch target branch": "failed",
        "scratch webhook": "skipped",
    }


def test_the_scratch_check_leaves_a_real_merge_request_alone(pr, rehearse):
    pr.title = "Add software"
    with pytest.raises(BotError, match="lacks the word `scratch`"):
        rehearse()
    assert pr.notes == []
