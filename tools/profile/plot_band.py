"""The band above a picture's panels: which easyconfig was built when, and its phases."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tools.profile.model import Profile
from tools.profile.phases import Section
from tools.profile.scales import INK, ORANGE, PHASES, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OTHER = ("other", "#BBBBBB")
_TEXT_SIZE = 8
_AXIS_POINTS = 510  # a little less than the layout leaves for a panel
_ROW_INCHES = 0.2
_MAX_CALLOUTS = 5
# Shares of the time axis, below which a part gets no boundary lines, or no place in the legend.
_BOUNDED, _VISIBLE = 0.02, 0.002


class Band:
    """From the bottom: phases, easyconfigs, and rows for names that don't fit into their box."""

    def __init__(self, profile: Profile, built: list[Section], end_s: float) -> None:
        self.built, self.end_s = built, end_s
        peak_s = max(profile.samples, key=lambda sample: sample.rss_bytes).at_s

        def is_notable(one: Section) -> bool:
            return one.outcome != "completed" or one.start_s < peak_s <= one.end_s

        # Each name's section, text, row (0 is the box) and extent in points.
        self.names: list[tuple[Section, str, int, float, float]] = []
        ranked = sorted(built, key=lambda one: (not is_notable(one), one.start_s - one.end_s))
        for one in ranked[:40]:
            if place := next(self._places(one, is_notable(one)), None):
                self.names.append((one, *place))
        self.rows = 2 + max((row for _, _, row, _, _ in self.names), default=0)

    @property
    def inches(self) -> float:
        return self.rows * _ROW_INCHES

    def _middle(self, one: Section) -> float:
        return (one.start_s + one.end_s) / 2 / self.end_s * _AXIS_POINTS

    def _places(self, one: Section, notable: bool) -> Iterator[tuple[str, int, float, float]]:
        """Where the name could stand, best first."""
        failed = " (failed)" if one.outcome == "failed" else ""
        full = label(one.easyconfig, 60) + failed
        brief = label(re.split(r"-v?\d", one.easyconfig)[0] or one.easyconfig, 24) + failed
        middle = self._middle(one)
        for text in (full, brief):
            width = _width(text)
            if width <= (one.end_s - one.start_s) / self.end_s * _AXIS_POINTS:
                yield text, 0, middle - width / 2, middle + width / 2
        callouts = [name for name in self.names if name[2]]
        if len(callouts) >= _MAX_CALLOUTS or not (notable or len(self.built) <= 12):
            return
        width = _width(brief)
        for row in (1, 2):
            for wanted in (middle - width / 2, middle - width + 5, middle - 5):
                left = min(max(wanted, 0), _AXIS_POINTS - width)
                # Neither a name nor the line that leads to it may run through another name.
                if not any(
                    (row == other_row and left < stop and start < left + width)
                    or (row > other_row and start < middle < stop)
                    or (row < other_row and left < self._middle(other) < left + width)
                    for other, _, other_row, start, stop in callouts
                ):
                    yield brief, row, left, left + width

    def draw(self, axes: "Axes", panels: "list[Axes]", worth_s: int) -> None:
        axes.set_axis_off()
        axes.set_ylim(0, self.rows)
        self._phases(axes, worth_s)
        greys = ("#E8E8E8", "#D0D0D0")
        axes.broken_barh(
            [(one.start_s / worth_s, (one.end_s - one.start_s) / worth_s) for one in self.built],
            (0.85, 1.1),
            facecolors=[
                "#F5C9A8" if one.outcome == "failed" else greys[index % 2]
                for index, one in enumerate(self.built)
            ],
            linewidth=0,
        )
        per_point = self.end_s / worth_s / _AXIS_POINTS
        for one, text, row, left, right in self.names:
            axes.text(
                (left + right) / 2 * per_point,
                row + (1.7 if row else 1.36),
                text,
                ha="center",
                va="center",
                fontsize=_TEXT_SIZE,
                color=INK,
                parse_math=False,
                in_layout=False,
            )
            if row:
                colour = ORANGE if one.outcome == "failed" else INK
                at = self._middle(one) * per_point
                axes.vlines(at, 1.7, row + 1.3, color=colour, linewidth=0.7, clip_on=False)
        boundaries = [
            at_s / worth_s
            for one in self.built
            if one.end_s - one.start_s >= _BOUNDED * self.end_s
            for at_s in (one.start_s, one.end_s)
        ]
        for panel in panels:
            across = panel.get_xaxis_transform()
            panel.vlines(boundaries, 0, 1, transform=across, color="#AAAAAA", lw=0.6, zorder=0.9)

    def _phases(self, axes: "Axes", worth_s: int) -> None:
        steps = [step for one in self.built for step in one.steps]
        for phase in (*PHASES.values(), _OTHER):
            name, colour = phase
            bars = [
                (step.start_s / worth_s, (step.end_s - step.start_s) / worth_s)
                for step in steps
                if PHASES.get(step.name, _OTHER) == phase
            ]
            if sum(width for _, width in bars) * worth_s >= _VISIBLE * self.end_s:
                axes.broken_barh(bars, (0.1, 0.7), facecolors=colour, linewidth=0, label=name)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(
                loc="upper right",
                bbox_to_anchor=(1, 0),
                ncols=7,
                frameon=False,
                fontsize=_TEXT_SIZE,
                borderpad=0,
                borderaxespad=0.2,
                handlelength=0.9,
                handletextpad=0.4,
                columnspacing=1.1,
            )


def _width(text: str) -> float:
    """In points, with a margin."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=_TEXT_SIZE)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] + 6
