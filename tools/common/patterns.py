"""Regular expressions from comments, at a bounded cost."""

import math
from collections.abc import Iterable

import regex

from tools.common.errors import BotError

MAX_LENGTH = 200
MAX_SECONDS = 0.1
# Counted repeats are unrolled when a pattern is compiled, which no time limit covers.
_MAX_REPEATS = 1000


def all_match(patterns: Iterable[str], text: str) -> bool:
    return all(_matches(pattern, text) for pattern in patterns)


def _matches(pattern: str, text: str) -> bool:
    too_costly = BotError(
        f"The pattern `{pattern[:MAX_LENGTH]}` is too costly.",
        f"A pattern may have {MAX_LENGTH} characters and take {MAX_SECONDS} s. Simplify it.",
    )
    if len(pattern) > MAX_LENGTH:
        raise too_costly
    if math.prod(int(n) or 1 for n in regex.findall(r"\{(\d+)", pattern)) > _MAX_REPEATS:
        raise too_costly
    try:
        return regex.search(pattern, text, timeout=MAX_SECONDS) is not None
    except (TimeoutError, MemoryError, RecursionError) as error:
        raise too_costly from error
    except (regex.error, ValueError, KeyError, OverflowError) as error:
        raise BotError(
            f"`{pattern}` is not a regular expression: {error}.",
            "A plain name, or a part of one, is a valid pattern.",
        ) from error
