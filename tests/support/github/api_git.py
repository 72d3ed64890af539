"""Endpoints for commit statuses, and for writing git objects and refs."""

import base64
import tempfile

from . import payloads
from .git import GitError
from .model import Status
from .routing import REPO, Refusal, invalid, not_found, route


@route("POST", f"{REPO}/statuses/{{sha}}", "statuses")
def create_status(call):
    sha, body = call.params["sha"], call.body
    if call.repo.git.resolve(sha) != sha:
        raise Refusal(422, f"No commit found for SHA: {sha}")
    if len(body.get("description") or "") > 140:
        message = "description is too long (maximum is 140 characters)"
        raise invalid("Status", "description", message)
    status = Status(
        body["state"],
        body.get("context", "default"),
        body.get("description"),
        body.get("target_url"),
        call.github.next_id(),
        call.github.now(),
    )
    call.repo.status_history.setdefault(sha, []).append(status)
    return 201, payloads.status(call.repo, sha, status)


@route("GET", f"{REPO}/commits/{{ref}}/statuses", "statuses")
def list_statuses(call):
    sha = call.repo.git.resolve(call.params["ref"])
    if not sha:
        raise not_found()
    newest_first = call.repo.statuses(sha)[::-1]
    return [payloads.status(call.repo, sha, status) for status in call.page(newest_first)]


@route("POST", f"{REPO}/git/blobs", "contents")
def create_blob(call):
    if not call.repo.refs():
        raise Refusal(409, "Git Repository is empty.")
    content = call.body["content"]
    is_base64 = call.body.get("encoding") == "base64"
    sha = _write_blob(call, base64.b64decode(content) if is_base64 else content.encode())
    return 201, _object(call, "blobs", sha)


@route("POST", f"{REPO}/git/trees", "contents")
def create_tree(call):
    lines = "".join(_index_line(call, entry) for entry in call.body["tree"])
    with tempfile.TemporaryDirectory() as directory:
        index = {"GIT_INDEX_FILE": f"{directory}/index"}
        if base := call.body.get("base_tree"):
            _git(call, "read-tree", "--end-of-options", base, **index)
        _git(call, "update-index", "-z", "--index-info", stdin=lines.encode(), **index)
        sha = _git(call, "write-tree", **index)
    entries = []
    for line in filter(None, _git(call, "ls-tree", "-z", sha).split("\0")):
        details, path = line.split("\t", 1)
        mode, kind, entry = details.split()
        entries.append(
            {"path": path, "mode": mode, "type": kind, **_object(call, f"{kind}s", entry)}
        )
    return 201, {**_object(call, "trees", sha), "tree": entries, "truncated": False}


@route("POST", f"{REPO}/git/commits", "contents")
def create_commit(call):
    body, parents = call.body, call.body.get("parents", [])
    now = payloads.timestamp(call.github.now())
    author = {"name": call.github.bot_login, "email": "bot@example.org", "date": now}
    people = {"author": author | body.get("author", {})}
    people["committer"] = people["author"] | body.get("committer", {})
    environment = {
        f"GIT_{role}_{key}".upper(): value
        for role, person in people.items()
        for key, value in person.items()
    }
    options = [word for parent in parents for word in ("-p", parent)]
    message = body["message"].encode()
    sha = _git(call, "commit-tree", *options, body["tree"], stdin=message, **environment)
    return 201, {
        **_commit(call, sha),
        **people,
        "node_id": f"C_{sha}",
        "message": body["message"],
        "tree": _object(call, "trees", body["tree"]),
        "parents": [_commit(call, parent) for parent in parents],
        "verification": {
            "verified": False,
            "reason": "unsigned",
            **dict.fromkeys(("signature", "payload", "verified_at")),
        },
    }


@route("POST", f"{REPO}/git/refs", "contents")
def create_ref(call):
    ref, sha = call.body["ref"], call.body["sha"]
    if not ref.startswith("refs/") or ref.count("/") < 2 or ref.startswith("refs/pull/"):
        raise Refusal(422, f"{ref} is not a valid ref name.")
    if ref in call.repo.refs():
        raise Refusal(422, "Reference already exists")
    if call.repo.git.resolve(sha) != sha:
        raise Refusal(422, "Object does not exist")
    _git(call, "update-ref", ref, sha)
    call.repo.pushed_at = call.github.now()
    return 201, {
        "ref": ref,
        "node_id": f"REF_{sha}",
        "url": f"{payloads.repo_url(call.repo)}/git/{ref}",
        "object": {"type": "commit", **_object(call, "commits", sha)},
    }


def _git(call, *args, **options):
    try:
        return call.repo.git.text(*args, **options)
    except GitError as error:
        raise Refusal(422, str(error)) from error


def _write_blob(call, data):
    return _git(call, "hash-object", "-w", "--stdin", stdin=data)


def _index_line(call, entry):
    sha = _write_blob(call, entry["content"].encode()) if "content" in entry else entry["sha"]
    mode_and_sha = f"{entry['mode']} {sha}" if sha else f"0 {'0' * 40}"  # a null sha deletes
    return f"{mode_and_sha}\t{entry['path']}\0"


def _object(call, kind, sha):
    return {"sha": sha, "url": f"{payloads.repo_url(call.repo)}/git/{kind}/{sha}"}


def _commit(call, sha):
    page = f"{payloads.page_url(call.repo)}/commit/{sha}"
    return {**_object(call, "commits", sha), "html_url": page}
