"""Requests to Gitea or Forgejo as an ordinary user."""

from collections.abc import Iterator
from typing import Any

from tools.common.environment import ForgeSecret
from tools.config.sections import Gitea as Settings
from tools.forge.failures import Failures
from tools.forge.token_api import TokenApi

_PAGE_SIZE = 50
_MAX_PAGES = 500
_FAILURES = Failures(
    "Gitea",
    if_redirected="Set `[gitea] url` to the address that it redirects to.",
    if_not_found="Check `[gitea] url`, and that the bot is a collaborator.",
    if_forbidden="The token needs the scopes `write:repository`, `write:issue` and `read:user`.",
    if_refused="`eessi-bot doctor` checks the bot's access.",
)


class GiteaApi(TokenApi[Settings]):
    token_variable, failures, scheme = ForgeSecret.GITEA_TOKEN, _FAILURES, "token"

    @property
    def api_url(self) -> str:
        return f"{self.settings().url.rstrip('/')}/api/v1"

    def path_of(self, repo: str) -> str:
        return f"/repos/{self.notes.present_name(repo)}"

    def pages(self, repo: str, path: str) -> Iterator[Any]:
        return self.listing(self.path_of(repo) + path)

    def listing(self, path: str, *, has_total: bool = True) -> Iterator[Any]:
        """A short page is not the last, since a server has its own limit; and some lists ignore
        `page`. So it ends at the stated total, or with a page that has nothing new."""
        seen: set[int] = set()
        for page in range(1, _MAX_PAGES + 1):
            items, headers = self._send("GET", path, params={"limit": _PAGE_SIZE, "page": page})
            total = headers.get("x-total-count", "")
            new = [each for each in items or () if each["id"] not in seen]
            seen.update(each["id"] for each in new)
            yield from new
            if not new or (has_total and total.isdigit() and len(seen) >= int(total)):
                return
