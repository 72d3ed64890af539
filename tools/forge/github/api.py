"""Requests to GitHub as an App: tokens, and what each kind of failure means."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import jwt
import requests

from tools.common import meters
from tools.common.errors import BotError, TemporaryError
from tools.config.sections import GitHub as Settings
from tools.forge.base import NotFoundError, RefusedError, clock_offset_s
from tools.forge.rest import refusal

if TYPE_CHECKING:
    from github import Github

_RENEW_EARLY_S = 300
PAGE_SIZE = 100
_REMEMBERED_ANSWERS = 1000
# Of a polled list only these are kept, since a page of pull requests has megabytes.
_POLLED_KEYS = {
    *("id", "number", "user", "login", "body", "html_url", "created_at", "updated_at", "closed_at"),
    *(
        "head",
        "sha",
        "labels",
        "label",
        "name",
        "event",
        "actor",
        "repositories",
        "full_name",
        "archived",
    ),
}
_MAX_PAGES = 50


class UnauthorizedError(BotError):
    pass


@dataclass(frozen=True)
class Token:
    value: str
    expires_at: float
    permissions: Mapping[str, str]


class GitHubApi:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._per_thread = threading.local()
        self._token_lock = threading.Lock()
        # By path: the ETag and the content of the last answer.
        self._polled: dict[str, tuple[str, Any]] = {}
        self.clock_offset_s = 0.0
        self._installations: dict[str, int] = {}
        self._tokens: dict[tuple[Settings, str], Token] = {}

    def as_app(self, method: str, path: str) -> Any:
        return self._request(method, path, f"Bearer {app_jwt(self._settings())}")

    def in_repo(self, repo: str, method: str, path: str, body: object = None) -> Any:
        """A request under `/repos/OWNER/NAME`, as the App's installation there."""
        return self._as_installation(
            repo, partial(self._request, method, f"/repos/{repo}{path}", body=body)
        )

    def poll(self, repo: str, path: str) -> Any:
        """A conditional GET, which costs no rate limit while the answer stays the same."""
        return self._as_installation(repo, partial(self._get_if_changed, path))

    def pages(self, repo: str, path: str, *, polled: bool = False) -> Iterator[Any]:
        for page in range(1, _MAX_PAGES + 1):
            query = f"{path}{'&' if '?' in path else '?'}per_page={PAGE_SIZE}&page={page}"
            items = (
                self.poll(repo, f"/repos/{repo}{query}")
                if polled
                else self.in_repo(repo, "GET", query)
            )
            yield from items
            if len(items) < PAGE_SIZE:
                return

    def token(self, repo: str, *, renew: bool = False) -> Token:
        """An installation belongs to an account, and so serves all of an owner's repositories."""
        settings, owner = self._settings(), repo.partition("/")[0]
        with self._token_lock:
            token = self._tokens.get((settings, owner))
            if renew or token is None or token.expires_at - time.time() < _RENEW_EARLY_S:
                installation = (
                    settings.installation_id
                    or self._installations.get(owner)
                    or self.as_app("GET", f"/repos/{repo}/installation")["id"]
                )
                issued = self.as_app("POST", f"/app/installations/{installation}/access_tokens")
                expires_at = datetime.fromisoformat(issued["expires_at"]).timestamp()
                token = Token(issued["token"], expires_at, issued.get("permissions", {}))
                self._tokens[settings, owner] = token
            return token

    def owners(self) -> list[str]:
        """The accounts that have installed the App, or the one that app.cfg names."""
        only = self._settings().installation_id
        self._installations = {
            each["account"]["login"]: each["id"]
            for each in self.as_app("GET", f"/app/installations?per_page={PAGE_SIZE}")
            if only in (None, each["id"]) and not each.get("suspended_at")
            if "login" in (each["account"] or {})
        }
        return list(self._installations)

    def _as_installation(self, repo: str, send: Callable[[str], Any]) -> Any:
        try:
            return send(f"token {self.token(repo).value}")
        except UnauthorizedError:
            # Revoked or expired early. Nothing was carried out, so even a write can be repeated.
            return send(f"token {self.token(repo, renew=True).value}")

    def _get_if_changed(self, path: str, authorization: str) -> Any:
        # Installations share some paths, and a token tells them apart.
        key = path if path.startswith("/repos/") else f"{path} {authorization}"
        etag, content = self._polled.pop(key, ("", None))
        status, headers, fresh = self._send("GET", path, authorization, etag=etag)
        if status != 304:
            etag, content = headers.get("etag", ""), _pruned(fresh)
        self._polled[key] = etag, content
        if len(self._polled) > _REMEMBERED_ANSWERS:
            del self._polled[next(iter(self._polled))]
        return content

    def _request(self, method: str, path: str, authorization: str, body: object = None) -> Any:
        return self._send(method, path, authorization, body)[2]

    def _send(
        self, method: str, path: str, authorization: str, body: object = None, etag: str = ""
    ) -> tuple[int, Mapping[str, Any], Any]:
        headers = {"Authorization": authorization, "Accept": "application/vnd.github+json"}
        if etag:
            headers["If-None-Match"] = etag
        try:
            status, reply_headers, reply = self._client().requester.requestJson(
                method, path, headers=headers, input=body
            )
            content = json.loads(reply) if reply and status < 300 else None
        except (requests.RequestException, json.JSONDecodeError) as error:
            cause = type(error).__name__
            raise TemporaryError(f"GitHub did not answer `{method} {path}` ({cause}).") from error
        _note_rate_limit(path, authorization, reply_headers)
        if status >= 300 and status != 304:
            raise _failure(f"`{method} {path}`", status, reply_headers, reply)
        self.clock_offset_s = clock_offset_s(reply_headers.get("date"))
        return status, reply_headers, content

    def _client(self) -> "Github":
        """One client per thread, since a shared one can swap replies. It never retries, since
        that would repeat a POST; and never waits, since the publisher sets the pace."""
        from github import Github  # 6 MB, which a job manager that doesn't publish can do without

        settings = self._settings()
        if getattr(self._per_thread, "settings", None) is not settings:
            self._per_thread.settings = settings
            self._per_thread.client = Github(
                base_url=settings.api_url.rstrip("/"),
                timeout=max(1, round(settings.api_timeout)),
                user_agent="eessi-bot",
                retry=None,
                seconds_between_requests=None,
                seconds_between_writes=None,
            )
        client: Github = self._per_thread.client
        return client


