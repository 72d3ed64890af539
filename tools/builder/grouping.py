"""Which easyconfigs share a job. Each job that follows another costs a wait in the queue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

# A shorter wait is mostly Slurm's own pace, and not worth sizing jobs less exactly.
SHORT_WAIT_S = 30
# For an easyconfig that was never built here.
GUESSED_S = 300
# More jobs are sized better, and fail or are retried alone, so they may take this much longer.
_TOLERANCE = 1.1
_BANDS = (32, 16, 8, 6, 4, 3, 2, 1)


@dataclass(frozen=True)
class Work:
    """Dependencies come first. A need that is not listed counts as built."""

    needs: Mapping[str, Sequence[str]]
    durations_s: Mapping[str, float]


def groups(work: Work, wait_s: float) -> list[list[str]]:
    """Each is built in its order, and needs only groups before it."""
    starts = _earliest_starts(work)
    names = sorted(work.needs, key=starts.__getitem__)
    candidates = [[[name] for name in names]]
    if wait_s < SHORT_WAIT_S or not names:
        # The longest chain decides when all is done, so its jobs go first.
        return [
            [name]
            for name in sorted(work.needs, key=_until_the_end(work).__getitem__, reverse=True)
        ]
    span_s = max(starts[name] + work.durations_s[name] for name in names) + 1
    # Time is cut into bands, and each goes into that of its start, its middle or its end.
    for bands, share in product(_BANDS, (0, 0.5, 1)):
        moments = {name: starts[name] + share * work.durations_s[name] for name in names}
        band = {name: int(moments[name] / span_s * bands) for name in names}
        candidates.append(_connected(work, sorted(names, key=band.__getitem__), band))
    times = [makespan(work, each, wait_s) for each in candidates]
    fast_enough = (
        c for c, t in zip(candidates, times, strict=True) if t <= _TOLERANCE * min(times)
    )
    return max(fast_enough, key=len)


def is_one_job_sooner(work: Work, wait_s: float) -> bool:
    """Than a job that finds out what is missing, and then a graph."""
    if wait_s < SHORT_WAIT_S:
        return False
    as_graph_s = wait_s + makespan(work, groups(work, wait_s), wait_s)
    return as_graph_s > _TOLERANCE * (wait_s + sum(work.durations_s.values()))


def makespan(work: Work, jobs: Sequence[Sequence[str]], wait_s: float) -> float:
    ends: dict[str, float] = {}
    for job in jobs:
        ready = max((ends.get(need, 0) for name in job for need in work.needs[name]), default=0)
        ends |= dict.fromkeys(job, ready + wait_s + sum(work.durations_s[name] for name in job))
    return max(ends.values(), default=0)


def _earliest_starts(work: Work) -> dict[str, float]:
    starts: dict[str, float] = {}
    for name, needs in work.needs.items():
        ends = (starts[need] + work.durations_s[need] for need in needs if need in starts)
        starts[name] = max(ends, default=0)
    return starts


def _until_the_end(work: Work) -> dict[str, float]:
    """For each, the time of the longest chain that begins with it."""
    times = dict.fromkeys(work.needs, 0.0)
    for name in reversed(list(work.needs)):
        times[name] += work.durations_s[name]
        for need in filter(times.__contains__, work.needs[name]):
            times[need] = max(times[need], times[name])
    return times


def _connected(work: Work, names: Sequence[str], band: Mapping[str, int]) -> list[list[str]]:
    """Those in one band of time that need each other. Other edges lead to later bands only."""
    leader = {name: name for name in names}

    def find(name: str) -> str:
        while leader[name] != name:
            leader[name] = leader[leader[name]]
            name = leader[name]
        return name

    for name in names:
        for need in work.needs[name]:
            if band.get(need) == band[name]:
                leader[find(name)] = find(need)
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(find(name), []).append(name)
    return list(found.values())
