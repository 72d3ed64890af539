"""Requests to GitHub as an App: its installations, their tokens and their limits."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import jwt

from tools.config.sections import GitHub as Settings
from tools.forge.base import (
    CredentialsError,
    FinalRefusalError,
    Notes,
    NotFoundError,
    RefusedError,
)
from tools.forge.github.http import GRAPHQL, Http, Reply
from tools.forge.pauses import Pauses
from tools.forge.rest import seconds

PAGE_SIZE = 100
_RENEW_EARLY_S = 300
# A new token is refused until it has reached all of GitHub's servers.
_NEW_TOKEN_WAITS_S, _TOKEN_IS_NEW_S = (0.5, 1, 2, 3), 30
_LOOK_UP_AGAIN_S = 2
_REMEMBERED_ANSWERS = 1000
# Of a polled list only these are kept, since a page of pull requests has megabytes.
_POLLED_KEYS = {
    *("id", "node_id", "number", "user", "login", "body", "html_url", "head", "base", "ref", "sha"),
    *("created_at", "updated_at", "closed_at", "submitted_at", "labels", "label", "name", "event"),
    *("actor", "repositories", "full_name", "archived", "after", "timestamp"),
}
_MAX_PAGES = 50


@dataclass
class Token:
    value: str
    # On this host's clock.
    expires_at: float
    permissions: Mapping[str, str]
    is_new_until: float = field(default_factory=lambda: time.time() + _TOKEN_IS_NEW_S)


class GitHubApi:
    """`repo` is the name by which the bot knows a repository, or for `poll` also an owner."""

    def __init__(self, settings: Callable[[], Settings], notes: Notes | None = None) -> None:
        self._settings, self._notes = settings, notes or Notes()
        self.http, self._pauses = Http(settings), Pauses("GitHub", self._notes)
        self._token_lock = threading.Lock()
        # By path: the ETag and the content of the last answer.
        self._polled: dict[str, tuple[str, Any]] = {}
        self._jwt_offset_s = 0.0
        # By present name of a repository, or by owner.
        self._installations: dict[str, int] = {}
        self._looked_up_at: dict[str, float] = {}
        self._tokens: dict[tuple[Settings, int], Token] = {}

    def as_app(self, method: str, path: str) -> Any:
        may_correct_clock = True
        while True:
            offset_s = self._jwt_offset_s
            authorization = f"Bearer {app_jwt(self._settings(), offset_s)}"
            try:
                with self._pauses.request("the App", "GET"):
                    return self.http.send(method, path, authorization).content
            except CredentialsError as error:
                if not may_correct_clock or self.http.clock_offset_s == offset_s:
                    self._jwt_offset_s, hint = 0, "Check `app_id` and `private_key`."
                    raise CredentialsError(error.message, hint) from error
                self._jwt_offset_s, may_correct_clock = self.http.clock_offset_s, False

    def in_repo(self, repo: str, method: str, path: str, body: object = None) -> Any:
        """A request under `/repos/OWNER/NAME`, as the App's installation there."""
        path = self.path_of(repo) + path
        return self._as_installation(repo, method, path, body).content

    def path_of(self, repo: str) -> str:
        return f"/repos/{self._notes.present_name(repo)}"

    def graphql(self, repo: str, query: str, **variables: str) -> Any:
        body = {"query": query, "variables": variables}
        return self._as_installation(repo, "POST", GRAPHQL, body).content

    def poll(self, repo: str, path: str) -> Any:
        """A conditional GET, which costs no rate limit while the answer stays the same."""
        # Installations share some paths.
        key = f"{repo} {path}"
        etag, content = self._polled.pop(key, ("", None))
        reply = self._as_installation(repo, "GET", path, etag=etag)
        if reply.status != 304:
            etag, content = reply.headers.get("etag", ""), _pruned(reply.content)
        self._polled[key] = etag, content
        if len(self._polled) > _REMEMBERED_ANSWERS:
            self._polled.pop(next(iter(self._polled.copy())), None)
        return content

    def pages(self, repo: str, path: str, *, polled: bool = False) -> Iterator[Any]:
        for page in range(1, _MAX_PAGES + 1):
            query = f"{path}{'&' if '?' in path else '?'}per_page={PAGE_SIZE}&page={page}"
            items = (
                self.poll(repo, self.path_of(repo) + query)
                if polled
                else self.in_repo(repo, "GET", query)
            )
            yield from items
            if len(items) < PAGE_SIZE:
                return

    def owners(self) -> list[str]:
        """The accounts that have installed the App, or the one that app.cfg names."""
        only = self._settings().installation_id
        found = {
            each["account"]["login"]: each["id"]
            for each in self.as_app("GET", f"/app/installations?per_page={PAGE_SIZE}")
            if only in (None, each["id"]) and not each.get("suspended_at")
            if "login" in (each["account"] or {})
        }
        self._installations |= found
        return list(found)

    def token(self, repo: str, *, instead_of: Token | None = None) -> Token:
        settings, installation = self._settings(), self._installation(repo)
        with self._token_lock:
            token = self._tokens.get((settings, installation))
            if not token or token is instead_of or token.expires_at < time.time() + _RENEW_EARLY_S:
                token = self._tokens[settings, installation] = self._new_token(installation)
            return token

    def _new_token(self, installation: int) -> Token:
        try:
            issued = self.as_app("POST", f"/app/installations/{installation}/access_tokens")
        except RefusedError as error:  # as for a suspended installation
            raise CredentialsError(error.message, error.hint) from error
        expires_at = seconds(issued["expires_at"]) - self._jwt_offset_s
        return Token(issued["token"], expires_at, issued.get("permissions", {}))

    def _installation(self, repo: str) -> int:
        name, known = self._notes.present_name(repo), self._installations
        found = known.get(name) or known.get(name.partition("/")[0])
        return self._settings().installation_id or found or self._look_up(name)

    def _look_up(self, name: str) -> int:
        self._installations[name] = self.as_app("GET", f"/repos/{name}/installation")["id"]
        return self._installations[name]

    def _has_moved(self, repo: str, before: int) -> bool:
        """Whether the repository now has another installation, after a transfer or a reinstall."""
        name = self._notes.present_name(repo)
        is_early = time.time() - self._looked_up_at.get(name, -math.inf) < _LOOK_UP_AGAIN_S
        if self._settings().installation_id or "/" not in name or is_early:
            return self._installation(repo) != before
        self._looked_up_at[name] = time.time()
        return self._look_up(name) != before

    def _as_installation(
        self, repo: str, method: str, path: str, body: object = None, etag: str = ""
    ) -> Reply:
        """A refused request was not carried out, so even a write can be repeated."""
        waits_s, refused = list(_NEW_TOKEN_WAITS_S), None
        while True:
            token, installation = None, self._installation(repo)
            try:
                with self._pauses.request(str(installation), "GET" if path == GRAPHQL else method):
                    token = self.token(repo, instead_of=refused)
                    reply = self.http.send(method, path, f"token {token.value}", body, etag)
            except CredentialsError:
                if not token or not waits_s:
                    raise
                wait_s = waits_s.pop(0)
                if time.time() < token.is_new_until:
                    time.sleep(wait_s)
                else:  # revoked, or expired early
                    refused = token
            except (NotFoundError, RefusedError) as error:
                if isinstance(error, FinalRefusalError) or not self._has_moved(repo, installation):
                    raise
            else:
                token.is_new_until = 0
                return reply


def _pruned(content: Any) -> Any:
    if isinstance(content, list):
        return [_pruned(each) for each in content]
    if isinstance(content, dict):
        kept = {key: _pruned(value) for key, value in content.items() if key in _POLLED_KEYS}
        return kept | ({} if "bot:" in (kept.get("body") or "") else {"body": ""})
    return content


def app_jwt(settings: Settings, clock_offset_s: float = 0) -> str:
    path = settings.private_key
    now = int(time.time() + clock_offset_s)
    claims = {"iat": now - 60, "exp": now + 480, "iss": settings.app_id}
    try:
        return jwt.encode(claims, path.read_bytes() if path else b"", algorithm="RS256")
    except (OSError, ValueError, TypeError, AttributeError, jwt.PyJWTError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a private RSA key"
        raise CredentialsError(
            f"The GitHub App's key `{path}` can't be used: {cause}.",
            "Generate a key on the App's settings page and name it in `[github] private_key`.",
        ) from error
