"""A graph's plots: its time line, and below that what all its jobs used of what they reserved.

This loads matplotlib and reads every job's profile, so the bot calls it in a child.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tools.builder import timeline
from tools.common import safe_files
from tools.model import Installation
from tools.profile import drawing, mermaid, plot
from tools.profile.combined import Combined, JobProfile, combine
from tools.profile.scales import label, time_unit
from tools.profile.sources import ProfileFiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 400
_PANEL_INCHES = 1.7


@dataclass(frozen=True)
class RanJob:
    start: float
    end: float
    files: ProfileFiles
    tests: Literal["", "passed", "failed"] = ""


@dataclass(frozen=True)
class Killed:
    """An easyconfig whose own plot is shown too, since that explains how its job was stopped."""

    easyconfig: str
    ending: str
    files: ProfileFiles


def draw(
    installations: Sequence[Installation],
    jobs: Sequence[RanJob],
    killed: Sequence[Killed],
    submitted_at: float,
    title: str,
    picture: Path,
) -> str:
    """Writes the picture, and returns the charts. It needs tests, or an installation's time."""
    tests = [
        timeline.Bar("(tests)", each.start, each.end, each.tests == "failed", is_critical=True)
        for each in jobs
        if each.tests
    ]
    # A sync tests in rounds, and only the last one makes it longer.
    bars = [*timeline.bars(installations), *tests[-1:]]
    profiles = [
        JobProfile(each.start, each.end, each.files.granted, found and found.thinned(_POINTS))
        for each in jobs
        for found in [each.files.read()]
    ]
    origin = min(submitted_at, bars[0].start)
    end = max([origin + 1, *(each.end for each in bars), *(each.end for each in jobs)])
    charts, whole = [timeline.gantt(bars, origin, end)], None
    if any(each.profile and each.profile.samples for each in profiles):
        whole = combine(profiles, origin, end, _POINTS)
        charts.append(mermaid.charts_of_jobs(whole))
    pictures = [plot.drawn(lambda: _figure(bars, whole, origin, end, title))]
    for each in killed:
        if (profile := each.files.read()) and not profile.too_short:
            name = label(each.easyconfig, 100)
            charts += [f"The job of `{name}`:", mermaid.charts(profile, each.files.granted)]
            pictures += filter(None, [drawing.png(each.files, f"The job of {name}", each.ending)])
    safe_files.write(picture, _stacked(pictures))
    return "\n\n".join(charts)


def _figure(
    bars: Sequence[timeline.Bar], whole: Combined | None, origin: float, end: float, title: str
) -> "Figure":
    from matplotlib.figure import Figure

    heights = [0.2 + 0.22 * len(bars), *[_PANEL_INCHES] * (2 if whole else 0)]
    figure = Figure(figsize=(8, sum(heights) + 0.7 + 0.3 * len(heights)), layout="constrained")
    figure.suptitle(title, fontsize=11, parse_math=False)
    panels = list(
        figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False).flat
    )
    unit, worth_s = time_unit(end - origin)
    timeline.draw(panels[0], bars, origin, end, worth_s)
    if whole:
        plot.draw_jobs(panels[1], panels[2], whole, worth_s)
    for axes in panels:
        axes.grid(axis="x", color="#E6E6E6")
        axes.set_axisbelow(True)
    panels[-1].set_xlim(0, 1.01 * (end - origin) / worth_s)
    panels[-1].set_xlabel(f"Time since the first job was submitted ({unit})", fontsize=9)
    return figure


def _stacked(pictures: Sequence[bytes]) -> bytes:
    """Stack the plots into one image, because each upload counts against the rate limit."""
    from PIL import Image

    images = [Image.open(io.BytesIO(each)) for each in pictures]
    size = max(each.width for each in images), sum(each.height for each in images)
    whole, top, picture = Image.new("RGB", size, "white"), 0, io.BytesIO()
    for image in images:
        whole.paste(image, (0, top))
        top += image.height
    whole.save(picture, "PNG")
    return picture.getvalue()
