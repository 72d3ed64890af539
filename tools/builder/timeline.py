"""When each easyconfig of a graph was built, and the chain that decided how long it all took."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tools.model import Installation
from tools.profile.scales import BLUE, ORANGE, label, time_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BARS = 40
_MAX_NAME = 30
_KINDS = {
    "critical path": (BLUE, "active"),
    "other": ("#B8C4CE", "done"),
    "failed": (ORANGE, "crit"),
}


@dataclass(frozen=True)
class Bar:
    name: str
    start: float
    end: float
    has_failed: bool
    is_critical: bool

    @property
    def kind(self) -> str:
        return "failed" if self.has_failed else "critical path" if self.is_critical else "other"


def critical_path(installations: Sequence[Installation]) -> set[str]:
    """Back from the last to end, each time to the latest that it had to wait for."""
    timed = [(each, each.usage) for each in installations if each.usage and each.usage.duration_s]
    path, before = set(), timed
    while before:
        last, its = max(before, key=lambda pair: pair[1].end)
        path.add(last.easyconfig)
        before = [
            (each, usage)
            for each, usage in timed
            if usage.start < its.start
            if each.easyconfig in last.needs
            or (each.job_id == last.job_id and usage.end <= its.start)
        ]
    return path


def bars(installations: Sequence[Installation]) -> list[Bar]:
    """Of a large graph: what failed, the critical path, and then the longest."""
    critical = critical_path(installations)
    found = [
        Bar(
            label(each.easyconfig, _MAX_NAME),
            each.usage.start,
            each.usage.end,
            each.stage == "failed",
            each.easyconfig in critical,
        )
        for each in installations
        if each.usage and each.usage.duration_s
    ]
    found.sort(key=lambda bar: (not bar.has_failed, not bar.is_critical, bar.start - bar.end))
    return sorted(found[:_MAX_BARS], key=lambda bar: bar.start)


def gantt(shown: Sequence[Bar], origin: float, end: float) -> str:
    span_s = end - origin
    unit, worth_s = time_unit(span_s)
    tick = next((step for step in (1, 2, 5, 10, 20, 30) if span_s / worth_s <= 12 * step), 60)
    layout = {"useWidth": 760, "leftPadding": 20, "rightPadding": 20}
    lines = [
        "```mermaid",
        f"%%{{init: {json.dumps({'gantt': layout})}}}%%",
        "gantt",
        f"title Time line in {unit}. ★ marks the critical path",
        # As in the chart of EasyBuild's steps, one second stands for one unit.
        "dateFormat x",
        "axisFormat %s",
        f"tickInterval {tick}second",
        "todayMarker off",
        f"queue and first job :done, 0, {round(1000 * (shown[0].start - origin) / worth_s)}",
    ]
    for bar in shown:
        stop = max(bar.end, bar.start + span_s / 300)
        start_ms, end_ms = (round(1000 * (at - origin) / worth_s) for at in (bar.start, stop))
        # Either keeps a name such as `section` from being a keyword.
        lead = "★ " if bar.is_critical else "#160;"
        lines.append(f"{lead}{bar.name} :{_KINDS[bar.kind][1]}, {start_ms}, {end_ms}")
    return "\n".join([*lines, "```"])


def draw(axes: "Axes", shown: Sequence[Bar], origin: float, end: float, worth_s: int) -> None:
    least_s = (end - origin) / 300
    for kind, (colour, _) in _KINDS.items():
        if rows := [row for row, bar in enumerate(shown) if bar.kind == kind]:
            widths = [max(shown[row].end - shown[row].start, least_s) / worth_s for row in rows]
            lefts = [(shown[row].start - origin) / worth_s for row in rows]
            axes.barh(rows, widths, 0.7, lefts, color=colour, label=kind)
    axes.set_yticks(range(len(shown)), [bar.name for bar in shown])
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
