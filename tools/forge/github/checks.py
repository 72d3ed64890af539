"""Checks of the GitHub App, and of git's access to its repositories."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tools.common import units
from tools.common.errors import BotError
from tools.common.finding import Finding, finding_for, tried
from tools.config.model import Config
from tools.forge.checks import REPOSITORIES_TRIED, GitAccess, can_fetch, check_private
from tools.forge.github.api import GitHubApi, app_jwt
from tools.forge.github.forge import GitHub

_EVENTS = {"issue_comment": "Issue comment", "pull_request": "Pull request"}
_LEVELS = [None, "read", "write", "admin"]
_GIVE_ACCESS = (
    "Check this host's network. For a private repository, let the App read its contents, or give "
    "this account a `~/.netrc`, or an SSH key with `clone_git_repo_via = ssh`."
)
_CHECK_ADDRESS = "Check `app_id` and `api_url`, and that this host can reach it (`https_proxy`)."


class _Api(GitHubApi):
    def repositories(self, installation: int) -> Any:
        token = self.as_app("POST", f"/app/installations/{installation}/access_tokens")["token"]
        path = f"/installation/repositories?per_page={REPOSITORIES_TRIED}"
        return self.http.send("GET", path, f"token {token}").content


def findings(
    config: Config, repositories: Sequence[str], readable: list[GitAccess]
) -> Iterator[Finding]:
    key = tried("private key", partial(_key, config))
    yield key
    if key.status == "failed":
        yield Finding("App", "skipped", "It and its repositories need a usable key.")
        return
    api = _Api(lambda: config.github)
    try:
        app = api.as_app("GET", "/app")
        yield Finding("App", "ok", f"The key belongs to the App `{app['slug']}`.")
    except BotError as error:
        yield Finding("App", "failed", error.message, f"{_CHECK_ADDRESS} {error.hint}".strip())
        return
    if config.event_handler.source == "webhook":
        yield tried("events", partial(_events, app))
    try:
        for installation in _installations(api, config, app):
            yield from _installation(
                api, config, app, installation, None if repositories else readable
            )
    except BotError as error:
        yield finding_for("installation", error, _CHECK_ADDRESS)
    for name in repositories:
        probe = partial(_named_repository, api, config, name, readable)
        yield tried(f"git {name}", probe, _CHECK_ADDRESS)


def _key(config: Config) -> str:
    app_jwt(config.github)
    check_private(config.github.private_key)
    return f"`{config.github.private_key}` can sign."


def _events(app: Any) -> str:
    if missing := [label for event, label in _EVENTS.items() if event not in app["events"]]:
        raise BotError(
            f"The App does not get these events: {', '.join(missing)}.",
            "Subscribe to them under Permissions & events in the App's settings.",
        )
    return "The App gets comments and pull requests."


def _installations(api: _Api, config: Config, app: Any) -> list[Any]:
    installations: list[Any] = api.as_app("GET", "/app/installations?per_page=100")
    if not installations:
        raise BotError(
            "The App is not installed anywhere.",
            f"Install it at {app['html_url']}/installations/new.",
        )
    wanted = config.github.installation_id
    chosen = [each for each in installations if wanted in (None, each["id"])]
    if not chosen:
        known = ", ".join(f"{each['id']} on `{_account(each)}`" for each in installations)
        raise BotError(
            f"The App has no installation {wanted}; it has {known}.",
            "Correct `installation_id`, or remove it so that it is looked up.",
        )
    return chosen


def _account(installation: Any) -> str:
    account = installation["account"] or {}
    return str(account.get("login") or account.get("slug"))


def _installation(
    api: _Api, config: Config, app: Any, installation: Any, readable: list[GitAccess] | None
) -> Iterator[Finding]:
    """Without `readable`, its repositories are not tried."""
    account, page = _account(installation), installation["html_url"]
    check = f"installation {account}"
    if installation.get("suspended_at"):
        yield Finding(check, "failed", "It is suspended.", f"Unsuspend it at {page}.")
        return
    yield tried(f"permissions {account}", partial(_permissions, config, app, installation))
    listed = api.repositories(installation["id"])
    if not listed["total_count"]:
        yield Finding(check, "failed", "It covers no repository.", f"Add yours at {page}.")
        return
    found = f"Repositories that it covers: {units.number(listed['total_count'])}."
    if readable is not None and listed["total_count"] > REPOSITORIES_TRIED:
        found += f" The first {REPOSITORIES_TRIED} are tried; `--repo` names others."
    yield Finding(check, "ok", found)
    if readable is not None:
        for each in listed["repositories"]:
            yield tried(
                f"git {each['full_name']}", partial(_git_access, api, config, each, readable)
            )


def _permissions(config: Config, app: Any, installation: Any) -> str:
    # Either one lets the bot comment, but GitHub sends comments only to an App that reads issues.
    needed = {"pull_requests": "write", "issues": "read"}
    if config.profiling.plots == "image":
        needed["contents"] = "write"

    def lacking(holder: Any) -> list[str]:
        return [
            f"{name.replace('_', ' ').capitalize()} ({level})"
            for name, level in needed.items()
            if holder["permissions"].get(name) not in _LEVELS[_LEVELS.index(level) :]
        ]

    if missing := lacking(installation):
        accept = f"new permissions at {installation['html_url']}."
        grant = "Grant that under Permissions & events in the App's settings, then accept the"
        raise BotError(
            f"The App lacks {', '.join(missing)}.",
            f"{grant} {accept}" if lacking(app) else f"Accept the App's {accept}",
        )
    if installation["permissions"].get("statuses") == "write":
        return "The App may comment and set commit statuses."
    return "The App may comment. With Commit statuses (write) it would also set those."


def _named_repository(api: _Api, config: Config, name: str, readable: list[GitAccess]) -> str:
    # Anyone can read a public repository, so ask for the installation as well.
    api.as_app("GET", f"/repos/{name}/installation")
    return _git_access(api, config, api.in_repo(name, "GET", ""), readable)


def _git_access(api: _Api, config: Config, repository: Any, readable: list[GitAccess]) -> str:
    over_ssh = config.buildenv.clone_git_repo_via == "ssh"
    authorization = GitHub(api).git_authorization(repository["full_name"])
    url = repository["ssh_url" if over_ssh else "clone_url"]
    found = can_fetch(url, authorization, _GIVE_ACCESS)
    readable.append(GitAccess(repository["full_name"], url, authorization))
    return found
