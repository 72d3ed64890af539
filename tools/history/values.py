"""Times, sizes and lists as people type them in a filter. Nonsense raises ValueError."""

import re
import time
from collections.abc import Iterable
from datetime import date, datetime, timedelta

from tools.slurm.sacct import cells

Moment = str | float | date | timedelta
Duration = str | float | timedelta
Names = str | int | Iterable[str | int]

_SECONDS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)([wdhms])")
_DAYS_AGO = {"today": 0, "yesterday": 1}
# The comma in `c[01,07]` or `12_[1,5]` separates nothing.
_COMMA = re.compile(r",(?![^\[]*\])")


def moment(value: Moment, *, end_of_day: bool = False) -> int:
    """Unix time. A bare date is local, and stands for the day's first or last second."""
    try:
        if isinstance(value, str):
            value = _read_moment(value.strip())
        if isinstance(value, timedelta):
            return int(time.time() - abs(value.total_seconds()))
        if isinstance(value, datetime):
            return int(value.timestamp())
        if isinstance(value, date):
            clock = datetime.max.time() if end_of_day else datetime.min.time()
            return int(datetime.combine(value, clock).timestamp())
        return int(datetime.fromtimestamp(value).timestamp())
    except (ValueError, OverflowError, OSError):
        raise ValueError("a time such as `2026-01-31`, `2026-01-31T14:00` or `7d`") from None


def _read_moment(text: str) -> float | date:
    word = text.lower()
    if word in _DAYS_AGO:
        return date.today() - timedelta(_DAYS_AGO[word])
    if word == "now":
        return time.time()
    if word[-1:] in _SECONDS:
        return time.time() - duration(word)
    return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)


def duration(value: Duration) -> float:
    """Seconds. Text needs a unit, since a bare number means minutes to Slurm."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, str):
        return float(value)
    text = value.lower().replace(" ", "").replace("min", "m")
    if text == "0" or (text and not _PART.sub("", text)):
        return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if re.fullmatch(r"([0-9]{1,9}-)?[0-9]{1,9}:[0-9]{2}:[0-9]{2}", text):
        return cells.duration(text) or 0
    raise ValueError("a duration such as `90s`, `1h30m`, `2d` or `01:30:00`")


def size(value: str | float) -> float:
    """Bytes. Text needs a unit, since tools disagree about a bare number."""
    if not isinstance(value, str):
        return float(value)
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([KMGT])(?:I?B)?|0", value.upper()):
        return float(cells.amount("".join(match.groups(""))) or 0)
    raise ValueError("a size such as `500M` or `4G`")


def share(value: str | float) -> float:
    """A fraction. Text above 1 needs its `%`: `50` is hardly meant as 5000 %."""
    if not isinstance(value, str):
        return float(value)
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) ?(%?)", value)
    if match and (match[2] or float(match[1]) <= 1):
        return float(match[1]) / (100 if match[2] else 1)
    raise ValueError("a share such as `50%` or `0.5`")


def count(value: str | int) -> int:
    if re.fullmatch(r"[0-9]{1,15}", str(value)):
        return int(value)
    raise ValueError("a whole number")


def names(value: Names) -> list[str]:
    given = [value] if isinstance(value, str | int) else value
    found = [name.strip() for each in given for name in _COMMA.split(str(each)) if name.strip()]
    # Bytes from the command line that are not UTF-8 are stored as an import decodes them.
    return [name.encode(errors="surrogateescape").decode(errors="replace") for name in found]
