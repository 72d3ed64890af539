"""A profile as Mermaid charts, which a forge draws from a comment's text alone."""

import json
import math
from collections.abc import Callable, Sequence

from tools.common import units
from tools.profile.combined import Combined
from tools.profile.mermaid_gantt import gantt
from tools.profile.model import Granted, Profile, Sample
from tools.profile.scales import BLUE, ORANGE, dwarfs, time_unit

_MAX_POINTS = 80
# There are always about ten labels, and the default axes are heavier than the curves.
_AXIS = {"labelFontSize": 11, "titleFontSize": 12, "axisLineWidth": 1, "tickWidth": 1}
_INIT = json.dumps(
    {
        "xyChart": {
            "width": 760,
            "height": 240,
            "titleFontSize": 15,
            "xAxis": _AXIS,
            "yAxis": _AXIS,
        },
        # The default colour of the first series is nearly invisible.
        "themeVariables": {"xyChart": {"plotColorPalette": f"{BLUE},{ORANGE}"}},
    }
)

Cell = list[tuple[float, Sample]]


def charts(profile: Profile, granted: Granted) -> str:
    """Markdown with no pipe character in it; empty if the profile is too short."""
    if profile.too_short:
        return ""
    cells = _cells(profile)
    blocks = [_cpu(profile, cells, granted.cpus), _memory(profile, cells, granted.memory_bytes)]
    if profile.gpu_busy is not None:
        load = [100 * _mean(cell, lambda sample: sample.gpu_busy or 0.0) for cell in cells]
        title = f"GPU load (blue), mean {units.percent(profile.gpu_busy)}"
        blocks.append(_block(profile, title, "%", 100, load))
    return "\n\n".join(filter(None, [*blocks, gantt(profile)]))


def charts_of_jobs(whole: Combined) -> str:
    """Like `charts`. What is reserved rises and falls, and is always drawn."""
    used, reserved = _cells(whole.used), _cells(whole.reserved)
    cores = [_mean(cell, lambda sample: sample.cores) for cell in used]
    held = [max(sample.peak_cores for _, sample in cell) for cell in reserved]
    title = "CPU of all jobs: used (blue) and reserved (orange)"
    cpu = _block(whole.used, title, "cores", 1.1 * max(*cores, *held, 1), cores, held)
    top = max(whole.used.peak_rss_bytes, whole.reserved.peak_rss_bytes, units.KIB)
    unit, worth = units.size_unit(top)
    memory = (
        [max(s.rss_bytes for _, s in cell) / worth for cell in cells] for cells in (used, reserved)
    )
    peak = units.size(whole.used.peak_rss_bytes)
    title = f"Memory of all jobs: used (blue), sampled peak {peak}, and reserved (orange)"
    return f"{cpu}\n\n{_block(whole.used, title, unit, 1.1 * top / worth, *memory)}"


def _cpu(profile: Profile, cells: list[Cell], granted: float | None) -> str:
    cores = [_mean(cell, lambda sample: sample.cores) for cell in cells]
    # An idle job on one core needs no magnifying.
    peak = max(*cores, 1.0)
    limit = granted if granted and not dwarfs(granted, peak) else None
    title = "CPU used (blue)"
    if granted:
        title += _granted_words(units.count(granted, "core"), drawn=bool(limit))
    return _block(profile, title, "cores", 1.1 * max(peak, limit or 0), cores, _level(limit, cells))


def _memory(profile: Profile, cells: list[Cell], granted: int | None) -> str:
    peak = profile.peak_rss_bytes
    limit = granted if granted and not dwarfs(granted, peak) else None
    top = max(peak, limit or 0)
    unit, worth = units.size_unit(top)
    used = [max(sample.rss_bytes for _, sample in cell) / worth for cell in cells]
    title = f"Memory used (blue), sampled peak {units.size(peak)}"
    if granted:
        title += _granted_words(units.size(granted), drawn=bool(limit))
    return _block(
        profile, title, unit, 1.1 * top / worth, used, _level(limit and limit / worth, cells)
    )


def _level(value: float | None, cells: list[Cell]) -> list[float]:
    return [value] * len(cells) if value else []


def _granted_words(amount: str, drawn: bool) -> str:
    return f", of {amount} granted ({'orange' if drawn else 'far above this scale'})"


def _block(
    profile: Profile,
    title: str,
    unit: str,
    top: float,
    used: list[float],
    limit: Sequence[float] = (),
) -> str:
    time_name, worth_s = time_unit(profile.duration_s)
    series = [used, limit] if limit else [used]
    # Mermaid 11.11 adds up steps to reach the axis's end, and drops the last point if rounding
    # carries it past. Binary fractions add up exactly.
    steps = len(used) - 1
    end = math.ceil(profile.duration_s / worth_s / steps * 4096) * steps / 4096
    return "\n".join(
        [
            "```mermaid",
            f"%%{{init: {_INIT}}}%%",
            "xychart-beta",
            f'title "{title}"',
            f'x-axis "time ({time_name})" 0 --> {end}',
            f'y-axis "{unit}" 0 --> {units.number(top)}',
            *(f"line [{','.join(map(units.number, values))}]" for values in series),
            "```",
        ]
    )


def _cells(profile: Profile) -> list[Cell]:
    """Equal stretches of time, since Mermaid spaces points evenly, and the samples' shares."""
    count = min(len(profile.samples), _MAX_POINTS)
    width_s = profile.duration_s / count
    cells: list[Cell] = [[] for _ in range(count)]
    for span_s, sample in profile.spans:
        start_s = sample.at_s - span_s
        first, last = (min(int(at_s / width_s), count - 1) for at_s in (start_s, sample.at_s))
        for index in range(first, last + 1):
            overlap_s = min(sample.at_s, (index + 1) * width_s) - max(start_s, index * width_s)
            if overlap_s > 0 or index == first:
                cells[index].append((max(overlap_s, 0.0), sample))
    return cells


def _mean(cell: Cell, value: Callable[[Sample], float]) -> float:
    return sum(span_s * value(sample) for span_s, sample in cell) / sum(s for s, _ in cell)
