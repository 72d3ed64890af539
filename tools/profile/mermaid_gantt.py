"""EasyBuild's progress as a Mermaid chart: a row for each easyconfig, a bar for each long step."""

import json
from collections.abc import Iterator
from itertools import groupby

from tools.profile.model import Profile
from tools.profile.phases import Section, Step, sections
from tools.profile.scales import PHASES, label, time_unit

_MAX_ROWS = 8
_MAX_NAME = 26
_WIDTH, _RIGHT = 760, 20
_LETTER = 6.5  # about the width of one, in pixels


def gantt(profile: Profile) -> str:
    """Empty without marks."""
    built = sections(profile)
    if not built:
        return ""
    ranked = sorted(built, key=lambda one: (one.outcome == "completed", one.start_s - one.end_s))
    shown = sorted(ranked[:_MAX_ROWS], key=lambda one: one.start_s)
    end_s = max(profile.duration_s, built[-1].end_s)
    time_name, worth_s = time_unit(end_s)
    names = _distinct([_section(one) for one in shown])
    left = round(20 + _LETTER * max(map(len, names)))
    pixel_s = end_s / (_WIDTH - left - _RIGHT)
    layout = {"useWidth": _WIDTH, "leftPadding": left, "rightPadding": _RIGHT}
    which = f", {len(shown)} of {len(built)} easyconfigs" if len(shown) < len(built) else ""
    tick = next((step for step in (1, 2, 5, 10, 20, 30) if end_s / worth_s <= 12 * step), 60)
    lines = [
        "```mermaid",
        f"%%{{init: {json.dumps({'gantt': layout | {'displayMode': 'compact'}})}}}%%",
        "gantt",
        f"title EasyBuild's steps{which}, time in {time_name}",
        # Mermaid knows only dates. Seconds since 1970 are the same in every time zone, so one
        # second stands for one unit.
        "dateFormat x",
        "axisFormat %s",
        f"tickInterval {tick}second",
        "todayMarker off",
    ]
    for name, one in zip(names, shown, strict=True):
        lines.append(f"section {name}")
        for text, style, start_s, stop_s in _bars(one, pixel_s):
            start, stop = (round(1000 * at_s / worth_s) for at_s in (start_s, stop_s))
            lines.append(f"{text} :{style}, {start}, {stop}")
    return "\n".join([*lines, "```"])


def _section(one: Section) -> str:
    name = label(one.easyconfig, _MAX_NAME)
    # Mermaid uses it as a JavaScript key, where `constructor` or a number would do harm.
    name += "" if "-" in name else ".eb"
    return f"{name} (failed)" if one.outcome == "failed" else name


def _distinct(names: list[str]) -> list[str]:
    """Mermaid would put sections of one name into one."""
    return [
        f"{name} ({names[:index].count(name) + 1})" if name in names[:index] else name
        for index, name in enumerate(names)
    ]


def _bars(one: Section, pixel_s: float) -> Iterator[tuple[str, str, float, float]]:
    """Steps too brief for their name are joined, unnamed: it would be written over the next."""

    def name_of(step: Step) -> str:
        name = PHASES[step.name][0] if step.name in PHASES else step.name
        return name if step.end_s - step.start_s > len(name) * _LETTER * pixel_s else ""

    for name, group in groupby(one.steps, key=name_of):
        steps = list(group)
        start_s, end_s = steps[0].start_s, steps[-1].end_s
        style = "active" if name else "done"
        if steps[-1] is one.steps[-1]:
            style = "crit" if one.outcome == "failed" else style
            end_s = max(end_s, start_s + 2 * pixel_s)
        if end_s - start_s >= pixel_s:
            # A task must have a name, so a blank one is a no-break space.
            yield name or "#160;", style, start_s, end_s
