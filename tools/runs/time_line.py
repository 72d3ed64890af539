"""A run as a picture: a bar for each task in the lane of its slot, and how many ran at once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

from tools.common.text import visible
from tools.profile.plot import drawn
from tools.profile.scales import BLUE, INK, ORANGE, time_unit
from tools.runs.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = {"succeeded": BLUE, "failed": ORANGE, "unfinished": "#8C8C8C"}
_MARKERS = {"failed": "X", "unfinished": "s"}
_TEXT_SIZE = 9
_MAX_LANE_INCHES = 6.5
_CHARACTERS_ACROSS = 95


@dataclass(frozen=True)
class _Bar:
    result: Result
    lane: int
    left: float
    right: float


def png(results: Sequence[Result], title: str) -> bytes:
    return drawn(lambda: figure(results, title))


def figure(results: Sequence[Result], title: str) -> "Figure":
    """At least one task must have a start and an end."""
    from matplotlib.figure import Figure

    timed = [(each.start, each.end, each) for each in results if each.start and each.end]
    origin = min(start for start, _, _ in timed)
    span_s = max(max(end for _, end, _ in timed) - origin, 0.01)
    unit, worth_s = time_unit(span_s)
    lanes, nodes = _lanes(timed)
    bars = [
        _Bar(each, lanes[each.task.number], (start - origin) / worth_s, (end - origin) / worth_s)
        for start, end, each in timed
    ]
    inches = min(_MAX_LANE_INCHES, max(0.7, 0.32 * len(nodes)))
    result = Figure(figsize=(8, inches + 2.2), layout="constrained")
    result.suptitle(title, fontsize=11, parse_math=False)
    top, bottom = result.subplots(2, sharex=True, height_ratios=[inches, 0.9])
    _draw_bars(top, bars, span_s / worth_s, inches / len(nodes))
    _name_nodes(top, nodes)
    _draw_load(bottom, bars)
    bottom.set_xlim(0, 1.01 * span_s / worth_s)
    bottom.set_xlabel(f"Time since the first task started ({unit})", fontsize=_TEXT_SIZE)
    for axes in (top, bottom):
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=_TEXT_SIZE)
    return result


def _lanes(timed: list[tuple[float, float, Result]]) -> tuple[dict[int, int], list[str]]:
    """Each task's lane, and each lane's node. Array tasks have no slots, so none is assumed."""
    by_node = defaultdict(list)
    for start, end, each in sorted(timed, key=lambda entry: entry[0]):
        by_node[each.node or ""].append((start, end, each))
    lanes: dict[int, int] = {}
    nodes: list[str] = []
    for node in sorted(by_node, key=lambda name: (len(name), name)):
        free_at: list[float] = []
        for start, end, each in by_node[node]:
            if not free_at or min(free_at) > start:
                free_at.append(0)
            lane = free_at.index(min(free_at))
            free_at[lane], lanes[each.task.number] = end, len(nodes) + lane
        nodes += [node] * len(free_at)
    return lanes, nodes


def _draw_bars(axes: "Axes", bars: list[_Bar], span: float, lane_inches: float) -> None:
    from matplotlib.collections import PolyCollection

    # Where bars are slivers, white edges would hide them.
    widths = sorted(bar.right - bar.left for bar in bars)
    edge = 0.4 if widths[len(widths) // 2] > span / 300 and lane_inches > 0.05 else 0
    for state, colour in _COLOURS.items():
        chosen = [bar for bar in bars if bar.result.state == state]
        if not chosen:
            continue
        boxes = [_corners(bar, least=span / 1000) for bar in chosen]
        label = f"{len(chosen)} {state}"
        axes.add_collection(
            PolyCollection(boxes, facecolors=colour, edgecolors="white", lw=edge, label=label)
        )
        # One failure among a thousand must still be seen.
        thin = [bar for bar in chosen if bar.right - bar.left < span / 60 or lane_inches < 0.05]
        if state in _MARKERS and thin:
            places = [bar.right for bar in thin], [bar.lane for bar in thin]
            axes.plot(*places, _MARKERS[state], color=colour, mec="white", mew=0.6, clip_on=False)
    for bar in bars if lane_inches > 0.15 and len(bars) <= 300 else ():
        number = str(bar.result.task.number)
        room = (bar.right - bar.left) / span * _CHARACTERS_ACROSS - 0.5
        texts = (f"{number}: {visible(bar.result.task.label)}", number)
        if text := next((text for text in texts if len(text) <= room), ""):
            middle = (bar.left + bar.right) / 2, bar.lane
            axes.text(*middle, text, ha="center", va="center", c="white", size=8, parse_math=False)
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=_TEXT_SIZE
    )


def _corners(bar: _Bar, least: float) -> list[tuple[float, float]]:
    right, low, high = max(bar.right, bar.left + least), bar.lane - 0.42, bar.lane + 0.42
    return [(bar.left, low), (right, low), (right, high), (bar.left, high)]


def _name_nodes(axes: "Axes", nodes: list[str]) -> None:
    middles, first = {}, 0
    sizes = Counter(nodes)
    for node, size in sizes.items():
        middles[node] = first + (size - 1) / 2
        if first and len(sizes) <= 30:
            axes.axhline(first - 0.5, color=INK, linewidth=0.6)
        first += size
    named = list(middles)[:: -(-len(middles) // 30)]
    axes.set_yticks([middles[node] for node in named], [node[:20] for node in named])
    axes.set_ylim(len(nodes) - 0.5, -0.5)
    axes.set_ylabel("Slots, by node", fontsize=_TEXT_SIZE)


def _draw_load(axes: "Axes", bars: list[_Bar]) -> None:
    changes = sorted([(bar.left, 1) for bar in bars] + [(bar.right, -1) for bar in bars])
    times, running = [at for at, _ in changes], list(accumulate(step for _, step in changes))
    axes.fill_between(times, running, step="post", color=BLUE, alpha=0.35, linewidth=0)
    axes.set_ylim(0, 1.1 * max(1, *running))
    axes.locator_params(axis="y", integer=True, nbins=4)
    axes.set_ylabel("Running", fontsize=_TEXT_SIZE)
