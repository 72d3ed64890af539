"""The time that a job needs. Unused time costs little, so the margins are wide."""

import math
from collections.abc import Sequence
from statistics import fmean

from tools.common.units import count, duration
from tools.model import Software
from tools.sizing.arithmetic import percentile, round_up
from tools.sizing.measurements import Measurement, MeasurementIndex
from tools.sizing.similar import similar, time_factor, unfinished

_MINUTE, _HOUR = 60, 3600
_STEPS = ((_HOUR, 5 * _MINUTE), (4 * _HOUR, 15 * _MINUTE), (math.inf, _HOUR))

# Starting a container, fetching sources and packing the result.
OVERHEAD_S = 10 * _MINUTE
_MARGIN, _MARGIN_OVER_BUILDS = 1.5, 1.0
_GUESS_MARGIN = 2
_UNKNOWN_SHARE = 0.95
_DEPENDENCY_SHARE = 0.9
_RETRY, _LAST_RETRY = 2, 4


def time_for(
    history: MeasurementIndex,
    easyconfigs: Sequence[Software],
    node_type: str,
    cores: int | None,
    is_complete: bool,
) -> tuple[int, tuple[str, ...]] | None:
    """The seconds to request and why; None if the site has never finished a build."""
    site = history.of_site(node_type) or history.of_site(None)
    if not site:
        return None
    expected = allowed = 0.0
    is_scaled = False
    unknown: list[Software] = []
    cut_short: list[Measurement] = []
    for software in easyconfigs:
        own = 0.0
        if found := similar(history, software, node_type, _complete):
            longest = max(_scaled(build, cores) for build in found.builds)
            own = longest * (_MARGIN + _MARGIN_OVER_BUILDS / len(found.builds))
            expected += longest
            is_scaled |= longest > max(build.duration_s for build in found.builds)
        else:
            unknown.append(software)
        bounds = unfinished(history, software, node_type, _complete)
        bound = max(bounds, key=lambda build: _scaled(build, cores), default=None)
        if bound and _RETRY * _scaled(bound, cores) > own:
            own = _RETRY * _scaled(bound, cores)
            cut_short.append(bound)
        allowed += own

    parts = []
    if known := len(easyconfigs) - len(unknown):
        what = "Earlier builds" if known == 1 else f"Earlier builds of {known} easyconfigs"
        verb = "would take" if is_scaled else "took"
        parts.append(
            f"{what} {verb} up to {duration(expected)}{' in all' * (known > 1)}"
            + f" on {count(cores or 0, 'core')}" * is_scaled
        )
    if unknown:
        guess = _guess([_scaled(build, cores) for build in site], len(unknown))
        allowed += guess
        who = f"`{unknown[0].name}`" if len(unknown) == 1 else count(len(unknown), "easyconfig")
        parts.append(f"{duration(guess)} is allowed for {who}, with no finished build here")
    if cut_short:
        bound = max(cut_short, key=lambda build: build.duration_s)
        parts.append(
            f"`{bound.software.label}` once stopped unfinished after {duration(bound.duration_s)}"
        )
    room, use = float(OVERHEAD_S), "the job's own work"
    if not is_complete:
        room += _MARGIN * percentile(history.dependency_times(), _DEPENDENCY_SHARE)
        use = f"dependencies and {use}"
    evidence = f"{'; '.join(parts)}.", f"The time includes {duration(room)} for {use}."
    return round_up(allowed + room, _STEPS), evidence


def more_time(failed_s: float, retries_left: int) -> int:
    """The request after a timeout. `retries_left` includes this retry: at 1 it is the last."""
    factor = _LAST_RETRY if retries_left <= 1 else _RETRY
    return round_up(max(failed_s * factor, OVERHEAD_S), _STEPS)


def _complete(build: Measurement) -> bool:
    return build.complete


def _scaled(build: Measurement, cores: int | None) -> float:
    return build.duration_s * time_factor(build, cores)


def _guess(site_durations: Sequence[float], easyconfigs: int) -> float:
    """The time for unknown easyconfigs: one of the site's long builds, and the mean for the
    rest."""
    longest = percentile(site_durations, _UNKNOWN_SHARE)
    return _GUESS_MARGIN * (longest + (easyconfigs - 1) * fmean(site_durations))
