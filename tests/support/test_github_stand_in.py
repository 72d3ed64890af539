"""The stand-in behaves like GitHub for a real client, and notices when either side strays."""

import base64
import hashlib
import hmac
import http.server
import os
import subprocess
import threading
from datetime import UTC, datetime

import pytest
from github import Auth, Github, GithubException, GithubIntegration, InputGitTreeElement

from tests.support.github import Executable, GitHub, Symlink, description, files_of, payloads

NAME = "EESSI/software-layer"
NO_PAUSES = {"retry": None, "seconds_between_requests": 0, "seconds_between_writes": 0}


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as github:
        yield github


@pytest.fixture
def checked(github):
    if not github.checker.enabled:
        pytest.skip("needs scripts/dev/fetch-github-description")


@pytest.fixture
def repo(github):
    return github.create_repo(NAME, {"README.md": "hello\n"})


@pytest.fixture
def api(github, repo):
    """The repository as PyGithub sees it."""
    auth = app_auth(github).get_installation_auth(github.installation_id)
    with Github(auth=auth, base_url=github.api_url, **NO_PAUSES) as client:
        yield client.get_repo(NAME)


def app_auth(github, app_id=None):
    return Auth.AppAuth(app_id or github.app_id, github.private_key_path.read_text())


def integration(github, app_id=None):
    return GithubIntegration(auth=app_auth(github, app_id), base_url=github.api_url, **NO_PAUSES)


def refusal(function, *args):
    with pytest.raises(GithubException) as caught:
        function(*args)
    return caught.value.status


def git(directory, *args):
    environment = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0"}
    return subprocess.run(["git", *args], cwd=directory, env=environment, capture_output=True)


def test_a_bad_request_is_a_violation(github, checked, repo, api):
    comment = api.get_issue(repo.open_issue().number).create_comment("hello")

    assert refusal(comment.create_reaction, "shrug") == 422
    assert "$.content: 'shrug' is not one of" in github.violations.pop()


@pytest.mark.parametrize("change", [{"id": "12"}, {"created_at": "yesterday"}, {"user": {}}])
def test_a_bad_reply_is_a_violation(github, checked, repo, api, monkeypatch, change):
    issue = repo.open_issue()
    issue.comment("hello", by="alice")
    honest = payloads.comment
    monkeypatch.setattr(payloads, "comment", lambda comment: honest(comment) | change)

    api.requester.requestJsonAndCheck("GET", f"{api.url}/issues/comments")

    assert f"$[0].{next(iter(change))}" in github.violations.pop()


def test_a_bad_webhook_fails_the_test_at_the_end(checked, tmp_path, monkeypatch):
    monkeypatch.setattr(payloads, "comment", lambda comment: {"body": comment.body})

    with pytest.raises(AssertionError, match="webhook issue-comment"), GitHub(tmp_path) as github:
        github.create_repo(NAME, {}).open_issue().comment("hello", by="alice")


def test_a_missing_description_is_a_warning_but_an_error_in_ci(tmp_path, monkeypatch):
    monkeypatch.setattr(description, "CACHE", tmp_path)
    monkeypatch.delenv("CI", raising=False)
    with pytest.warns(UserWarning, match="scripts/dev/fetch-github-description"):
        GitHub(tmp_path)
    monkeypatch.setenv("CI", "true")
    with pytest.raises(FileNotFoundError):
        GitHub(tmp_path)


def test_the_app_must_prove_who_it_is(github, api):
    app = integration(github)
    assert app.get_app().slug == github.app_slug
    assert app.get_repo_installation(*NAME.split("/")).id == github.installation_id
    assert app.get_app_installation(github.installation_id).app_id == github.app_id
    assert [repo.full_name for repo in app.get_installations()[0].get_repos()] == [NAME]
    assert refusal(integration(github, app_id=1).get_app) == 401

    github.expire_tokens()
    assert refusal(api.get_pull, 1) == 401


def test_the_life_of_a_pull_request(github, repo, api):
    pr = repo.open_pr({"a": "1"}, fork=True)
    github.advance(60)
    sha = pr.push({"a": "2"})
    pr.label("bot:deploy", by="alice")
    comment = pr.comment("one", by="helper", is_bot=True)
    comment.edit("two", by="alice")
    comment.delete()
    [seen] = api.get_pulls()
    assert seen.head.sha == sha
    assert (seen.head.repo.pushed_at - seen.created_at).total_seconds() >= 60

    pr.close()
    pr.reopen()
    pr.delete_fork()
    pr.label("orphan", by="alice")
    pr.close(merged=True)

    seen = api.get_pull(pr.number)
    assert seen.merged and seen.head.repo is None
    assert [seen.number for seen in api.get_pulls(state="closed")] == [pr.number]
    labeled = next(iter(seen.get_issue_events()))
    assert (labeled.event, labeled.actor.login) == ("labeled", "alice")
    assert api.get_issues_events()[0].event == "closed"
    assert repo.read("main", "a") == b"2"
    assert " ".join(delivery.action for delivery in github.deliveries) == (
        "opened synchronize labeled created edited deleted closed reopened labeled closed"
    )


