"""The endpoints. A handler returns a JSON value, which for a POST has the status 201."""

import re
import secrets
from datetime import datetime
from urllib.parse import unquote

from . import payloads
from .model import DEVELOPER, Pipeline, Status
from .routing import Refusal, route

PROJECT = "/v4/projects/:project"
PULL = f"{PROJECT}/merge_requests/:iid"
FLAG = "true", "false", "True", "False"
ORDER = {"sort": ("asc", "desc"), "order_by": ("created_at", "updated_at")}
_MAX_NOTE, _MAX_STATUS_FIELD = 1_000_000, 255


@route("GET", "/v4/user")
def user(call):
    return payloads.user(call.token.login) | {"bot": True}


@route("GET", "/v4/version")
def version(call):
    return {"version": call.gitlab.version, "revision": "0123abc"}


@route("GET", "/v4/personal_access_tokens/self")
def token(call):
    return {"active": True, "scopes": call.token.scopes, "expires_at": call.token.expires_at}


@route(
    "GET",
    "/v4/projects",
    **dict.fromkeys(["membership", "simple", "archived", "with_merge_requests_enabled"], FLAG),
    **ORDER,
)
def projects(call):
    assert call.given.get("membership"), "this lists every public project of the server"
    return list(map(payloads.project, call.page(call.gitlab.projects)))


@route("GET", PROJECT)
def project(call):
    return payloads.project(call.project)


@route("GET", f"{PROJECT}/members/all/:user")
def member(call):
    assert call.path["user"] == str(user(call)["id"])
    return payloads.user(call.token.login) | {"access_level": call.project.role}


@route("GET", f"{PROJECT}/merge_requests", state=("all", "opened"), updated_after=str, **ORDER)
def merge_requests(call):
    after = datetime.fromisoformat(call.given.get("updated_after", "1970-01-01T00:00:00Z"))
    listed = [
        each
        for each in call.project.merge_requests
        if each.updated_at >= after.timestamp()
        and call.given.get("state") in (None, "all", each.state)
    ]
    return list(map(payloads.merge_request_in_list, call.page(_ordered(call, listed))))


@route("GET", PULL)
def merge_request(call):
    return payloads.merge_request(call.merge_request)


@route("PUT", PULL, add_labels=str, remove_labels=str, target_branch=str)
def change_merge_request(call):
    call.needs(DEVELOPER)
    it = call.merge_request
    actions = {"add_labels": it.label, "remove_labels": it.unlabel, "target_branch": it.retarget}
    for name, value in call.given.items():
        actions[name](value, call.token.login)
    return payloads.merge_request(it)


@route("GET", f"{PULL}/versions")
def versions(call):
    return [
        {"id": number, "head_commit_sha": sha, "created_at": payloads.stamp(at)}
        for number, sha, at in call.page(call.merge_request.versions[::-1])
    ]


@route("GET", f"{PULL}/resource_label_events")
def label_events(call):
    """Newest first, since GitLab promises no order, and after one whose label was deleted."""
    events = [*call.merge_request.label_events[::-1], (1, "add", None, None, 1)]
    return [
        {"id": number, "action": action, "label": it and {"id": it.id, "name": it.name}}
        | {"user": payloads.user(by), "created_at": payloads.stamp(at)}
        | {"resource_id": call.merge_request.id}
        for number, action, it, by, at in call.page(events)
    ]


@route("GET", f"{PULL}/notes", activity_filter=("all_notes", "only_activity"), **ORDER)
def notes(call):
    """Without a filter, as in the releases that don't know it. Hidden notes leave a gap."""
    page = call.page(_ordered(call, call.merge_request.notes))
    return [payloads.note(each) for each in page if not each.is_hidden]


@route("GET", f"{PULL}/notes/:note")
def note(call):
    return payloads.note(call.note)


@route("POST", f"{PULL}/notes", body=str)
def create_note(call):
    return payloads.note(call.merge_request.comment(_body(call), call.token.login))


@route("PUT", f"{PULL}/notes/:note", body=str)
def edit_note(call):
    if call.note.author != call.token.login:
        raise Refusal(403, "403 Forbidden")
    call.note.edit(_body(call), call.token.login)
    return payloads.note(call.note)


@route("POST", f"{PULL}/notes/:note/award_emoji", name=("eyes", "confused"))
def award_emoji(call):
    if (name := call.given["name"]) in call.note.reactions:
        raise Refusal(404, "404 Award Emoji Name has already been taken Not Found")
    call.note.react(name)
    return {"id": call.gitlab.next_id(), "name": name, "awardable_id": call.note.id}


@route("POST", f"{PROJECT}/uploads")
def upload(call):
    if (file := call.request.files.get("file")) is None:
        raise Refusal(400, "file is missing", "error")
    url = f"/uploads/{secrets.token_hex(16)}/{file.filename}"
    call.project.uploads[url] = file.read()
    return {"url": url, "full_path": f"/-/project/{call.project.id}{url}"}


@route("POST", f"{PROJECT}/repository/branches", branch=str, ref=str)
def create_branch(call):
    call.needs(DEVELOPER)
    name, project = call.given["branch"], call.project
    project.git.run("update-ref", f"refs/heads/{name}", project.tip(call.given["ref"]))
    return {"name": name}


