"""Endpoints for the App, its installation and its repositories."""

from . import payloads
from .routing import JWT, REPO, not_found, route


@route("GET", "/app", JWT)
def get_app(call):
    return payloads.app(call.github)


@route("GET", "/app/installations", JWT)
def list_installations(call):
    return call.page([payloads.installation(call.github, each) for each in call.github.owners])


@route("GET", "/app/installations/{installation_id}", JWT)
def get_installation(call):
    return payloads.installation(call.github, _owner(call))


@route("GET", f"{REPO}/installation", JWT)
def get_repo_installation(call):
    if call.repo.parent:
        raise not_found()
    return payloads.installation(call.github, call.repo.owner)


@route("POST", "/app/installations/{installation_id}/access_tokens", JWT)
def create_token(call):
    narrowed_to, installation = call.body.get("permissions"), call.params["installation_id"]
    _owner(call)
    token, expires_at = call.github.authority.issue_token(narrowed_to, int(installation))
    return 201, {
        "token": token,
        "expires_at": payloads.timestamp(expires_at),
        "permissions": narrowed_to or call.github.permissions,
        "repository_selection": "all",
    }


@route("GET", "/installation/repositories", "metadata")
def list_repositories(call):
    repos = [repo for repo in call.github.repos.values() if not repo.parent]
    repos = [r for r in repos if call.github.installation_of(r.owner) == call.installation]
    return {
        "total_count": len(repos),
        "repositories": [payloads.repository(repo) for repo in call.page(repos)],
    }


@route("GET", f"{REPO}/activity", "metadata")
def list_activity(call):
    pushes = [
        e for e in call.repo.pushes if call.query.get("ref") in (f"refs/heads/{e.branch}", None)
    ]
    return [payloads.activity(call.repo, each) for each in call.page(pushes[::-1])]


@route("GET", REPO, "metadata")
def get_repository(call):
    return payloads.repository(call.repo)


def _owner(call):
    for owner in call.github.owners:
        if call.github.installation_of(owner) == int(call.params["installation_id"]):
            return owner
    raise not_found()
