"""Endpoints for the App, its installation and its repositories."""

from . import payloads
from .routing import JWT, REPO, not_found, route


@route("GET", "/app", JWT)
def get_app(call):
    return payloads.app(call.github)


@route("GET", "/app/installations", JWT)
def list_installations(call):
    return call.page([payloads.installation(call.github)])


@route("GET", "/app/installations/{installation_id}", JWT)
def get_installation(call):
    _require_installation(call)
    return payloads.installation(call.github)


@route("GET", f"{REPO}/installation", JWT)
def get_repo_installation(call):
    if call.repo.parent:
        raise not_found()
    return payloads.installation(call.github)


@route("POST", "/app/installations/{installation_id}/access_tokens", JWT)
def create_token(call):
    _require_installation(call)
    narrowed_to = call.body.get("permissions")
    token, expires_at = call.github.authority.issue_token(narrowed_to)
    return 201, {
        "token": token,
        "expires_at": payloads.timestamp(expires_at),
        "permissions": narrowed_to or call.github.permissions,
        "repository_selection": "all",
    }


@route("GET", "/installation/repositories", "metadata")
def list_repositories(call):
    repos = [repo for repo in call.github.repos.values() if not repo.parent]
    return {
        "total_count": len(repos),
        "repositories": [payloads.repository(repo) for repo in call.page(repos)],
    }


@route("GET", REPO, "metadata")
def get_repository(call):
    return payloads.repository(call.repo)


def _require_installation(call):
    if int(call.params["installation_id"]) != call.github.installation_id:
        raise not_found()