def test_comments(github, repo, api):
    pr = repo.open_pr({"a": "1"})
    seen = api.get_pull(pr.number)
    mine = seen.create_issue_comment("one")
    github.advance(60)
    since = datetime.fromtimestamp(github.now(), UTC)
    for number in range(31):
        pr.comment(str(number), by="alice")
    assert len(list(seen.get_issue_comments())) == 32
    assert len(list(api.get_issues_comments(since=since))) == 31

    mine.edit("two")
    mine.create_reaction("eyes")
    mine.create_reaction("eyes")
    assert [reaction.content for reaction in mine.get_reactions()] == ["eyes"]
    mine.update()
    assert not mine.update()
    assert github.requests[-1].status == 304
    [comment] = pr.bot_comments
    assert (comment.body, comment.edits, comment.reactions) == ("two", 1, ["eyes"])
    assert refusal(mine.edit, "x" * 65_537) == 422
    comment.delete()
    assert refusal(mine.edit, "three") == 404


def test_a_failure_can_come_before_or_after_the_write(github, repo, api):
    issue = repo.open_issue()
    post = api.get_issue(issue.number).create_comment
    github.fail_next("POST", "/comments$")
    github.fail_next("POST", "/comments$", status=502, after_effect=True)

    assert [refusal(post, "lost"), refusal(post, "kept")] == [500, 502]
    assert [comment.body for comment in issue.comments] == ["kept"]


def test_statuses_and_git_objects_need_their_permissions(github, repo, api):
    url = f"{api.url}/statuses/{repo.refs()['refs/heads/main']}"
    request = api.requester.requestJsonAndCheck
    assert refusal(request, "POST", url, None, None, {"state": "pending"}) == 403
    assert refusal(api.create_git_blob, "text", "utf-8") == 403
    github.permissions |= {"statuses": "write", "contents": "write"}

    blob = api.create_git_blob(base64.b64encode(b"\x89PNG").decode(), "base64")
    tree = api.create_git_tree([InputGitTreeElement("a/b.png", "100644", "blob", sha=blob.sha)])
    sha = api.create_git_commit("Plots", tree, []).sha
    api.create_git_ref("refs/plots/1", sha)
    request("POST", f"{api.url}/statuses/{sha}", input={"state": "success"})

    assert repo.read("refs/plots/1", "a/b.png") == b"\x89PNG"
    assert refusal(api.create_git_ref, "refs/plots/1", sha) == 422
    assert [status.state for status in repo.statuses(sha)] == ["success"]
    assert len(request("GET", f"{api.url}/commits/{sha}/statuses")[1]) == 1


def test_a_forks_commit_can_be_fetched_from_the_base(repo, tmp_path):
    files = {'odd "é" name': b"\xff", "bin/run": Executable("true\n"), "link": Symlink("bin/run")}
    pr = repo.open_pr({**files, "README.md": None}, fork=True)
    sha = pr.head_sha
    pr.push({"later": ""})
    pr.delete_fork()
    git(tmp_path, "init", "work")

    assert git(tmp_path / "work", "fetch", "--depth=1", repo.clone_url, sha).returncode == 0
    git(tmp_path / "work", "checkout", sha)
    assert files_of(tmp_path / "work") == files
    listed = git(tmp_path, "ls-remote", repo.clone_url).stdout.decode()
    assert f"{pr.head_sha}\trefs/pull/1/head" in listed


def test_a_private_repository_needs_a_token_with_contents(github, tmp_path):
    url = github.create_repo(NAME, {"a": "1"}, private=True).clone_url
    token = integration(github).get_access_token(github.installation_id).token
    with_token = url.replace("://", f"://x-access-token:{token}@")

    assert git(tmp_path, "clone", with_token).returncode != 0
    github.permissions["contents"] = "read"
    assert git(tmp_path, "clone", url).returncode != 0
    assert git(tmp_path, "clone", with_token).returncode == 0


def test_webhooks_are_signed_and_can_be_held_and_sent_again(github, repo, api):
    received = []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            digest = hmac.new(github.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
            received.append(self.headers["X-GitHub-Delivery"])
            signed = self.headers["X-Hub-Signature-256"] == f"sha256={digest}"
            self.send_response(202 if signed else 401)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        github.webhook_url = f"http://127.0.0.1:{server.server_port}/"
        with github.hold_deliveries():
            repo.open_pr({"a": "1"}).comment("🚀", by="alice")
            assert received == []
        github.redeliver(github.deliveries[1])
        api.get_pull(1).create_issue_comment("hello")
        github.wait_for_deliveries()
        server.shutdown()

    assert received == [delivery.guid for delivery in github.deliveries]
    assert received[1] == received[2]
    assert [delivery.status for delivery in github.deliveries] == [202] * 4
