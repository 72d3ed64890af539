"""Copies jobs from sacct into the history, a day at a time."""

import getpass
import time
from collections.abc import Callable, Iterator, Sequence

from tools.history.store import HistoryStore
from tools.slurm.client import Client
from tools.slurm.outcome import log_fields, with_outcomes

DAY_S = 86400
# Accounting lags behind the controller, so each run asks again about the end of the last.
OVERLAP_S = 90 * 60
_TIMEOUT_S = 900


def selection(
    all_users: bool = False,
    users: Sequence[str] = (),
    accounts: Sequence[str] = (),
    clusters: Sequence[str] = (),
) -> list[str]:
    """sacct's options; by default for the caller's own jobs. Their order never varies."""
    if not (all_users or users or accounts):
        users = [getpass.getuser()]
    chosen = {"user": users, "accounts": accounts, "clusters": clusters}
    options = [f"--{name}={','.join(sorted(names))}" for name, names in chosen.items() if names]
    return options if users else ["--allusers", *options]


def collect(
    store: HistoryStore,
    slurm: Client,
    options: Sequence[str],
    *,
    since: int | None = None,
    extra_fields: Sequence[str] = (),
    on_problem: Callable[[int, str], None] | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> int:
    """Catch up with the present, then go back to `since`. Gives the number of records read.

    The span that is done is stored after each window, so a run that is cut off loses one at most.
    """
    source, now, total = " ".join(options), int(time.time()), 0
    first, last = store.collected(source) or (now, now)
    if since is None:
        since = now - DAY_S if first == now else first
    windows = list(_windows(since, first, min(last, now), now))
    for done, (start, end) in enumerate(windows):
        on_progress(done, len(windows))
        records = slurm.records(
            *options,
            # sacct takes local time, which is an hour out when the clocks have just gone back.
            since=start - 3600 if _is_ambiguous(start) else start,
            until=None if end == now else end + 3600 if _is_ambiguous(end) else end,
            extra_fields=[*extra_fields, *log_fields(slurm)],
            timeout_s=_TIMEOUT_S,
            on_problem=on_problem,
        )
        total += store.add(slurm.with_cache_noted(with_outcomes(slurm, records, extra_fields)))
        first, last = min(first, start), max(min(last, now), end)
        store.mark_collected(source, first, last)
    return total


def _windows(since: int, first: int, last: int, now: int) -> Iterator[tuple[int, int]]:
    for start in range(last - OVERLAP_S, now, DAY_S):
        yield start, min(start + DAY_S, now)
    for end in range(min(first, last - OVERLAP_S), since, -DAY_S):
        yield max(end - DAY_S, since), end


def _is_ambiguous(moment: int) -> bool:
    return time.localtime(moment - 3600).tm_gmtoff != time.localtime(moment + 3600).tm_gmtoff
