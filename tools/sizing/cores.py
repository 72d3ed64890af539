"""The fewest cores that cost a job little time.

A build that had few cores can't show that it would use more. So only a build that had all the
cores, or twice what it needed, counts as evidence. The others can only speak for more cores.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from statistics import median

from tools.common.units import count, percent
from tools.model import Software
from tools.model.cores import TOLERATED_DELAY, FewerCores, slowdown_on
from tools.sizing.measurements import Measurement, MeasurementIndex
from tools.sizing.similar import time_factor

_LATEST = 3
# Then one gets all the cores again, since the easyconfig may have become parallel.
_LIMITED_IN_A_ROW = 4
_VERSIONS_THAT_AGREE = 2
# A job holds its memory for longer too, so slack is used only for a clear saving.
_MAX_SLOWDOWN, _MIN_SAVING = 2, 0.2
# Builds vary by less than this without any reason.
_UNEXPECTED_TIMES, _UNEXPECTED_S = 1.15, 10


@dataclass(frozen=True)
class _Evidence:
    builds: Sequence[Measurement]
    is_same_version: bool = True
    # So many cores have cost more time than these builds promise.
    too_few: int = 0

    @property
    def duration_s(self) -> float:
        return median(build.duration_s for build in self.builds)

    def slowdown(self, cores: int) -> float:
        # A new version gets twice what the others needed, so that it can show that it needs more.
        counted = cores if self.is_same_version else cores // 2
        if not counted or cores <= self.too_few:
            return math.inf
        return max(time_factor(build, counted) for build in self.builds)


def fewer_cores(
    history: MeasurementIndex,
    easyconfigs: Sequence[Software],
    node_type: str,
    all_cores: int,
    choices: Sequence[int],
    slack: float = 0,
) -> FewerCores | None:
    """For a job that builds these one after the other. None if it should keep `all_cores`.

    `slack` is the share by which it can take longer without delaying anything.
    """
    found = [_evidence(history, software, node_type, all_cores) for software in easyconfigs]
    known = [each for each in found if each]
    total_s = sum(each.duration_s for each in known)
    if len(known) < len(found) or not total_s:
        return None
    allowed = min(1 + TOLERATED_DELAY + slack, _MAX_SLOWDOWN)
    for cores in sorted(choices):
        slowdown = sum(each.duration_s * each.slowdown(cores) for each in known) / total_s
        if slowdown <= allowed and cores * slowdown <= (1 - _MIN_SAVING) * all_cores:
            told = _explained(easyconfigs, known, cores, all_cores, slowdown)
            return FewerCores(cores, all_cores, slowdown, told)
    return None


def time_on_all_cores(
    history: MeasurementIndex, software: Software, node_type: str, all_cores: int
) -> float | None:
    """The usual time of this very version, if a build has shown it."""
    builds = _latest_unlimited(history, software, node_type, all_cores)
    return _Evidence(builds).duration_s if builds else None


def _evidence(
    history: MeasurementIndex, software: Software, node_type: str, all_cores: int
) -> _Evidence | None:
    here, anywhere = (history.of_version(software, where) for where in (node_type, None))
    if _failed_on_fewer([*here, *anywhere], all_cores):
        return None
    builds = _latest_unlimited(history, software, node_type, all_cores)
    if not builds:
        is_new = not any(build.complete for build in anywhere)
        return _of_other_versions(history, software, all_cores) if is_new else None
    limited = [each for each in here if each.complete and _cores(each) < all_cores]
    latest_on_all = builds[-1].job if _cores(builds[-1]) >= all_cores else 0
    if sum(each.job > latest_on_all for each in limited) >= _LIMITED_IN_A_ROW:
        return None
    slow = (_cores(each) for each in limited if _was_unexpectedly_slow(each, builds))
    return _Evidence(builds, too_few=max(slow, default=0))


def _of_other_versions(
    history: MeasurementIndex, software: Software, all_cores: int
) -> _Evidence | None:
    """The latest versions must all have shown what they need."""
    others = history.of_software(software.name, None)
    others = [each for each in others if each.software.suffix == software.suffix]
    newest_first = (each.software.version for each in reversed(others) if each.complete)
    versions = list(dict.fromkeys(newest_first))[:_LATEST]
    shown = {each.software.version: each for each in others if _was_unlimited(each, all_cores)}
    if len(versions) < _VERSIONS_THAT_AGREE or not shown.keys() >= set(versions):
        return None
    if _failed_on_fewer(others, all_cores):
        return None
    return _Evidence([shown[version] for version in versions], is_same_version=False)


def _latest_unlimited(
    history: MeasurementIndex, software: Software, node_type: str, all_cores: int
) -> list[Measurement]:
    """Those with all the cores go first, or each small delay would be the base for the next."""
    for least, where in product((all_cores, 0), (node_type, None)):
        enough = (each for each in history.of_version(software, where) if _cores(each) >= least)
        if builds := [each for each in enough if _was_unlimited(each, all_cores)]:
            return ([each for each in builds if each.slowdowns] or builds)[-_LATEST:]
    return []


def _cores(build: Measurement) -> int:
    return build.cores or 0


def _was_unlimited(build: Measurement, all_cores: int) -> bool:
    had = _cores(build)
    if not build.complete or build.shared_cores:
        return False
    if had >= all_cores:
        return True
    has_shape = had >= 2 and bool(build.slowdowns)
    return has_shape and slowdown_on(build.slowdowns, had // 2) <= 1 + TOLERATED_DELAY


def _failed_on_fewer(builds: Sequence[Measurement], all_cores: int) -> bool:
    """Its tests may need a slot for each MPI process, which no profile shows."""
    failed = (each for each in builds if not each.finished and not each.killed_for_memory)
    return any(each.had_fewer_cores and _cores(each) < all_cores for each in failed)


def _was_unexpectedly_slow(build: Measurement, unlimited: Sequence[Measurement]) -> bool:
    """Bursts that are briefer than a sample need more cores than a profile shows."""
    expected = [
        each.duration_s * time_factor(each, build.cores)
        for each in unlimited
        if (each.software, each.node_type) == (build.software, build.node_type)
    ]
    return bool(expected) and build.duration_s > _UNEXPECTED_TIMES * max(expected) + _UNEXPECTED_S


def _explained(
    easyconfigs: Sequence[Software],
    known: Sequence[_Evidence],
    cores: int,
    all_cores: int,
    slowdown: float,
) -> str:
    fewer = f"{count(cores, 'core')} instead of {all_cores}"
    if len(known) == 1 and not known[0].is_same_version:
        return (
            f"Other versions of `{easyconfigs[0].name}` needed at most {count(cores // 2, 'core')}."
            f" A new version may need more, so the choice is {fewer}."
        )
    who = f"`{easyconfigs[0].label}`" if len(known) == 1 else f"these {len(known)} easyconfigs"
    longer = "no longer" if slowdown < 1.01 else f"about {percent(slowdown - 1)} longer"
    told = f"Earlier builds show that {who} would take {longer} on {fewer}."
    if slowdown > 1 + TOLERATED_DELAY:
        told += " Other jobs of this build take longer anyway."
    return told
