"""When each easyconfig of a graph was built, and the chain that decided how long it all took."""

import io
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tools.common import safe_files
from tools.common.units import MIB
from tools.model import Installation, Plan
from tools.profile.plot import drawn
from tools.profile.scales import BLUE, ORANGE, label, time_unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


def critical_path(plan: Plan) -> list[Installation]:
    """Back from the last to end, each time to the latest that it had to wait for."""
    timed = {each.easyconfig: each for each in plan.installations if each.end}
    path: list[Installation] = []
    before = list(timed.values())
    while before:
        path.insert(0, last := max(before, key=lambda each: each.end))
        before = [
            each
            for name, each in timed.items()
            if (name in last.needs or each.job == last.job) and each.start < last.start
            if name in last.needs or each.end <= last.start
        ]
    return path


def bars(plan: Plan) -> list[Bar]:
    """Of a large graph: what failed, the critical path, and then the longest."""
    critical = {each.easyconfig for each in critical_path(plan)}
    found = [
        Bar(
            label(e.easyconfig, _MAX_NAME),
            e.start,
            e.end,
            e.stage == "failed",
            e.easyconfig in critical,
        )
        for e in plan.installations
        if e.end
    ]
    found.sort(key=lambda bar: (not bar.has_failed, not bar.is_critical, bar.start - bar.end))
    return sorted(found[:_MAX_BARS], key=lambda bar: bar.start)


def gantt(plan: Plan, submitted_at: float) -> str:
    shown = bars(plan)
    origin = min(submitted_at, shown[0].start)
    span_s = max(bar.end for bar in shown) - origin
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
        end = max(bar.end, bar.start + span_s / 300)
        start_ms, end_ms = (round(1000 * (at - origin) / worth_s) for at in (bar.start, end))
        # Either keeps a name such as `section` from being a keyword.
        lead = "★ " if bar.is_critical else "#160;"
        lines.append(f"{lead}{bar.name} :{_KINDS[bar.kind][1]}, {start_ms}, {end_ms}")
    return "\n".join([*lines, "```"])


def png(plan: Plan, submitted_at: float, title: str) -> bytes:
    """With the plots of the first jobs that failed below it."""
    from PIL import Image

    paths = (each.plot for each in plan.plotted_failures() if each.plot)
    plots = filter(None, (safe_files.read_whole(path, 5 * MIB) for path in paths))
    own = drawn(lambda: _figure(bars(plan), submitted_at, title))
    images = [Image.open(io.BytesIO(each), formats=["PNG"]) for each in (own, *plots)]
    size = max(each.width for each in images), sum(each.height for each in images)
    whole, top, picture = Image.new("RGB", size, "white"), 0, io.BytesIO()
    for image in images:
        whole.paste(image, (0, top))
        top += image.height
    whole.save(picture, "PNG")
    return picture.getvalue()


def _figure(shown: list[Bar], submitted_at: float, title: str) -> "Figure":
    from matplotlib.figure import Figure

    origin = min(submitted_at, shown[0].start)
    span_s = max(bar.end for bar in shown) - origin
    unit, worth_s = time_unit(span_s)
    figure = Figure(figsize=(8, 1.3 + 0.24 * len(shown)), layout="constrained")
    figure.suptitle(title, fontsize=11, parse_math=False)
    axes = figure.subplots()
    for kind, (colour, _) in _KINDS.items():
        if rows := [row for row, bar in enumerate(shown) if bar.kind == kind]:
            widths = [max(shown[r].end - shown[r].start, span_s / 300) / worth_s for r in rows]
            lefts = [(shown[row].start - origin) / worth_s for row in rows]
            axes.barh(rows, widths, 0.7, lefts, color=colour, label=kind)
    axes.set_yticks(range(len(shown)), [bar.name for bar in shown])
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.set_xlim(0, 1.01 * span_s / worth_s)
    axes.set_xlabel(f"Time since the first job was submitted ({unit})", fontsize=9)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.grid(axis="x", color="#E6E6E6")
    axes.set_axisbelow(True)
    return figure
