"""What a build is expected to install, as a list and as a picture, without any pipe character."""

import re
from collections.abc import Sequence

from tools.comments.easyconfigs import short_name
from tools.comments.markdown import folded, html, html_table, prose
from tools.common import units
from tools.common.text import first_of
from tools.model import Change, Estimate, Expected

_MAX_NAMES = 8
_MAX_OPEN_ROWS = 8
_MAX_ROWS = 60
_MAX_BOXES = 20
_MAX_COLUMNS = 6
_MAX_NAME = 100
_REASONS = {
    "added": "new",
    "changed": "its options changed",
    "rebuild": "rebuild",
    "edited": "its file changed",
    "seen": "an earlier job built it",
}


def changed_names(change: Change) -> str:
    """Plain text."""
    shown = [f"`{short_name(each)}`" for each in change.easyconfigs[:_MAX_NAMES]]
    listed = first_of(shown, _MAX_NAMES, len(change.easyconfigs) + change.more)
    return listed and f"New or changed: {listed}"


def total(builds: Sequence[Expected]) -> str:
    """Plain text."""
    text = f"{units.count(len(builds), 'easyconfig')} to build"
    if needed := sum(each.reason in ("dependency", "seen") for each in builds):
        text += f", {needed} of them as {'dependencies' if needed > 1 else 'a dependency'}"
    times = [each.expected_s for each in builds if each.expected_s is not None]
    if not times:
        return text
    text += f": about {units.duration(max(1, sum(times)))}"
    if peak := max(each.expected_bytes or 0 for each in builds):
        text += f" and up to {units.size(peak)}"
    new = len(builds) - len(times)
    return text + (f", plus {new} never built here" if new else "")


def build_list(estimate: Estimate, change: Change) -> str:
    """Empty if it would say no more than `changed_names`."""
    builds, note = estimate.builds, estimate.note
    small_print = note and f"<sub>{prose(note)}</sub>"
    if not builds and estimate.installed:
        return "The stack has that already, so there may be nothing to build."
    if not builds and estimate.is_complete:
        return "The base branch needs all of that already, so there may be nothing to build."
    if [(each.easyconfig, each.expected_s) for each in builds] == [
        (name, None) for name in change.easyconfigs
    ] or not builds:
        return small_print
    heaviest = sorted(builds, key=lambda b: (b.reason == "dependency", -(b.expected_s or 0)))
    shown = set(heaviest[:_MAX_ROWS])
    columns = 4 if any(each.expected_s is not None for each in builds) else 2
    rows = [_row(each, builds)[:columns] for each in builds if each in shown]
    table = html_table(["Easyconfig", "Why", "Expected time", "Expected memory"][:columns], rows)
    table += f"\n\n{len(builds) - _MAX_ROWS} more are not shown." if len(builds) > _MAX_ROWS else ""
    content = "\n\n".join(filter(None, [table, small_print]))
    return folded(html(total(builds)), content, is_open=len(builds) <= _MAX_OPEN_ROWS)


def _row(build: Expected, builds: Sequence[Expected]) -> list[str]:
    users = [_short(each) for each in builds if build.easyconfig in each.needs]
    why = _REASONS.get(build.reason) or "a dependency"
    if build.reason == "dependency" and users:
        why = f"needed by {first_of(users[::-1], 1)}"
    return [
        f"<code>{html(build.easyconfig[:_MAX_NAME].removesuffix('.eb'))}</code>",
        html(why) + (", not read" if build.problem else ""),
        "" if build.expected_s is None else units.duration(max(1, build.expected_s)),
        units.size(build.expected_bytes) if build.expected_bytes else "",
    ]


def picture(builds: Sequence[Expected]) -> str:
    """Empty where a list says as much, or where it would be a tangle."""
    if len(builds) > _MAX_BOXES:
        return ""
    numbers = {each.easyconfig: number for number, each in enumerate(builds)}
    below: dict[str, set[str]] = {}
    depth: dict[str, int] = {}
    arrows = []
    for each in builds:
        # An arrow that a longer path implies is left out.
        indirect = set().union(*(below[name] for name in each.needs))
        below[each.easyconfig] = indirect | set(each.needs)
        depth[each.easyconfig] = 1 + max((depth[name] for name in each.needs), default=0)
        direct = (name for name in each.needs if name not in indirect)
        arrows += [(numbers[name], numbers[each.easyconfig]) for name in direct]
    if all(len(set(ends)) == len(arrows) for ends in zip(*arrows, strict=True)):
        return ""
    # A wide picture is shrunk until nobody can read it.
    direction = "LR" if max(depth.values()) <= _MAX_COLUMNS else "TD"
    lines = ["```mermaid", f"flowchart {direction}"]
    labels = [_short(each) for each in builds]
    for number, (each, label) in enumerate(zip(builds, labels, strict=True)):
        name = each.easyconfig.removesuffix(".eb") if labels.count(label) > 1 else label
        words = re.sub(r"[^\w.+-]", "?", name[:_MAX_NAME], flags=re.ASCII)
        lines.append(f'n{number}["{words}"]' + ("" if each.reason == "dependency" else ":::asked"))
    lines += [f"n{start} --> n{end}" for start, end in arrows]
    return "\n".join([*lines, "classDef asked stroke-width:3px,font-weight:bold", "```"])


def _short(build: Expected) -> str:
    name = build.software.name if build.software else build.easyconfig.removesuffix(".eb")
    return name[:_MAX_NAME]
