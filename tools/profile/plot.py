"""A profile as a picture: one panel for each resource, on one time axis."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from tools.common import units
from tools.profile.combined import Combined
from tools.profile.model import Granted, Profile
from tools.profile.phases import sections
from tools.profile.plot_band import Band
from tools.profile.scales import BLUE, GREEN, INK, ORANGE, dwarfs, time_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_POINTS = 400
_FAINT = "#666666"
_TEXT_SIZE = 9
# matplotlib's fonts are shared, and not safe for threads.
_DRAWING = threading.Lock()


def png(profile: Profile, granted: Granted, title: str, ending: str | None = None) -> bytes:
    """`ending`, such as "out of memory", is marked where the profile ends."""
    return drawn(lambda: figure(profile, granted, title, ending))


def drawn(make_figure: "Callable[[], Figure]") -> bytes:
    """As a PNG."""
    picture = io.BytesIO()
    with _DRAWING, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        make_figure().savefig(picture, format="png", dpi=150)
    return picture.getvalue()


def figure(profile: Profile, granted: Granted, title: str, ending: str | None = None) -> "Figure":
    from matplotlib.figure import Figure

    profile = profile.thinned(_MAX_POINTS)
    extras = [] if profile.too_short else _extra_panels(profile)
    heights = [1.8, 1.8] + [1.15] * len(extras)
    built = [] if profile.too_short else sections(profile)
    # Slurm's last sample may come well before EasyBuild's last line.
    end_s = max(profile.duration_s, built[-1].end_s if built else 0.0)
    band = Band(profile, built, end_s * 1.01) if built else None
    if band:
        heights.insert(0, band.inches)
    margins = 1.3 if band else 0.8
    result = Figure(figsize=(8, 1.5 if profile.too_short else sum(heights) + margins))
    result.set_layout_engine("constrained")
    result.suptitle(textwrap.fill(title, 80, max_lines=2), fontsize=11, parse_math=False)
    if profile.too_short:
        note = "The job was too short to be sampled" + (f" ({ending})." if ending else ".")
        result.text(0.5, 0.4, note, ha="center", color=_FAINT, parse_math=False)
        return result

    panels = list(result.subplots(len(heights), sharex=True, height_ratios=heights))
    band_axes = panels.pop(0) if band else None
    time_name, worth_s = time_unit(end_s)
    edges = [0.0, *(sample.at_s / worth_s for sample in profile.samples)]
    panels[-1].set_xlim(0, end_s / worth_s * 1.01)
    panels[-1].set_xlabel(f"Time ({time_name})", fontsize=_TEXT_SIZE)
    _cpu(panels[0], edges, profile, granted.cpus)
    _memory(panels[1], edges, profile, granted.memory_bytes)
    for draw, axes in zip(extras, panels[2:], strict=True):
        draw(axes, edges, profile)
    for axes in panels:
        _style(axes)
    if band and band_axes:
        band.draw(band_axes, panels, worth_s)
    if ending:
        _mark_ending(panels, end_s / worth_s, ending)
    result.align_ylabels()
    return result


def draw_jobs(cpu: "Axes", memory: "Axes", whole: Combined, worth_s: int) -> None:
    """What several jobs used, against what they had reserved at that time."""
    used, reserved = whole.used, whole.reserved
    edges, held_edges = ([0.0, *(s.at_s / worth_s for s in p.samples)] for p in (used, reserved))

    def draw(axes: "Axes", values: list[float], peak: str, held: list[float], most: str) -> None:
        _area(axes, edges, values, f"used, sampled peak {peak}")
        if any(held):
            label = f"reserved, up to {most}"
            axes.stairs(held, held_edges, baseline=None, color=ORANGE, linewidth=1.3, label=label)
        axes.set_ylim(0, 1.08 * max(*values, *held) or 1)
        _style(axes)

    cores, held = [s.cores for s in used.samples], [s.peak_cores for s in reserved.samples]
    draw(cpu, cores, units.count(max(cores), "core"), held, units.count(max(held), "core"))
    cpu.set_ylabel("CPU (cores)")
    unit, worth = units.size_unit(max(used.peak_rss_bytes, reserved.peak_rss_bytes))
    amounts, held = ([s.rss_bytes / worth for s in each.samples] for each in (used, reserved))
    draw(
        memory, amounts, units.size(used.peak_rss_bytes), held, units.size(reserved.peak_rss_bytes)
    )
    memory.set_ylabel(f"Memory ({unit})")


def _extra_panels(profile: Profile) -> "list[Callable[[Axes, list[float], Profile], None]]":
    wanted = (
        (_io, profile.read_bytes + profile.written_bytes > 0),
        (_gpu_load, profile.gpu_busy is not None),
        (_gpu_memory, bool(profile.peak_gpu_memory_bytes)),
    )
    return [draw for draw, has_data in wanted if has_data]


def _cpu(axes: "Axes", edges: list[float], profile: Profile, granted: float | None) -> None:
    _area(axes, edges, [sample.cores for sample in profile.samples], "used")
    peaks = [sample.peak_cores for sample in profile.samples]
    # Where samples were merged, the mean hides bursts.
    if any(s.peak_cores - s.cores > 0.1 * profile.peak_cores for s in profile.samples):
        axes.stairs(peaks, edges, fill=True, color=BLUE, alpha=0.1, linewidth=0, label="bursts")
    _mark_peak(axes, _middles(edges), peaks, units.count(profile.peak_cores, "core"))
    _scale(axes, max(profile.peak_cores, 1.0), granted, units.count(granted or 0, "core"))
    axes.set_ylabel("CPU (cores)")


def _memory(axes: "Axes", edges: list[float], profile: Profile, granted: int | None) -> None:
    peak = profile.peak_rss_bytes
    in_scale = granted and not dwarfs(granted, peak)
    unit, worth = units.size_unit(max(peak, granted) if granted and in_scale else peak)
    used = [sample.rss_bytes / worth for sample in profile.samples]
    _area(axes, edges, used, "used")
    # Memory is measured at a sample's end. Its middle may lie in the easyconfig before.
    _mark_peak(axes, edges[1:] if profile.marks else _middles(edges), used, units.size(peak))
    _scale(axes, peak / worth, granted and granted / worth, units.size(granted or 0))
    axes.set_ylabel(f"Memory ({unit})")


def _io(axes: "Axes", edges: list[float], profile: Profile) -> None:
    read = [s.read_bytes / span_s if span_s else 0.0 for span_s, s in profile.spans]
    written = [s.written_bytes / span_s if span_s else 0.0 for span_s, s in profile.spans]
    unit, worth = units.size_unit(max(read + written))
    for rates, label, colour, dashes in (
        (read, f"read, {units.size(profile.read_bytes)}", BLUE, "-"),
        (written, f"written, {units.size(profile.written_bytes)}", GREEN, (0, (3, 1))),
    ):
        values = [rate / worth for rate in rates]
        axes.stairs(values, edges, baseline=None, color=colour, linestyle=dashes, label=label)
    axes.set_ylim(bottom=0)
    axes.set_ylabel(f"I/O ({unit}/s)")


def _gpu_load(axes: "Axes", edges: list[float], profile: Profile) -> None:
    load = [math.nan if s.gpu_busy is None else 100 * s.gpu_busy for s in profile.samples]
    _area(axes, edges, load, f"busy, mean {units.percent(profile.gpu_busy or 0)}")
    axes.set_ylim(0, 105)
    axes.set_ylabel("GPU (%)")


def _gpu_memory(axes: "Axes", edges: list[float], profile: Profile) -> None:
    peak = profile.peak_gpu_memory_bytes or 0
    unit, worth = units.size_unit(peak)
    amounts = (sample.gpu_memory_bytes for sample in profile.samples)
    used = [math.nan if amount is None else amount / worth for amount in amounts]
    _area(axes, edges, used, f"used, peak {units.size(peak)}")
    axes.set_ylim(0, 1.1 * peak / worth)
    axes.set_ylabel(f"GPU memory\n({unit})")


def _area(axes: "Axes", edges: list[float], values: Sequence[float], label: str) -> None:
    axes.stairs(values, edges, fill=True, color=BLUE, alpha=0.2, linewidth=0)
    axes.stairs(values, edges, baseline=None, color=BLUE, linewidth=1.2, label=label)


def _middles(edges: list[float]) -> list[float]:
    return [(start + end) / 2 for start, end in pairwise(edges)]


def _mark_peak(axes: "Axes", times: list[float], values: list[float], amount: str) -> None:
    index = values.index(max(values))
    label = f"sampled peak {amount}"
    axes.plot(times[index], values[index], "o", color=INK, markersize=4, clip_on=False, label=label)


def _scale(axes: "Axes", peak: float, granted: float | None, amount: str) -> None:
    """Set the y axis and draw the limit, above a break in the axis if it dwarfs the use."""
    height = granted or 0.0
    if granted and dwarfs(granted, peak):
        height = 1.4 * peak
        axes.set_ylim(0, 1.1 * peak)
        axes.locator_params(axis="y", nbins=4)
        ticks = [tick for tick in axes.get_yticks() if tick <= 1.1 * peak]
        axes.set_yticks([*ticks, height], [units.number(tick) for tick in (*ticks, granted)])
        for level in (1.2, 1.26):
            axes.plot(
                [-0.008, 0.008],
                [(level - 0.025) * peak, (level + 0.025) * peak],
                transform=axes.get_yaxis_transform(),
                color=INK,
                linewidth=0.9,
                clip_on=False,
                scalex=False,
            )
        amount += " (axis broken)"
    if granted:
        axes.axhline(height, color=ORANGE, linestyle="--", linewidth=1.3, label=f"granted {amount}")
    axes.set_ylim(0, 1.08 * max(peak, height))


def _style(axes: "Axes") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#E5E5E5", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=_TEXT_SIZE)
    axes.yaxis.label.set_fontsize(_TEXT_SIZE)
    # Above the panel, where it can hide no curve.
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4,
        frameon=False,
        fontsize=_TEXT_SIZE,
        borderpad=0,
        borderaxespad=0.2,
        handlelength=1.6,
        handletextpad=0.5,
        columnspacing=1.4,
    )


def _mark_ending(panels: "list[Axes]", at: float, ending: str) -> None:
    for axes in panels:
        axes.axvline(at, color=INK, linestyle=":", linewidth=1.2)
    panels[1].annotate(
        textwrap.shorten(ending, 28, placeholder="…"),
        (at, 1),
        xycoords=("data", "axes fraction"),
        xytext=(2, 3),
        textcoords="offset points",
        ha="right",
        va="bottom",
        fontsize=_TEXT_SIZE,
        fontweight="bold",
        color=INK,
        parse_math=False,
    )
