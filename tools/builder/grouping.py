"""Which easyconfigs share a job, and which jobs have time to spare.

Each job that follows another costs a wait in the queue.
"""

import math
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
# The rest is kept for builds that take longer than they did before.
_SLACK_USED = 0.5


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


def slack_of(work: Work, jobs: Sequence[Sequence[str]], wait_s: float, at_once: int) -> list[float]:
    """For each job, the share by which it can take longer. All of them may do so together.

    A job gets what the longest chain through it lacks to the critical path. An easyconfig
    without a duration may take any time: it gives no slack to others, and its chains have none.
    """
    job_of = {name: str(number) for number, job in enumerate(jobs) for name in job}
    needs, least_s, most_s = {}, {}, {}
    for number, job in enumerate(jobs):
        key, known = str(number), [name for name in job if name in work.durations_s]
        needed = {job_of.get(need, key) for name in job for need in work.needs[name]}
        needs[key] = list(needed - {key})
        least_s[key] = wait_s + sum(work.durations_s[name] for name in known)
        most_s[key] = least_s[key] if len(known) == len(job) else math.inf
    critical_s = max(_until_the_end(Work(needs, least_s)).values(), default=0)
    before_s, after_s = _earliest_starts(Work(needs, most_s)), _until_the_end(Work(needs, most_s))
    # Where jobs have to take turns, a slower one holds up the next, even if that does not need it.
    in_turns_s = sum(least_s.values()) / at_once if len(jobs) > at_once else 0
    chains_s = (max(before_s[key] + after_s[key], in_turns_s) for key in needs)
    return [_SLACK_USED * max(0, critical_s / each - 1) if each else 0 for each in chains_s]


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
