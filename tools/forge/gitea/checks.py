"""Checks of the bot's account on Gitea, and of its access to repositories."""

from collections.abc import Iterator, Sequence
from functools import partial

from tools.common.errors import BotError
from tools.common.finding import CheckWarning, Finding, tried
from tools.config.model import Config
from tools.forge.base import NotFoundError
from tools.forge.checks import GitAccess, can_fetch, check_private, each_repository
from tools.forge.gitea.api import GiteaApi
from tools.forge.gitea.forge import Gitea
from tools.forge.gitea.polling import GiteaPolling

_CHECK_ADDRESS = "Check `[gitea] url`, and that this host can reach it (`https_proxy`)."
_ADD = "Add the bot's account to the repository as a collaborator with write access."


def findings(
    config: Config, repositories: Sequence[str], readable: list[GitAccess]
) -> Iterator[Finding]:
    api = GiteaApi(lambda: config.gitea)
    account = tried("account", partial(_account, api), _CHECK_ADDRESS)
    yield account
    if account.status == "failed":
        yield Finding("repositories", "skipped", "They need a usable token.")
        return
    if config.profiling.plots == "image":
        yield tried("attachments", partial(_attachments, api), _CHECK_ADDRESS)
    probe = partial(_repository, api, config, readable)
    yield from each_repository(repositories, GiteaPolling(api), probe, _CHECK_ADDRESS, _ADD)


def _account(api: GiteaApi) -> str:
    user = api.request("GET", "/user")
    check_private(api.settings().token_file)
    if user["is_admin"]:
        raise CheckWarning(
            f"`{user['login']}` is an administrator.", "Give the bot its own account."
        )
    version = api.request("GET", "/version")["version"]
    return f"The token belongs to `{user['login']}`. The server has version {version}."


def _attachments(api: GiteaApi) -> str:
    allowed = api.request("GET", "/settings/attachment")
    types = set(allowed["allowed_types"].replace("|", ",").replace(" ", "").lower().split(","))
    if not allowed["enabled"] or not types & {"", "*/*", "image/*", "image/png", ".png"}:
        raise CheckWarning(
            "The server takes no PNG attachments, so Mermaid charts will stand in.",
            "Allow `.png` under `[attachment]` in its app.ini, or set `plots = mermaid`.",
        )
    return "The server takes PNG attachments."


def _repository(api: GiteaApi, config: Config, readable: list[GitAccess], name: str) -> str:
    try:
        repository = api.in_repo(name, "GET", "")
    except NotFoundError as error:
        raise BotError("The account can't see it.", _ADD) from error
    api.in_repo(name, "GET", "/issues/comments?limit=1")  # fails without the scope for issues
    over_ssh = config.buildenv.clone_git_repo_via == "ssh"
    url = repository["ssh_url" if over_ssh else "clone_url"]
    remote = GitAccess(name, url, Gitea(api).git_authorization(name))
    found = can_fetch(
        url,
        remote.authorization,
        "Check that this host can reach the server's `ROOT_URL`, or with SSH that it has a key.",
    )
    readable.append(remote)
    if not repository["permissions"]["push"]:
        raise CheckWarning("The account may only read it, so it will set no commit statuses.", _ADD)
    return f"{found} The account may write there."
