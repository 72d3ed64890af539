"""One request to GitHub, sent through PyGithub."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

import requests

from tools.common import meters
from tools.common.certificates import trusted_authorities
from tools.config.sections import GitHub as Settings
from tools.forge.base import (
    RefusedError,
    clock_offset_s,
)
from tools.forge.failures import Failures, rate_limit

if TYPE_CHECKING:
    from github.Requester import Requester

API_VERSION = "2022-11-28"
GRAPHQL = "/graphql"
_MAX_REDIRECTS = 3
_FAILURES = Failures(
    "GitHub",
    if_redirected="Check `api_url`.",
    if_not_found="Check that the App is installed on the repository.",
    if_refused="`eessi-bot doctor` checks the App's permissions.",
)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, Any]
    content: Any


class Http:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings, self._per_thread = settings, threading.local()
        self.clock_offset_s = 0.0

    def send(
        self, method: str, path: str, authorization: str, body: object = None, etag: str = ""
    ) -> Reply:
        headers = {
            "Authorization": authorization,
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": API_VERSION,
        } | ({"If-None-Match": etag} if etag else {})
        requester, api_url = self._requester(), self._settings().api_url.rstrip("/") + "/"
        url, request = requester.graphql_url if path == GRAPHQL else path, f"`{method} {path}`"
        try:
            for _ in range(_MAX_REDIRECTS):
                status, answer, text = requester.requestJson(method, url, None, headers, body)
                # PyGithub follows a renamed repository's 301, but not the 307 for a write.
                url = urljoin(api_url, answer.get("location", ""))
                if status not in (302, 307, 308) or not url.startswith(api_url):
                    break
            content = json.loads(text) if text and status < 300 else None
        except (requests.RequestException, json.JSONDecodeError) as error:
            raise _FAILURES.of_no_reply(request, error) from error
        except RuntimeError as error:  # PyGithub's, for a redirect that leaves the server
            raise RefusedError(f"{error}.", _FAILURES.if_redirected) from error
        _note_rate_limit(path, authorization, answer)
        if status < 500:  # those may come from a proxy
            self.clock_offset_s = clock_offset_s(answer.get("date"))
        if status >= 300 and status != 304:
            raise _FAILURES.of_reply(request, status, answer, text)
        errors = (content or {}).get("errors", ()) if path == GRAPHQL else ()
        if any(each.get("type") in ("RATE_LIMIT", "RATE_LIMITED") for each in errors):
            raise rate_limit("GitHub's rate limit for GraphQL is reached.", answer)
        return Reply(status, answer, content)

    def _requester(self) -> "Requester":
        """One for each thread, since a shared one can swap replies. It never retries, since
        that would repeat a POST; and never waits, since the publisher sets the pace."""
        from github import Github  # 6 MB, which a job manager that doesn't publish can do without

        settings = self._settings()
        if getattr(self._per_thread, "settings", None) is not settings:
            self._per_thread.settings = settings
            self._per_thread.requester = Github(
                base_url=settings.api_url.rstrip("/"),
                timeout=max(1, round(settings.api_timeout)),
                user_agent="eessi-bot",
                verify=trusted_authorities() or True,
                retry=None,
                seconds_between_requests=None,
                seconds_between_writes=None,
            ).requester
        requester: Requester = self._per_thread.requester
        return requester


def _note_rate_limit(path: str, authorization: str, headers: Mapping[str, Any]) -> None:
    """Each owner's installation has a limit of its own."""
    remaining = str(headers.get("x-ratelimit-remaining", ""))
    if remaining.isdecimal() and path.startswith("/repos/") and authorization.startswith("token"):
        meters.gauge("rate_limit_remaining", int(remaining), owner=path.split("/")[2])
