"""A part of GitLab's JSON. test_gitlab_stand_in.py compares it with recordings."""

import zlib
from datetime import UTC, datetime


def stamp(at, digits="milliseconds"):
    return at and datetime.fromtimestamp(at, UTC).isoformat("T", digits).replace("+00:00", "Z")


def hook_stamp(gitlab, at):
    return stamp(at) if gitlab.has_iso_hooks else f"{datetime.fromtimestamp(at, UTC):%F %T} UTC"


def user(name):
    return name and {"id": zlib.crc32(name.encode()), "username": name, "state": "active"}


def label(name):
    return {"id": zlib.crc32(name.encode()), "title": name, "type": "ProjectLabel"}


def project(it):
    return {
        "id": it.id,
        "path_with_namespace": it.name,
        "default_branch": "main",
        "web_url": it.url,
        "http_url_to_repo": f"{it.url}.git",
        "ssh_url_to_repo": f"git@127.0.0.1:{it.name}.git",
    }


def merge_request_in_list(it):
    return {
        "id": it.id,
        "iid": it.number,
        "title": it.title,
        "state": it.state,
        "author": user(it.author),
        "sha": it.head_sha,
        "source_branch": it.branch,
        "target_branch": it.base,
        "project_id": it.project.id,
        "source_project_id": it.source_project_id,
        "target_project_id": it.project.id,
        "labels": it.labels,
        "created_at": stamp(it.created_at),
        "updated_at": stamp(it.updated_at),
        "closed_at": stamp(it.closed_at),
        "merged_at": stamp(it.merged_at),
        "merge_user": user(it.merged_by),
        "merge_commit_sha": it.merge_commit,
        "web_url": it.url,
    }


def merge_request(it):
    return merge_request_in_list(it) | {
        "diff_refs": {"base_sha": it.fork_point, "head_sha": it.head_sha},
        "head_pipeline": it.head_pipeline and vars(it.head_pipeline),
    }


def note(it):
    return {
        "id": it.id,
        "type": it.kind,
        "body": it.body,
        "author": user(it.author),
        "system": it.is_system,
        "created_at": stamp(it.created_at),
        "updated_at": stamp(it.updated_at),
        "noteable_type": "MergeRequest",
        "noteable_iid": it.merge_request.number,
    } | ({"imported": True} if it.is_imported else {})


def status(it):
    return {
        "id": it.id,
        "name": it.name,
        "status": it.state,
        "sha": it.pipeline.sha,
        "ref": it.pipeline.ref,
        "description": it.description,
        "target_url": it.target_url,
        "author": user(it.author),
        "created_at": stamp(it.created_at),
    }


def _hook(kind, it, by):
    in_hook = {"id": it.id, "path_with_namespace": it.name, "git_http_url": f"{it.url}.git"}
    return {"object_kind": kind, "event_type": kind, "user": {"username": by}, "project": in_hook}


def _merge_request_in_hook(it):
    return {
        "id": it.id,
        "iid": it.number,
        "state": it.state,
        "source_branch": it.branch,
        "target_branch": it.base,
        "created_at": hook_stamp(it.gitlab, it.created_at),
        "updated_at": hook_stamp(it.gitlab, it.updated_at),
        "last_commit": {"id": it.head_sha},
    }


def merge_request_hook(it, action, by, changes, more):
    return _hook("merge_request", it.project, by) | {
        "object_attributes": _merge_request_in_hook(it) | {"action": action} | more,
        "labels": list(map(label, it.labels)),
        "changes": changes,
    }


def note_hook(it, action):
    """Its user is the author, also when someone else has edited the note."""
    return _hook("note", it.merge_request.project, it.author) | {
        "object_attributes": {
            "id": it.id,
            "note": it.body,
            "type": it.kind,
            "system": it.is_system,
            "noteable_type": "MergeRequest",
            "created_at": hook_stamp(it.gitlab, it.created_at),
            "updated_at": hook_stamp(it.gitlab, it.updated_at),
            "updated_by_id": it.editor and user(it.editor)["id"],
            "action": action,
        },
        "merge_request": _merge_request_in_hook(it.merge_request),
    }