@route("GET", f"{PROJECT}/repository/branches/:branch")
def branch(call):
    if not call.project.tip(name := unquote(call.path["branch"])):
        raise Refusal(404, "404 Branch Not Found")
    can_push = call.project.role >= DEVELOPER and name not in call.project.protected
    return {"name": name, "can_push": can_push, "developers_can_merge": False}


@route("DELETE", f"{PROJECT}/repository/branches/:branch")
def delete_branch(call):
    call.needs(DEVELOPER)
    call.project.git.run("update-ref", "-d", f"refs/heads/{call.path['branch']}")


@route("GET", f"{PROJECT}/repository/commits/:sha/statuses", name=str)
def statuses(call):
    of_commit = (each for each in call.project.statuses if each.pipeline.sha == call.path["sha"])
    latest = {(each.pipeline.id, each.name): each for each in of_commit}.values()
    named = [each for each in latest if call.given.get("name") in (None, each.name)]
    return list(map(payloads.status, call.page(named)))


@route(
    "POST",
    f"{PROJECT}/statuses/:sha",
    state=("pending", "running", "success", "failed", "canceled"),
    **dict.fromkeys(["name", "ref", "description", "target_url"], str),
    pipeline_id=int,
)
def set_status(call):
    call.needs(DEVELOPER)
    project, given, pipeline = call.project, call.given, _pipeline(call)
    # Only now, when the pipeline has been made.
    if pipeline.ref in project.protected:
        raise Refusal(403, "403 Forbidden")
    is_long = any(len(str(each)) > _MAX_STATUS_FIELD for each in given.values())
    if is_long or not re.match("https?://", given.get("target_url", "https://")):
        raise Refusal(400, {"target_url": ["is invalid, or a field is too long"]})
    key = pipeline, given.get("name", "default"), call.token.login
    same = (each for each in project.statuses if (each.pipeline, each.name, each.author) == key)
    status = next((each for each in same if each.state in ("pending", "running")), None)
    if status and given["state"] in ("pending", status.state):
        raise Refusal(400, f"Cannot transition status via :enqueue from :{status.state}")
    if status is None:
        status = Status(call.gitlab.next_id(), *key, call.gitlab.now())
        project.statuses.append(status)
    status.state = given["state"]
    status.description, status.target_url = given.get("description"), given.get("target_url")
    for each in project.merge_requests:
        is_of_branch = (each.source_project_id, each.branch) == (project.id, pipeline.ref)
        if is_of_branch and pipeline.sha == each.head_sha:
            each.head_pipeline = pipeline
    return payloads.status(status)


def _pipeline(call):
    """The commit's newest that fits, or a new one."""
    project, sha, ref = call.project, call.path["sha"], call.given.get("ref")
    if not project.git.resolve(sha):
        raise Refusal(404, "404 Commit Not Found")
    for each in reversed(project.pipelines):
        fits = ref in (None, each.ref) and call.given.get("pipeline_id") in (None, each.id)
        if each.sha == sha and fits and each not in project.archived_pipelines:
            return each
    if "pipeline_id" in call.given:
        raise Refusal(404, "404 Pipeline for pipeline_id, sha and ref Not Found")
    ref = ref or project.git.text("branch", "--format=%(refname:short)", "--contains", sha)
    if not ref:
        raise Refusal(404, "404 References for commit Not Found")
    project.pipelines.append(Pipeline(call.gitlab.next_id(), project.id, sha, ref.split()[0]))
    return project.pipelines[-1]


@route("POST", "/graphql", query=str, variables=dict)
def graphql(call):
    """The two queries that the bot makes."""
    pulls = [each for project in call.gitlab.projects for each in project.merge_requests]
    if "mergeRequest(id: $id) { labels { nodes { id updatedAt } } }" in call.given["query"]:
        (it,) = (
            e for e in pulls if call.given["variables"]["id"] == f"gid://gitlab/MergeRequest/{e.id}"
        )
        nodes = [
            {"id": f"gid://gitlab/ProjectLabel/{each.id}"}
            | {"updatedAt": payloads.stamp(each.updated_at, "seconds")}
            for each in it.set_labels
        ]
        return {"data": {"mergeRequest": {"labels": {"nodes": nodes}}}}
    if not call.gitlab.knows_note_query:
        return {"errors": [{"message": "Field 'note' doesn't exist on type 'Query'"}]}
    assert "($id: NoteID!)" in call.given["query"]
    assert "{ createdAt lastEditedAt lastEditedBy { username } }" in call.given["query"]
    for it in (each for pull in pulls for each in pull.notes):
        if call.given["variables"]["id"] == f"gid://gitlab/Note/{it.id}":
            editor = it.editor or call.gitlab.editor_if_none
            found = {
                "createdAt": payloads.stamp(it.created_at, "seconds"),
                "lastEditedAt": payloads.stamp(it.edited_at or it.updated_at, "seconds"),
                "lastEditedBy": editor and {"username": editor},
            }
            return {"data": {"note": found}}
    return {"data": {"note": None}}


def _ordered(call, items):
    """Newest first by default."""
    key, is_falling = call.given.get("order_by", "created_at"), call.given.get("sort") != "asc"
    return sorted(items, key=lambda each: (getattr(each, key), each.id), reverse=is_falling)


def _body(call):
    if not 0 < len((body := call.given.get("body", "")).strip()) <= _MAX_NOTE:
        raise Refusal(400, "400 Bad request - Note is blank or too long")
    return body
