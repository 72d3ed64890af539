"""Turns a failed HTTP request to any forge into the error that says whether to try again."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from requests.exceptions import ProxyError

from tools.common.certificates import certificate_error
from tools.common.errors import BotError, TemporaryError
from tools.forge.base import (
    CredentialsError,
    FinalRefusalError,
    ForbiddenError,
    NotFoundError,
    RateLimitError,
    RefusedError,
    clock_offset_s,
)


@dataclass(frozen=True)
class Failures:
    """A forge's name, and its hints on what an admin can do about each kind of failure."""

    forge: str
    if_redirected: str
    if_not_found: str
    if_refused: str
    # Where a 403 has one likely cause. Without this hint, a 403 is a refusal like any other.
    if_forbidden: str = ""
    # A 409 says only that another request holds a lock.
    conflicts_pass: bool = False

    def of_reply(
        self, request: str, status: int, headers: Mapping[str, Any], body: str
    ) -> BotError:
        """The error for a reply whose status is not a success. Header names are in lower case."""
        said = _explanation(body)
        message = f"{self.forge} answered {request} with {status}"
        message += f": {said:.500}" if said else "."
        if _is_rate_limit(status, headers, said):
            return rate_limit(message, headers)
        if status >= 500 or (status == 409 and self.conflicts_pass):
            return TemporaryError(message)
        if status < 400:
            return BotError(message, self.if_redirected)
        if status == 401:
            return CredentialsError(message)
        if status in (404, 410):
            return NotFoundError(message, self.if_not_found)
        is_read_only = status == 403 and re.search(r"\b(locked|archived)\b", said)
        if status in (409, 413, 422, 423) or is_read_only:
            return FinalRefusalError(message)
        if status == 403 and self.if_forbidden:
            return ForbiddenError(message, self.if_forbidden)
        return RefusedError(message, self.if_refused)

    def of_no_reply(self, request: str, error: Exception) -> TemporaryError:
        cause = "the proxy failed" if isinstance(error, ProxyError) else type(error).__name__
        unanswered = TemporaryError(f"{self.forge} did not answer {request} ({cause}).")
        return certificate_error(self.forge, error) or unanswered


def rate_limit(message: str, headers: Mapping[str, Any]) -> RateLimitError:
    """The error for a rate limit, with the time to wait if the headers give one."""
    limit = RateLimitError(message)
    if str(headers.get("retry-after", "")).isdigit():
        limit.retry_after_s = max(1.0, float(headers["retry-after"]))
    elif headers.get("x-ratelimit-remaining") == "0" and "x-ratelimit-reset" in headers:
        now = time.time() + clock_offset_s(headers.get("date"))
        limit.retry_after_s = max(1.0, float(headers["x-ratelimit-reset"]) - now)
        limit.is_exact = True
    return limit


def _is_rate_limit(status: int, headers: Mapping[str, Any], said: str) -> bool:
    if status == 429 or "submitted too quickly" in said:
        return True
    asks_to_wait = "retry-after" in headers or "rate limit" in said.lower()
    return asks_to_wait and (status == 403 or status >= 500)


def _explanation(body: str) -> str:
    """The forge's own words for the failure. Empty if the body is not its JSON, as from a proxy."""
    try:
        content = json.loads(body)
        reasons = "; ".join(map(_reason, content.get("errors") or ()))
        # GitLab has `error` for a bad parameter, and `error_description` for a token's scope.
        said = content.get("message") or content.get("error_description") or content["error"]
        return str(said) + (f" ({reasons})" if reasons else "")
    except (ValueError, KeyError, TypeError, AttributeError):
        return ""


def _reason(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error)
    return str(error.get("message") or f"{error.get('field')}: {error.get('code')}")
