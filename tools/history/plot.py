"""The history as a picture: efficiency over time, and requested against used."""

import math
import textwrap
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tools.common.errors import BotError
from tools.common.units import GIB
from tools.history import waste
from tools.history.filters import Filters
from tools.history.store import HistoryStore
from tools.profile.scales import BLUE, GREEN, INK, ORANGE

_MAX_DOTS = 4000
_MAX_PERIODS = 120
_PERIODS = {"minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_TEXT_SIZE = 9
# Hollow and of different sizes, so that equal values hide none of them.
_LINES = {
    "core": ("CPU", BLUE, "o-", 7),
    "gib": ("memory", GREEN, "s--", 3.5),
    "gpu": ("GPU", INK, "x:", 6),
}
# Requested and used, in SQL.
_PANELS = {
    "CPU (cores)": "cpus, cpus * cpu_efficiency",
    "Memory (GiB)": f"memory_bytes / {GIB}.0, peak_memory_bytes / {GIB}.0",
    "Time (h)": "time_limit_s / 3600.0, elapsed_s / 3600.0",
}


def figure(store: HistoryStore, filters: Filters) -> Figure:
    ended = f"AND {waste.COUNTED} AND NOT {waste.TOO_SHORT}"
    [(count, first, last)] = store.query("count(*), min(at), max(at)", filters, ended)
    if not count:
        raise BotError(
            "There is nothing to draw: no job that matches has ended and was measured.",
            "See with `eessi-bot history jobs` which jobs match.",
        )
    # A hash, not a stride, which could keep step with the jobs' own rhythm.
    sample = f"{ended} ORDER BY id * 2654435761 % 4294967296 LIMIT {_MAX_DOTS}"
    jobs = list(store.query(", ".join(_PANELS.values()), filters, sample))

    result = Figure(figsize=(8, 6.2), layout="constrained")
    [(total,)] = store.query("count(*)", filters, f"AND {waste.COUNTED}")
    counted = f"{total:,} ended job{'s' * (total != 1)}"
    counted += f", {total - count:,} of them too short to be measured" if total > count else ""
    title = "; ".join([counted, *filters.describe()])
    result.suptitle(textwrap.fill(title, 90, max_lines=2), fontsize=11, parse_math=False)
    grid = result.add_gridspec(2)
    upper, lower = result.add_subfigure(grid[0]), result.add_subfigure(grid[1])
    _over_time(upper.subplots(), store, filters, first, last)
    dots = (
        "one dot for each measured job" if len(jobs) == count else f"a sample of {len(jobs):,} jobs"
    )
    lower.suptitle(f"Requested against used: {dots}. Dashed: all of it used.", fontsize=_TEXT_SIZE)
    for at, (axes, name) in enumerate(zip(lower.subplots(1, 3), _PANELS, strict=True)):
        _against(axes, name, [job[2 * at : 2 * at + 2] for job in jobs])
    for axes in result.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#E5E5E5", linewidth=0.6)
        axes.set_axisbelow(True)
        axes.tick_params(labelsize=_TEXT_SIZE)
    return result


def _over_time(
    axes: Axes, store: HistoryStore, filters: Filters, first: int | None, last: int
) -> None:
    if first is None:
        _say(axes, "These jobs have no dates.")
        return
    fitting = (name for name, size in _PERIODS.items() if last - first <= _MAX_PERIODS * size)
    period = next(fitting, "week")
    size = _PERIODS[period]
    midnight = datetime.fromtimestamp(first).replace(hour=0, minute=0, second=0)
    origin = int(midnight.timestamp())
    totals = waste.totals(store, filters, f"(at - {origin}) / {size}")
    numbers = range((first - origin) // size, (last - origin) // size + 2)
    edges = [midnight + timedelta(seconds=number * size) for number in numbers]
    middles: Any = [start + (end - start) / 2 for start, end in pairwise(edges)]
    for unit, (label, colour, style, points) in _LINES.items():
        shares = [waste.efficiency(totals[n], unit) if n in totals else None for n in numbers[:-1]]
        if any(share is not None for share in shares):
            percents = [math.nan if share is None else 100 * share for share in shares]
            axes.plot(middles, percents, style, c=colour, ms=points, mfc="none", lw=1, label=label)
    if not axes.lines:
        _say(axes, "These jobs' usage was not measured.")
        return
    library: Any = dates  # which has no annotations
    locator = library.AutoDateLocator(minticks=3)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(library.ConciseDateFormatter(locator))
    axes.set_xlim(library.date2num(edges[0]), library.date2num(edges[-1]))
    axes.set_ylim(0, max(105, axes.get_ylim()[1]))
    axes.set_ylabel("Used of reserved (%)", fontsize=_TEXT_SIZE)
    axes.set_xlabel(f"Submitted, by {period}; jobs count by their hours", fontsize=_TEXT_SIZE)
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=_TEXT_SIZE
    )


def _against(axes: Axes, name: str, pairs: list[tuple[float | None, float | None]]) -> None:
    known = [(asked, used) for asked, used in pairs if asked and used is not None]
    axes.set_title(f"{name}, {len(known):,} job{'s' * (len(known) != 1)}", fontsize=_TEXT_SIZE)
    if not known:
        _say(axes, "not measured")
        return
    asked = [each for each, _ in known]
    # Idle jobs sit on the floor: a logarithmic scale has no zero.
    floor = min(asked) / 100
    used = [max(each, floor) for _, each in known]
    limits = (min(asked + used) / 1.5, max(asked + used) * 1.5)
    opacity = max(0.12, min(0.8, 60 / len(known)))
    axes.scatter(asked, used, s=10, color=BLUE, alpha=opacity, linewidths=0, zorder=3)
    axes.plot(limits, limits, color=ORANGE, linestyle="--", linewidth=1.3)
    axes.set(xscale="log", yscale="log", xlim=(min(asked) / 1.5, max(asked) * 1.5), ylim=limits)
    for axis, most in ((axes.xaxis, 6), (axes.yaxis, 9)):
        low, high = axis.get_view_interval()
        steps = (1.0,) if high > 30 * low else (1.0, 2.0, 5.0)
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=most * len(steps)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(ticker.NullLocator())
    axes.set_xlabel("requested", fontsize=_TEXT_SIZE)
    axes.set_ylabel("used", fontsize=_TEXT_SIZE)


def _say(axes: Axes, text: str) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, text, ha="center", color="#666666", transform=axes.transAxes)
