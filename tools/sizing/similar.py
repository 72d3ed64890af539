"""Which earlier builds speak for an easyconfig, and how they carry over to other core counts."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tools.common.units import count
from tools.model import Software
from tools.model.cores import slowdown_on
from tools.sizing.measurements import Measurement, MeasurementIndex

_ENOUGH = 3
# EasyBuild's default for --max-parallel: further cores change nothing.
_MAX_PARALLEL = 16

Filter = Callable[[Measurement], bool]


@dataclass(frozen=True, slots=True)
class Similar:
    """Earlier builds, all of the version asked for or all of others. The closest are last."""

    builds: list[Measurement]
    same_version: bool

    def described(self, node_type: str) -> str:
        here = sum(build.node_type == node_type for build in self.builds)
        builds = count(len(self.builds), "earlier build")
        if here == len(self.builds):
            return f"{builds} on this node type"
        if here:
            return f"{builds} on this and other node types"
        return f"{builds} on {'other node types' if len(self.builds) > 1 else 'another node type'}"


def similar(
    history: MeasurementIndex, software: Software, node_type: str, usable: Filter
) -> Similar | None:
    """The latest usable builds, from ever wider groups until there are enough of them."""
    same_version = (
        history.of_easyconfig(software, node_type),
        history.of_version(software, node_type),
        history.of_version(software, None),
    )
    if builds := _gather(same_version, usable):
        return Similar(builds, same_version=True)
    if builds := _gather(_any_version(history, software, node_type), usable):
        return Similar(builds, same_version=False)
    return None


def unfinished(
    history: MeasurementIndex, software: Software, node_type: str, usable: Filter
) -> list[Measurement]:
    """The lower bounds that no later usable build has replaced."""
    groups = [history.of_version(software, node_type), history.of_version(software, None)]
    if not any(map(usable, reversed(groups[1]))):
        groups += _any_version(history, software, node_type)
    bounds = []
    for group in groups:
        for build in reversed(group):
            if usable(build):
                break
            if not build.complete:
                bounds.append(build)
    return bounds


def memory_factor(then: int | None, now: int | None) -> float:
    """Compilers run side by side but linkers alone: between no growth and proportional growth."""
    return math.sqrt(_parallel_gain(then, now))


def memory_factors(builds: Sequence[Measurement], cores: int | None) -> list[float]:
    """One that sizing gave fewer cores needs no guess, if another has had all of them."""
    factors = [memory_factor(build.cores, cores) for build in builds]
    measured = {each.software for each, its in zip(builds, factors, strict=True) if its == 1}
    return [
        1 if build.had_fewer_cores and build.software in measured else factor
        for build, factor in zip(builds, factors, strict=True)
    ]


def time_factor(build: Measurement, cores: int | None) -> float:
    """Fewer cores slow a build as its profile says, or else in proportion. More may not help."""
    if not (build.slowdowns and cores and build.cores and cores < build.cores):
        return _parallel_gain(cores, build.cores)
    return min(slowdown_on(build.slowdowns, cores), build.cores / cores)


def _any_version(
    history: MeasurementIndex, software: Software, node_type: str
) -> list[Sequence[Measurement]]:
    return [history.of_software(software.name, where) for where in (node_type, None)]


def _gather(groups: Iterable[Sequence[Measurement]], usable: Filter) -> list[Measurement]:
    # The groups overlap, and two builds may have equal numbers.
    found: dict[int, Measurement] = {}
    for group in groups:
        wider = {id(build): build for build in group if id(build) not in found and usable(build)}
        found = wider | found
        if len(found) >= _ENOUGH:
            break
    return list(found.values())


def _parallel_gain(fewer: int | None, more: int | None) -> float:
    if not fewer or not more:
        return 1
    return max(1, min(more, _MAX_PARALLEL) / min(fewer, _MAX_PARALLEL))
