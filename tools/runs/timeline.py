"""A run as a picture: a bar for each task in the lane of its slot, and how many ran at once."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tools.common.isolated import call_in_child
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
# More than a picture has pixels across. Each shape and corner costs Matplotlib kilobytes.
_MOST_BARS = _MOST_STEPS = 1500
_CHARACTERS_ACROSS = 95


@dataclass(frozen=True, slots=True)
class _Bar:
    result: Result
    lane: int
    left: float
    right: float


@dataclass(frozen=True)
class _Layout:
    """No larger for a hundred thousand tasks than what can be seen of them."""

    nodes: list[str]
    unit: str
    span: float
    counts: Counter[str]
    bars: list[_Bar]
    # The ends of failed and unfinished tasks that are too thin to be seen, by state.
    marks: dict[str, list[tuple[float, int]]]
    load: tuple[list[float], list[int]]


def png(results: Sequence[Result], title: str) -> bytes:
    """At least one task must have a start and an end."""
    layout = _layout(results)
    # Matplotlib takes 50 MB, which should not come on top of a large run's own.
    return call_in_child(_png, layout, title) if len(results) > _MOST_BARS else _png(layout, title)


def figure(results: Sequence[Result], title: str) -> "Figure":
    return _figure(_layout(results), title)


def _png(layout: _Layout, title: str) -> bytes:
    return drawn(lambda: _figure(layout, title))


def _layout(results: Sequence[Result]) -> _Layout:
    timed = [(each.start, each.end, each) for each in results if each.start and each.end]
    origin = min(start for start, _, _ in timed)
    span_s = max(max(end for _, end, _ in timed) - origin, 0.01)
    unit, worth_s = time_unit(span_s)
    (lanes, nodes), span = _lanes(timed), span_s / worth_s
    bars = [
        _Bar(each, lanes[each.task.number], (start - origin) / worth_s, (end - origin) / worth_s)
        for start, end, each in timed
    ]
    is_crowded, marks = _inches(nodes) / len(nodes) < 0.05, {}
    # One failure among a thousand must still be seen.
    for state in _MARKERS:
        chosen = (bar for bar in bars if bar.result.state == state)
        thin = (bar for bar in chosen if bar.right - bar.left < span / 60 or is_crowded)
        places = {(int(b.right / span * 300), b.lane * 100 // len(nodes)): b for b in thin}
        marks[state] = [(bar.right, bar.lane) for bar in places.values()]
    counts = Counter[str](bar.result.state for bar in bars)
    shown = bars if len(bars) <= _MOST_BARS else _joined(bars, span / 200)
    return _Layout(nodes, unit, span, counts, shown, marks, _load(bars))


def _inches(nodes: Sequence[str]) -> float:
    return min(_MAX_LANE_INCHES, max(0.7, 0.32 * len(nodes)))


def _figure(layout: _Layout, title: str) -> "Figure":
    from matplotlib.figure import Figure

    nodes, inches = layout.nodes, _inches(layout.nodes)
    result = Figure(figsize=(8, inches + 2.2), layout="constrained")
    result.suptitle(title, fontsize=11, parse_math=False)
    top, bottom = result.subplots(2, sharex=True, height_ratios=[inches, 0.9])
    _draw_bars(top, layout, inches / len(nodes))
    _name_nodes(top, nodes)
    _draw_load(bottom, *layout.load)
    bottom.set_xlim(0, 1.01 * layout.span)
    bottom.set_xlabel(f"Time since the first task started ({layout.unit})", fontsize=_TEXT_SIZE)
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


def _draw_bars(axes: "Axes", layout: _Layout, lane_inches: float) -> None:
    from matplotlib.collections import PolyCollection

    bars, span = layout.bars, layout.span
    # Where bars are slivers, white edges would hide them.
    widths = sorted(bar.right - bar.left for bar in bars)
    edge = 0.4 if widths[len(widths) // 2] > span / 300 and lane_inches > 0.05 else 0
    for state, colour in _COLOURS.items():
        chosen = [bar for bar in bars if bar.result.state == state]
        if not chosen:
            continue
        boxes = [_corners(bar, least=span / 1000) for bar in chosen]
        label = f"{layout.counts[state]} {state}"
        axes.add_collection(
            PolyCollection(boxes, facecolors=colour, edgecolors="white", lw=edge, label=label)
        )
        if marks := layout.marks.get(state):
            places = zip(*marks, strict=True)
            axes.plot(*places, _MARKERS[state], color=colour, mec="white", mew=0.6, clip_on=False)
    for bar in bars if lane_inches > 0.15 and layout.counts.total() <= 300 else ():
        number = str(bar.result.task.number)
        room = (bar.right - bar.left) / span * _CHARACTERS_ACROSS - 0.5
        texts = (f"{number}: {visible(bar.result.task.label)}", number)
        if text := next((text for text in texts if len(text) <= room), ""):
            middle = (bar.left + bar.right) / 2, bar.lane
            axes.text(*middle, text, ha="center", va="center", c="white", size=8, parse_math=False)
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=_TEXT_SIZE
    )


def _joined(bars: list[_Bar], unseen_gap: float) -> list[_Bar]:
    joined: list[_Bar] = []
    for bar in sorted(bars, key=lambda bar: (bar.result.state, bar.lane, bar.left)):
        last = joined[-1] if joined else None
        is_alike = last and (last.result.state, last.lane) == (bar.result.state, bar.lane)
        if last and is_alike and bar.left - last.right < unseen_gap:
            joined[-1] = replace(last, right=bar.right)
        else:
            joined.append(bar)
    return joined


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


def _load(bars: list[_Bar]) -> tuple[list[float], list[int]]:
    """The times at which the number of running tasks changes, and that number from then on."""
    starts, ends = sorted(bar.left for bar in bars), sorted(bar.right for bar in bars)
    times = sorted(starts + ends)
    if len(times) > _MOST_STEPS:
        times = [*starts[:: len(starts) // _MOST_STEPS + 1], ends[-1]]
    return times, [bisect_right(starts, at) - bisect_right(ends, at) for at in times]


def _draw_load(axes: "Axes", times: list[float], running: list[int]) -> None:
    axes.fill_between(times, running, step="post", color=BLUE, alpha=0.35, linewidth=0)
    axes.set_ylim(0, 1.1 * max(1, *running))
    axes.locator_params(axis="y", integer=True, nbins=4)
    axes.set_ylabel("Running", fontsize=_TEXT_SIZE)
