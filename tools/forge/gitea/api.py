"""Requests to Gitea or Forgejo as an ordinary user."""

import re
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import urljoin

import requests

from tools.common.certificates import trusted_authorities
from tools.common.environment import GITEA_TOKEN, take_gitea_token
from tools.config.sections import Gitea as Settings
from tools.forge.base import (
    CredentialsError,
    Notes,
    clock_offset_s,
)
from tools.forge.failures import Failures
from tools.forge.pauses import Pauses

_PAGE_SIZE = 50
_MAX_PAGES = 500
_FAILURES = Failures(
    "Gitea",
    if_redirected="Set `[gitea] url` to the address that it redirects to.",
    if_not_found="Check `[gitea] url`, and that the bot is a collaborator.",
    if_forbidden="The token needs the scopes `write:repository`, `write:issue` and `read:user`.",
    if_refused="`eessi-bot doctor` checks the bot's access.",
)


class GiteaApi:
    def __init__(self, settings: Callable[[], Settings], notes: Notes | None = None) -> None:
        self.settings, self._notes = settings, notes or Notes()
        self._pauses = Pauses("Gitea", self._notes)
        self.clock_offset_s = 0.0
        self._inherited_token = take_gitea_token()
        self._per_thread = threading.local()

    def token(self) -> str:
        """A file is read each time, so that a new token needs no restart."""
        path = self.settings().token_file
        place = f"`{path or GITEA_TOKEN}`"
        hint = f"Put the bot's access token in `[gitea] token_file`, or in `{GITEA_TOKEN}`."
        try:
            token = (path.read_text(errors="replace") if path else self._inherited_token).strip()
        except OSError as error:
            raise CredentialsError(
                f"The token in {place} can't be read: {error.strerror}.", hint
            ) from error
        # Also since `requests` quotes a malformed header in its error.
        if not re.fullmatch(r"[\w.-]+", token, re.ASCII):
            raise CredentialsError(f"{place} holds {'more than a' if token else 'no'} token.", hint)
        return token

    def in_repo(self, repo: str, method: str, path: str, body: object = None) -> Any:
        return self.request(method, self.path_of(repo) + path, json=body)

    def path_of(self, repo: str) -> str:
        return f"/repos/{self._notes.present_name(repo)}"

    def request(self, method: str, path: str, **content: Any) -> Any:
        return self._send(method, path, **content)[0]

    def pages(self, repo: str, path: str) -> Iterator[Any]:
        return self.listing(self.path_of(repo) + path)

    def listing(self, path: str, *, has_total: bool = True) -> Iterator[Any]:
        """A short page is not the last, since a server has its own limit; and some lists ignore
        `page`. So it ends at the stated total, or with a page that has nothing new."""
        seen: set[int] = set()
        for page in range(1, _MAX_PAGES + 1):
            items, total = self._send("GET", path, params={"limit": _PAGE_SIZE, "page": page})
            new = [each for each in items or () if each["id"] not in seen]
            seen.update(each["id"] for each in new)
            yield from new
            if not new or (has_total and total.isdigit() and len(seen) >= int(total)):
                return

    def _send(self, method: str, path: str, **content: Any) -> tuple[Any, str]:
        settings, token = self.settings(), self.token()

        # As `auth`, since a `~/.netrc` would replace a plain header.
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"token {token}"
            return request

        if not hasattr(self._per_thread, "session"):
            self._per_thread.session = requests.Session()
        api_url, request = f"{settings.url.rstrip('/')}/api/v1", f"`{method} {path}`"
        send = partial(
            self._per_thread.session.request,
            method,
            auth=authorize,
            timeout=settings.api_timeout,
            verify=trusted_authorities() or True,
            # `requests` would turn a write into a GET that seems to succeed.
            allow_redirects=method == "GET",
            **content,
        )
        try:
            with self._pauses.request("Gitea", method):
                reply = send(api_url + path)
                renamed = urljoin(api_url, reply.headers.get("location", ""))
                if reply.is_redirect and renamed.startswith(f"{api_url}/repos/"):
                    reply = send(renamed)
                if reply.status_code == 401:  # Gitea's own message may quote the token
                    refused = f"Gitea refused the bot's token for {request}."
                    raise CredentialsError(refused, "Generate a new one.")
                if reply.status_code >= 300:
                    raise _FAILURES.of_reply(request, reply.status_code, reply.headers, reply.text)
            answer = reply.json() if reply.content else None
        except requests.RequestException as error:
            raise _FAILURES.of_no_reply(request, error) from error
        self.clock_offset_s = clock_offset_s(reply.headers.get("date"))
        return answer, reply.headers.get("x-total-count", "")
