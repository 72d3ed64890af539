"""Requests to GitLab's REST and GraphQL APIs."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from tools.common.environment import ForgeSecret
from tools.common.errors import BotError
from tools.config.sections import GitLab as Settings
from tools.forge.failures import Failures
from tools.forge.token_api import TokenApi
from tools.model import PullRef

_PAGE_SIZE = 100
_MAX_PAGES = 500
_FAILURES = Failures(
    "GitLab",
    if_redirected="Set `[gitlab] instance_url` to the address that it redirects to.",
    if_not_found="Check `[gitlab] instance_url`, and that the bot is a member of the project.",
    if_forbidden="The token needs the scope `api`, and its account the role Developer.",
    if_refused="`eessi-bot doctor` checks the bot's access.",
    conflicts_pass=True,
)


class GitLabApi(TokenApi[Settings]):
    token_variable = ForgeSecret.GITLAB_PROJECT_ACCESS_TOKEN
    failures = _FAILURES
    # Not `PRIVATE-TOKEN`, which `requests` would take along on a redirect to another host.
    scheme = "Bearer"

    @property
    def api_url(self) -> str:
        return f"{self.settings().instance_url}/api"

    def path_of(self, repo: str) -> str:
        """By id where that is known, since a project that has moved takes no writes by name."""
        return f"/v4/projects/{self.notes.id_of(repo) or quote(repo, safe='')}"

    def in_pull(self, pr: PullRef, method: str, path: str = "", body: object = None) -> Any:
        return self.in_repo(pr.repo, method, f"/merge_requests/{pr.number}{path}", body)

    def list_of(self, pr: PullRef, name: str, **query: str) -> Iterator[Any]:
        return self.listing(f"{self.path_of(pr.repo)}/merge_requests/{pr.number}/{name}", **query)

    def listing(self, path: str, **query: str) -> Iterator[Any]:
        """GitLab drops what the bot may not see after it has cut the pages, so even an empty page
        may not be the last. `Link` is not followed, since it may name another host."""
        page = "1"
        for _ in range(_MAX_PAGES):
            params = query | {"per_page": _PAGE_SIZE, "page": page}
            items, headers = self._send("GET", path, params=params)
            yield from items
            if not (page := headers.get("x-next-page", "")):
                return
        raise BotError(f"GitLab's list `{path}` has more than {_MAX_PAGES} pages.")

    def graphql(self, query: str, **variables: str) -> Any:
        return self.request("POST", "/graphql", json={"query": query, "variables": variables})


def page_url(settings: Settings, pr: PullRef, note_id: int | None = None) -> str:
    page = f"{settings.instance_url}/{pr.repo}/-/merge_requests/{pr.number}"
    return f"{page}#note_{note_id}" if note_id else page


def username(user: Any) -> str:
    """Empty for an account that has been deleted."""
    return str(user["username"]) if user else ""


def is_open(merge_request: Any) -> bool:
    """It is `locked` for the moment in which it is being merged."""
    return merge_request["state"] in ("opened", "locked")
