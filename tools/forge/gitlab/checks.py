"""Checks of the bot's token on GitLab, and of its access to projects."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from functools import partial

from tools.common import units
from tools.common.errors import BotError
from tools.common.finding import CheckWarning, Finding, tried
from tools.config.model import Config
from tools.forge.base import NotFoundError
from tools.forge.checks import GitAccess, can_fetch, check_private, each_repository
from tools.forge.gitlab.api import GitLabApi
from tools.forge.gitlab.forge import GitLab
from tools.forge.gitlab.polling import GitLabPolling

_CHECK_ADDRESS = "Check `[gitlab] instance_url`, and that this host can reach it (`https_proxy`)."
_ADD = "Make the bot's account a member of the project, with the role Developer."
_DEVELOPER = 30
_OLDEST_RELEASE = 16
_EXPIRY_WARNING_DAYS = 30


def findings(
    config: Config, repositories: Sequence[str], readable: list[GitAccess]
) -> Iterator[Finding]:
    api = GitLabApi(lambda: config.gitlab)
    account = tried("account", partial(_account, api), _CHECK_ADDRESS)
    yield account
    if account.status == "failed":
        yield Finding("repositories", "skipped", "They need a usable token.")
        return
    yield tried("token", partial(_token, api), _CHECK_ADDRESS)
    yield tried("server", partial(_server, api), _CHECK_ADDRESS)
    probe = partial(_project, api, config, readable)
    yield from each_repository(repositories, GitLabPolling(api), probe, _CHECK_ADDRESS, _ADD)


def _account(api: GitLabApi) -> str:
    user = api.request("GET", "/v4/user")
    check_private(api.settings().token_file)
    if user.get("is_admin"):
        raise CheckWarning(
            f"`{user['username']}` is an administrator.", "Give the bot a project access token."
        )
    return f"The token belongs to `{user['username']}`."


def _token(api: GitLabApi) -> str:
    """This route also answers for the token of a project or a group."""
    token = api.request("GET", "/v4/personal_access_tokens/self")
    if "api" not in token["scopes"]:
        raise BotError(
            f"Its scopes are `{'`, `'.join(token['scopes'])}`, so the bot can't write notes.",
            "Create a token with the scope `api`.",
        )
    if not token["expires_at"]:
        return "It has the scope `api`, and does not expire."
    days = (date.fromisoformat(token["expires_at"]) - datetime.now(UTC).date()).days
    if days <= _EXPIRY_WARNING_DAYS:
        raise CheckWarning(
            f"It expires on {token['expires_at']}, in {units.count(days, 'day')}.",
            "Rotate it in GitLab, which keeps its account, and give the bot the new one.",
        )
    return f"It has the scope `api`, and expires on {token['expires_at']}."


def _server(api: GitLabApi) -> str:
    version = api.request("GET", "/v4/version")["version"]
    if int(version.partition(".")[0]) < _OLDEST_RELEASE:
        raise CheckWarning(
            f"This is GitLab {version}, and the bot was written for {_OLDEST_RELEASE} and later.",
            "`--scratch` shows what works there.",
        )
    return f"This is GitLab {version}. `--scratch` confirms what the bot assumes about it."


def _project(api: GitLabApi, config: Config, readable: list[GitAccess], name: str) -> str:
    forge, account_id = GitLab(api), api.request("GET", "/v4/user")["id"]
    try:
        remote = forge.remote(name)
        # Unlike the project's `permissions`, this includes the groups that it is shared with.
        role = api.in_repo(name, "GET", f"/members/all/{account_id}")["access_level"]
    except NotFoundError as error:
        raise BotError("There is no such project, or the account is no member.", _ADD) from error
    api.in_repo(name, "GET", "/merge_requests?per_page=1")
    url = remote.ssh_url if config.buildenv.clone_git_repo_via == "ssh" else remote.clone_url
    access = GitAccess(name, url, forge.git_authorization(name))
    hint = f"Check that this host can reach `{url}`. In older releases, a Planner may not fetch."
    found = can_fetch(url, access.authorization, hint)
    readable.append(access)
    if not config.gitlab.commit_statuses:
        return f"{found} Commit statuses are turned off."
    if role < _DEVELOPER:
        raise CheckWarning(
            "The account's role is below Developer, so it will set no commit statuses.",
            "Give it that role, or set `[gitlab] commit_statuses = false`. All else works.",
        )
    return f"{found} The account may set commit statuses."
