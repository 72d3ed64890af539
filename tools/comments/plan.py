"""A build by the bot's own builder, as plain text and as parts of its comment."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tools.comments.markdown import block, folded, html, html_table, prose
from tools.common import units
from tools.common.text import clipped
from tools.model import Build, Failure, Installation, Plan, Report, State

HEAD = ["Easyconfig", "Result", "Time", "CPU", "Peak memory", "Job"]
_MAX_OPEN_ROWS = 20
_MAX_ROWS = 150
_MAX_NAMES = 3
_SIGNS = {
    "failed": "❌",
    "building": "🔨",
    "blocked": "⛔",
    "cancelled": "🚫",
    "waiting": "⏳",
    "built": "✅",
    "reused": "♻️",
}


def counts(plan: Plan) -> str:
    found = Counter[str](each.stage for each in plan.installations)
    order = "built", "reused", "failed", "blocked", "cancelled", "building", "waiting"
    return ", ".join(f"{found[stage]} {stage}" for stage in order if found[stage])


def names(easyconfigs: Sequence[str]) -> str:
    shown = [f"`{_name(each)}`" for each in easyconfigs[:_MAX_NAMES]]
    more = len(easyconfigs) - _MAX_NAMES
    return ", ".join(shown) + (f" and {more} more" if more > 0 else "")


def progress_text(plan: Plan, live: Sequence[Build]) -> str:
    if not plan.is_surveyed:
        waits = live and live[0].state is State.QUEUED and live[0].progress
        return waits.text if waits else ""
    is_held_up = any(part.state is State.WAITING for part in live)
    return counts(plan) + ("; Slurm takes no more jobs right now" if is_held_up else "")


def rows(plan: Plan, installations: Sequence[Installation]) -> list[list[str]]:
    """Plain text, for `HEAD`."""
    found = []
    for each in installations:
        result = f"{_SIGNS[each.stage]} {each.stage}"
        if each.is_staged and plan.replaces(each):
            result += ", replaces the installed one"
        result += f" by {each.problem}" if each.stage == "blocked" else ""
        cpu = "" if each.cores is None else units.number(each.cores)
        if each.cores is not None and each.granted_cores:
            share = units.percent(each.cores / each.granted_cores)
            cpu += f" of {units.count(each.granted_cores, 'core')} ({share})"
        memory = units.size(each.peak_bytes) if each.peak_bytes else ""
        if each.peak_bytes and each.granted_bytes:
            share = units.percent(each.peak_bytes / each.granted_bytes)
            memory += f" of {units.size(each.granted_bytes)} ({share})"
        took = units.duration(max(0.1, each.end - each.start)) if each.end else ""
        found.append([_name(each.easyconfig), result, took, cpu, memory, each.job])
    return found


def totals(plan: Plan) -> str:
    """Plain text."""
    used = plan.totals
    if not used.core_s:
        return ""

    def share(part: float, whole: float) -> str:
        return f" ({units.percent(part / whole)} used)" if whole else ""

    text = f"{units.count(used.jobs, 'job')} held {_hours(used.core_s, 'core')}"
    text += share(used.used_core_s, used.measured_core_s)
    if used.byte_s:
        text += f" and {_hours(used.byte_s / units.GIB, 'GiB')}"
        text += share(used.peak_byte_s, used.measured_byte_s)
    return f"{text}."


def remarks(plan: Plan) -> list[str]:
    """Plain text."""
    reused = [each.easyconfig for each in plan.in_stage("reused")]
    lines = [
        f"Reused from this pull request's earlier builds: {names(reused)}." if reused else "",
        f"Installed already: {names(plan.installed)}."
        if plan.installed and plan.installations
        else "",
    ]
    return [*filter(None, lines), *plan.notes]


def failed(plan: Plan) -> Iterator[tuple[str, Failure]]:
    """Each with a line of plain text."""
    kept = {each.easyconfig: each for each in plan.failures}
    if "" in kept:
        yield "", kept[""]
    for each in plan.in_stage("failed")[:_MAX_OPEN_ROWS]:
        how = each.problem and (" " if each.problem.startswith("while ") else ": ") + each.problem
        failure = kept.get(each.easyconfig, Failure(each.easyconfig, ()))
        yield f"`{_name(each.easyconfig)}` failed{how.rstrip('.')}.", failure


def plan_parts(plan: Plan, report: Report | None, is_one_of_many: bool) -> Iterator[str]:
    if plan.test_only:
        yield "⚠️ " + prose(f"This is a test only, and can't be installed, since {plan.test_only}.")
    for number, (line, failure) in enumerate(failed(plan)):
        yield line and f"❌ {prose(f'{line} {failure.next_step}')}"
        yield "" if line else prose(failure.next_step)
        for index, excerpt in enumerate(failure.excerpts):
            is_open = number < _MAX_NAMES and index == 0 and not failure.was_killed
            yield folded(html(excerpt.title), block(excerpt.text), is_open=is_open)
    details = list(filter(None, _details(plan, report)))
    if is_one_of_many and details:
        yield folded("Easyconfigs and time line", "\n\n".join(details))
    else:
        yield from details


def _details(plan: Plan, report: Report | None) -> Iterator[str]:
    yield _table(plan)
    yield " ".join(map(prose, filter(None, [totals(plan), *remarks(plan)])))
    if report and report.plot_url:
        yield f"[![The time line]({report.plot_url})]({report.plot_url})"
    elif report:
        yield report.charts
        for each in plan.plotted_failures():
            lead = each.easyconfig and prose(f"The job of `{_name(each.easyconfig)}`:")
            yield f"{lead}\n\n{each.charts}".strip()
    if report and report.notes:
        yield f"<sub>{' '.join(map(prose, report.notes))}</sub>"


def _table(plan: Plan) -> str:
    everything, order = plan.installations, list(_SIGNS)
    if not everything:
        return ""
    ranked = sorted(everything, key=lambda each: (order.index(each.stage), each.start - each.end))
    kept = {each.easyconfig for each in ranked[:_MAX_ROWS]}
    shown = [each for each in everything if each.easyconfig in kept]
    cells = [
        [f"<code>{html(name)}</code>", html(result), *rest]
        for name, result, *rest in rows(plan, shown)
    ]
    columns = len(HEAD) if any(each.job for each in shown) else 2
    table = html_table(HEAD[:columns], [row[:columns] for row in cells])
    if len(everything) <= _MAX_OPEN_ROWS:
        return table
    cut = f"; {len(shown)} are shown" if len(shown) < len(everything) else ""
    return folded(f"{len(everything)} easyconfigs: {counts(plan)}{cut}", table)


def _hours(seconds: float, unit: str) -> str:
    worth_s, name = (60, "minutes") if seconds < 3600 else (3600, "hours")
    return f"{units.number(seconds / worth_s)} {unit}-{name}"


def _name(easyconfig: str) -> str:
    return clipped(easyconfig.removesuffix(".eb"), 100).replace("`", "'")
