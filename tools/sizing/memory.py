"""The memory that one easyconfig needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tools.common.units import GIB, MIB, count, size
from tools.model import Software
from tools.sizing.arithmetic import percentile, round_up
from tools.sizing.measurements import (
    BUILDS_PER_GROUP,
    Measurement,
    MeasurementIndex,
    without_outdated,
)
from tools.sizing.similar import Similar, memory_factor, memory_factors, similar, unfinished

MIN_MEMORY = 256 * MIB
_STEPS = ((4 * GIB, 128 * MIB), (16 * GIB, 256 * MIB), (32 * GIB, 512 * MIB), (math.inf, GIB))

# docs/measurements.md says what these achieve.
_MARGIN = 1.04
_MARGIN_OVER_BUILDS = 0.2
_OTHER_VERSION = 1.1
_COMMON_SHARE, _COMMON_MARGIN = 0.75, 1.25
_ROOM_AT_MOST_TIMES, _ROOM_AT_MOST_BYTES = 4, 4 * GIB
_QUICK_S = 10
_UNKNOWN_SHARE = 0.9
_USUAL_SHARE, _USUAL_FROM_BUILDS = 0.8, 10
_SPIKE_TIMES, _SPIKE_BYTES = 1.4, 5 * GIB
_RETRY, _LAST_RETRY, _RETRY_AT_LEAST = 1.5, 3, 512 * MIB


@dataclass(frozen=True, slots=True)
class Need:
    size_bytes: int
    evidence: tuple[str, ...]


def memory_for(
    history: MeasurementIndex, software: Software, node_type: str, cores: int | None
) -> Need | None:
    """None if neither this software nor the site has a peak that tells anything."""
    found = similar(history, software, node_type, _measured)
    found = found and Similar(without_outdated(found.builds), found.same_version)
    bounds = unfinished(history, software, node_type, _measured)
    need = (
        _from_similar(history, software, node_type, cores, found)
        if found
        else _without_peak(history, software)
    )
    for build in bounds:
        # With nothing else known, an early failure must not lower the site's request.
        if need or build.killed_for_memory:
            bound = _from_unfinished(build, cores)
            if bound.size_bytes > (need.size_bytes if need else 0):
                need = bound
    filled = _latest_if_filled_by_cache(history, software, node_type)
    if filled is None:
        return need
    enough = _from_limit(filled, cores)
    # That limit always caps the request. It is the request if nothing better is known.
    measured = found and (found.same_version or filled.software.version != software.version)
    outgrown = any(build.killed_for_memory for build in bounds)
    if need and measured and not outgrown and need.size_bytes < enough.size_bytes:
        return need
    return enough


def more_memory(
    history: MeasurementIndex,
    software: Software | None,
    node_type: str,
    failed_bytes: int,
    retries_left: int,
) -> int:
    """The request after a kill. `retries_left` includes this retry: at 1 it is the last."""
    last = retries_left <= 1
    own = _peaks(history, software, node_type) if software else []
    # Software that outgrows a guess may be as large as anything that the site has built.
    seen = max([*own, *(history.site_peaks() if last or not own else ())], default=0)
    grown = max(failed_bytes * (_LAST_RETRY if last else _RETRY), failed_bytes + _RETRY_AT_LEAST)
    return _rounded(max(grown, seen * _margin(BUILDS_PER_GROUP)))


def _measured(build: Measurement) -> bool:
    return build.complete and build.reliable_peak is not None


def _ended_between_samples(build: Measurement) -> bool:
    return build.complete and not build.peak_bytes and build.duration_s < _QUICK_S


def _peaks(history: MeasurementIndex, software: Software, node_type: str) -> list[int]:
    groups = (history.of_software(software.name, where) for where in (node_type, None))
    builds = without_outdated([build for group in groups for build in group if _measured(build)])
    return [build.peak_bytes or 0 for build in builds]


def _margin(builds: int) -> float:
    return _MARGIN + _MARGIN_OVER_BUILDS / builds


def _rounded(size_bytes: float) -> int:
    return round_up(max(size_bytes, MIN_MEMORY), _STEPS)


def _common(history: MeasurementIndex) -> float:
    return percentile(history.site_peaks(), _COMMON_SHARE)


def _from_similar(
    history: MeasurementIndex, software: Software, node_type: str, cores: int | None, found: Similar
) -> Need:
    factors = memory_factors(found.builds, cores)
    peaks = [(e.peak_bytes or 0) * factor for e, factor in zip(found.builds, factors, strict=True)]
    peak = _without_spikes(peaks) if found.same_version else max(peaks)
    top = found.builds[peaks.index(peak)]
    own = peak * _margin(len(peaks)) * (1 if found.same_version else _OTHER_VERSION)
    who = f"`{software.label}`" if found.same_version else f"Other versions of `{software.name}`"
    sentence = f"{who} peaked at {size(top.peak_bytes or 0)} in {found.described(node_type)}"
    if factors[peaks.index(peak)] > 1:
        sentence += f", on {count(top.cores or 0, 'core')} where this job has {cores}"
    if spikes := sum(other > peak for other in peaks):
        sentence += f", apart from {spikes} of up to {size(max(peaks))}; those need a retry"
    # Small builds vary most and may bring a dependency, and spare room for them costs little.
    common = _common(history)
    floor = min(common * _COMMON_MARGIN, peak * _ROOM_AT_MOST_TIMES, _ROOM_AT_MOST_BYTES)
    if _rounded(floor) <= _rounded(own):
        return Need(_rounded(own), (f"{sentence}.",))
    room = f"Small builds get extra room, as builds here commonly need up to {size(common)}."
    return Need(_rounded(floor), (f"{sentence}.", room))


def _without_spikes(peaks: Sequence[float]) -> float:
    """The highest peak, unless a retry now and then is far cheaper than always covering it."""
    highest = max(peaks)
    if len(peaks) < _USUAL_FROM_BUILDS:
        return highest
    usual = percentile(peaks, _USUAL_SHARE)
    far_above = max(usual * _SPIKE_TIMES, usual + _SPIKE_BYTES)
    # A spike in the latest build may be the new normal.
    return usual if peaks[-1] <= far_above < highest else highest


def _without_peak(history: MeasurementIndex, software: Software) -> Need | None:
    peaks = history.site_peaks()
    if not peaks:
        return None
    builds = history.of_version(software, None)
    if builds and all(_ended_between_samples(build) for build in builds):
        sentence = f"`{software.label}` was built too quickly for its memory to be measured."
        return Need(_rounded(0), (sentence,))
    most = percentile(peaks, _UNKNOWN_SHARE)
    share = "nine in ten of " if len(peaks) >= 10 else ""
    sentence = (
        f"The memory of `{software.name}` has not been measured here; "
        f"{share}the last {count(len(peaks), 'build')} of other software took up to {size(most)}."
    )
    return Need(_rounded(max(most * _MARGIN, _common(history) * _COMMON_MARGIN)), (sentence,))


def _from_unfinished(build: Measurement, cores: int | None) -> Need:
    if build.killed_for_memory:
        reached, margin = build.limit_bytes or build.peak_bytes or 0, _RETRY
        sentence = f"`{build.software.label}` ran out of memory at {size(reached)} before."
    else:
        reached, margin = build.reliable_peak or 0, _margin(1)
        sentence = f"An unfinished build of `{build.software.label}` reached {size(reached)}."
    wanted = reached * margin * memory_factor(build.cores, cores)
    return Need(_rounded(wanted) if reached else 0, (sentence,))


def _latest_if_filled_by_cache(
    history: MeasurementIndex, software: Software, node_type: str
) -> Measurement | None:
    groups = (
        history.of_version(software, node_type),
        history.of_version(software, None),
        history.of_software(software.name, node_type),
        history.of_software(software.name, None),
    )
    reliable = (
        build
        for group in groups
        for build in reversed(group)
        if build.killed_for_memory or (build.complete and build.peak_bytes)
    )
    latest = next(reliable, None)
    return latest if latest and latest.complete and latest.filled_by_cache else None


def _from_limit(build: Measurement, cores: int | None) -> Need:
    """No margin and no rounding: page cache would fill those too, build after build."""
    limit, factor = build.limit_bytes or 0, memory_factor(build.cores, cores)
    sentence = (
        f"`{build.software.label}` fitted in {size(limit)} before; "
        "page cache filled that, so it may need less."
    )
    return Need(limit if factor == 1 else _rounded(limit * factor), (sentence,))
