"""The GitLab stand-in, held to what a real GitLab has sent and to what python-gitlab expects."""

import json
import re

import gitlab as python_gitlab
import pytest
import requests

from tests.support.gitlab import GitLab
from tests.support.gitlab.model import Pipeline
from tests.support.gitlab.recordings import recorded

PAGING = {"link", "x-next-page", "x-page", "x-per-page", "x-prev-page", "x-total", "x-total-pages"}
# GitLab's documents have these, but the recordings are older.
NEWER = {".object_attributes.action"}


@pytest.fixture
def gitlab(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with GitLab(tmp_path) as server:
        yield server


@pytest.fixture
def pr(gitlab):
    return gitlab.create_repo("centre/hpc/stack", {"README.md": ""}).open_pr({"a.txt": "A.\n"})


def shapes(value, path=""):
    """Each field with the kind of its value. A time's kind is how it is written."""
    if isinstance(value, dict):
        yield path, "dict"
        for key, member in value.items():
            yield from shapes(member, f"{path}.{key}")
    elif isinstance(value, list):
        yield path, "list"
        for member in value:
            yield from shapes(member, f"{path}[]")
    elif isinstance(value, str) and path.endswith("_at"):
        yield path, re.sub(r"\d", "0", value)
    else:
        yield path, value if value is None else type(value).__name__


def invented(ours, theirs):
    """What none of the recordings has. A field that they have only as null may have any value."""
    known = {shape for each in theirs for shape in shapes(each)}
    paths = {path for path, _ in known}
    only_null = paths - {path for path, kind in known if kind is not None}
    return {
        (path, kind)
        for path, kind in set(shapes(ours)) - known
        if not (path in paths and kind is None) and path not in only_null | NEWER
    }


def test_its_replies_have_the_recorded_statuses_fields_and_headers(gitlab, pr):
    note, token = pr.comment("Hello.", gitlab.bot_login), gitlab.new_token()
    pr.head_pipeline = Pipeline(1, pr.project.id, pr.head_sha, pr.branch)
    project = f"/projects/{pr.project.id}"
    pull, text = f"{project}/merge_requests/1", {"body": "Hello."}
    asked = [
        ("GET", "/user", None, 200),
        ("GET", project, None, 200),
        ("GET", "/projects/no%2Fsuch", None, 404),
        ("GET", f"{project}/merge_requests", None, 200),
        ("GET", pull, None, 200),
        ("GET", f"{project}/merge_requests/99", None, 404),
        ("GET", f"{pull}/notes", None, 200),
        ("POST", f"{pull}/notes", text, 201),
        ("GET", f"{pull}/notes/{note.id}", None, 200),
        ("PUT", f"{pull}/notes/{note.id}", text, 200),
        ("POST", f"{pull}/notes/{note.id}/award_emoji", {"name": "eyes"}, 201),
        ("POST", f"{pull}/notes/{note.id}/award_emoji", {"name": "eyes"}, 404),
        ("POST", f"{project}/statuses/{pr.head_sha}", {"state": "success"}, 201),
        ("GET", f"{project}/repository/commits/{pr.head_sha}/statuses", None, 200),
        ("GET", "/user", None, 401),
    ]

    def kind(method, path, status):
        return method, re.sub(r"/([0-9a-f]+|\w+%2F[\w-]+)(?=/|$)", "/N", path.split("?")[0]), status

    replies = recorded("replies.json")
    for method, path, body, status in asked:
        headers = {"PRIVATE-TOKEN": "wrong" if status == 401 else token}
        ours = requests.request(method, f"{gitlab.url}/api/v4{path}", json=body, headers=headers)
        wanted = kind(method, f"/api/v4{path}", ours.status_code)
        theirs = [e for e in replies if kind(e["method"], e["path"], e["status"]) == wanted]
        assert ours.status_code == status and theirs, wanted
        bodies = [each["body"] for each in theirs]
        if status >= 400:
            assert ours.json() in bodies
        # Lists have been recorded later than single merge requests.
        assert invented(ours.json(), bodies) <= {(".merge_user", None)}, wanted
        assert PAGING & set(map(str.lower, ours.headers)) == PAGING & set(theirs[0]["headers"])


def test_its_webhooks_have_the_recorded_fields_and_changes(gitlab, pr):
    pr.project.commit({"b.txt": ""}, "other")
    pr.comment("Hello.")
    pr.label("bot:deploy")
    pr.push({"a.txt": "More.\n"})
    pr.retarget("other")
    pr.close()
    names = "event", "comment-event-subgroup", "event-update-labels", "event-update-new-commit"
    names += "event-update-target-branch", "event-closed"
    hooks = [recorded(f"webhooks/{name}.json") for name in names]

    for delivery, theirs in zip(gitlab.deliveries, hooks, strict=True):
        ours = json.loads(gitlab.request_for(delivery)[1])
        alike = [each for each in hooks if each["object_kind"] == theirs["object_kind"]]
        assert invented(ours, alike) == set()
        assert ours.get("changes", {}).keys() <= theirs.get("changes", {}).keys()
        for field in "action", "state":
            assert theirs["object_attributes"].get(field) in (
                None,
                ours["object_attributes"].get(field),
            )


def test_python_gitlab_finds_its_way(gitlab, pr):
    client = python_gitlab.Gitlab(gitlab.url, private_token=gitlab.new_token(scopes=["api"]))
    client.auth()
    assert client.user.username == gitlab.bot_login
    assert client.version()[0] == gitlab.version
    assert client.personal_access_tokens.get("self").scopes == ["api"]
    project = client.projects.get("centre/hpc/stack")
    assert [each.id for each in client.projects.list(membership=True)] == [project.id]
    assert project.members_all.get(client.user.id).access_level == 30
    (listed,) = project.mergerequests.list(state="all", updated_after="2020-01-01T00:00:00Z")
    pull = project.mergerequests.get(listed.iid)

    notes = [pull.notes.create({"body": f"Number {number}"}) for number in range(7)]
    assert [e.id for e in pull.notes.list(get_all=True)] == [e.id for e in reversed(notes)]
    notes[0].body = "Edited.\n/title Ran"
    notes[0].save()
    assert (pull.notes.get(notes[0].id).body, pr.title) == ("Edited.", "Ran")
    notes[0].awardemojis.create({"name": "eyes"})
    with pytest.raises(python_gitlab.GitlabCreateError, match="already been taken"):
        notes[0].awardemojis.create({"name": "eyes"})

    project.branches.create({"branch": "other", "ref": "main"})
    project.mergerequests.update(pull.iid, {"add_labels": "urgent", "target_branch": "other"})
    assert pull.resourcelabelevents.list()[0].user["username"] == gitlab.bot_login
    assert [each.head_commit_sha for each in pull.diffs.list()] == [pull.sha] * 2
    project.branches.delete("other")
    assert pr.project.uploads[project.upload("a.png", b"picture")["url"]] == b"picture"

    statuses = project.commits.get(pull.sha, lazy=True).statuses
    statuses.create({"state": "pending", "name": "build"})
    for state, refusal in ("pending", "Cannot transition"), ("failure", "valid value"):
        with pytest.raises(python_gitlab.GitlabCreateError, match=refusal):
            statuses.create({"state": state, "name": "build"})
    assert [each.status for each in statuses.list()] == ["pending"]
