"""Requests to Gitea or Forgejo as an ordinary user, and what each kind of failure means."""

import re
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import urljoin

import requests

from tools.common.certificates import trusted_authorities
from tools.common.environment import GITEA_TOKEN, take_gitea_token
from tools.common.errors import BotError, TemporaryError
from tools.config.sections import Gitea as Settings
from tools.forge.base import (
    CredentialsError,
    FinalRefusalError,
    Notes,
    NotFoundError,
    RateLimitError,
    RefusedError,
    clock_offset_s,
)
from tools.forge.pauses import Pauses
from tools.forge.rest import is_final, no_answer, refusal

_PAGE_SIZE = 50
_MAX_PAGES = 500


class ForbiddenError(BotError):
    pass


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
                if reply.status_code >= 300:
                    raise _failure(request, reply)
            answer = reply.json() if reply.content else None
        except requests.RequestException as error:
            raise no_answer("Gitea", request, error) from error
        self.clock_offset_s = clock_offset_s(reply.headers.get("date"))
        return answer, reply.headers.get("x-total-count", "")


def _failure(request: str, reply: requests.Response) -> BotError:
    status = reply.status_code
    message = refusal("Gitea", request, status, reply.text)
    if status == 429 or status >= 500:
        wait = reply.headers.get("retry-after", "")
        failure = RateLimitError(message) if status == 429 or wait else TemporaryError(message)
        failure.retry_after_s = float(wait) if wait.isdigit() else None
        return failure
    if status < 400:
        return BotError(message, "Set `[gitea] url` to the address that it redirects to.")
    if status == 401:
        # Gitea's own message may quote the token.
        refused = f"Gitea refused the bot's token for {request}."
        return CredentialsError(refused, "Generate a new one.")
    if is_final(status, message):
        return FinalRefusalError(message)
    if status == 403:
        hint = "The token needs the scopes `write:repository`, `write:issue` and `read:user`."
        return ForbiddenError(message, hint)
    if status == 404:
        return NotFoundError(message, "Check `[gitea] url`, and that the bot is a collaborator.")
    return RefusedError(message, "`eessi-bot doctor` checks the bot's access.")
