import pytest

from tools.common.errors import BotError, TemporaryError
from tools.forge.base import (
    CredentialsError,
    FinalRefusalError,
    ForbiddenError,
    NotFoundError,
    RateLimitError,
    RefusedError,
)
from tools.forge.failures import Failures

FAILURES = Failures("Forge", "redirected", "not found", "refused", "forbidden")


@pytest.mark.parametrize(
    ("status", "body", "kind", "hint"),
    [
        (301, "", BotError, "redirected"),
        (400, "[]", RefusedError, "refused"),
        (401, "", CredentialsError, ""),
        (403, "", ForbiddenError, "forbidden"),
        (403, '{"message": "The issue is locked"}', FinalRefusalError, ""),
        (403, '{"message": "API rate limit exceeded"}', RateLimitError, ""),
        (404, "", NotFoundError, "not found"),
        (422, "", FinalRefusalError, ""),
        (502, "<html>", TemporaryError, ""),
    ],
)
def test_a_reply_becomes_the_error_for_its_cause(status, body, kind, hint):
    error = FAILURES.of_reply("`GET /repos/a/archived`", status, {}, body)
    assert (type(error), error.hint) == (kind, hint)


@pytest.mark.parametrize("status", [403, 429, 503])
def test_the_bot_waits_as_long_as_the_forge_asks(status):
    error = FAILURES.of_reply("`GET /`", status, {"retry-after": "7"}, "")
    assert (type(error), error.retry_after_s) == (RateLimitError, 7)