def _note_rate_limit(path: str, authorization: str, headers: Mapping[str, Any]) -> None:
    """Each owner's installation has a limit of its own."""
    remaining = str(headers.get("x-ratelimit-remaining", ""))
    if remaining.isdecimal() and path.startswith("/repos/") and authorization.startswith("token"):
        meters.gauge("rate_limit_remaining", int(remaining), owner=path.split("/")[2])


def _pruned(content: Any) -> Any:
    if isinstance(content, list):
        return [_pruned(each) for each in content]
    if isinstance(content, dict):
        kept = {key: _pruned(value) for key, value in content.items() if key in _POLLED_KEYS}
        return kept | ({} if "bot:" in (kept.get("body") or "") else {"body": ""})
    return content


def app_jwt(settings: Settings) -> str:
    path = settings.private_key
    now = int(time.time())
    claims = {"iat": now - 60, "exp": now + 480, "iss": settings.app_id}
    try:
        return jwt.encode(claims, path.read_bytes() if path else b"", algorithm="RS256")
    except (OSError, ValueError, TypeError, AttributeError, jwt.PyJWTError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a private RSA key"
        raise BotError(
            f"The GitHub App's key `{path}` can't be used: {cause}.",
            "Generate a key on the App's settings page and name it in `[github] private_key`.",
        ) from error


def _failure(request: str, status: int, headers: Mapping[str, Any], reply: str) -> BotError:
    message = refusal("GitHub", request, status, reply)
    is_limit = "retry-after" in headers or "rate limit" in message.lower()
    if status == 429 or (status == 403 and is_limit):
        limited = TemporaryError(message)
        limited.retry_after_s = _wait_asked_for(headers)
        return limited
    if status >= 500:
        return TemporaryError(message)
    if status == 401:
        return UnauthorizedError(message, "Check `app_id`, `private_key` and this host's clock.")
    if status in (404, 410):
        return NotFoundError(message, "Check that the App is installed on the repository.")
    return RefusedError(message, "`eessi-bot doctor` checks the App's permissions.")


def _wait_asked_for(headers: Mapping[str, Any]) -> float:
    if str(headers.get("retry-after", "")).isdigit():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and "x-ratelimit-reset" in headers:
        return max(1.0, float(headers["x-ratelimit-reset"]) - time.time())
    return 60.0
