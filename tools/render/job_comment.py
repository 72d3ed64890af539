"""The one comment of a job: the site's header, our part without any pipe, the status table."""

from collections.abc import Iterator

from tools.render import outcome, status_table
from tools.render.text import code, folded, html, html_table, prose
from tools.store.model import Build, Report

# GitHub refuses more than 65,536 characters.
MAX_CHARACTERS = 65_000
_MAX_WARNINGS = 10
_MAX_EASYCONFIGS = 8


def marker(name: str) -> str:
    return f"<!-- eessi-bot {name} -->"


def has_marker(body: str, name: str) -> bool:
    return marker(name) in body.splitlines()


def job_comment(build: Build, present_body: str = "") -> str:
    """`present_body` is the comment as it stands, whose rows are kept."""
    ours = marker(build.token)
    header = build.header or status_table.split(present_body)[0].partition(ours)[0].rstrip()
    table = status_table.table(build.rows, present_body)
    parts = list(filter(None, _our_part(build)))
    # The table is what others rely on, so it is our part that gives way, the largest piece first.
    while len(parts) > 1 and len("\n\n".join([header, ours, *parts, table])) > MAX_CHARACTERS:
        parts.remove(max(parts[1:], key=len))
    return "\n\n".join([header, ours, *parts, table])[:MAX_CHARACTERS]


def _our_part(build: Build) -> Iterator[str]:
    headline = outcome.headline(build)
    rest = prose(f".{headline.rest}.")[1:]  # the first dot keeps a leading space
    advice = prose(outcome.next_step(build.report)) if build.report else ""
    yield f"{headline.symbol} **{headline.title}**{rest} {advice}".strip()
    if build.easyconfigs:
        yield _easyconfigs(build.easyconfigs)
    for warning in build.warnings[:_MAX_WARNINGS]:
        yield f"⚠️ {prose(warning)}"
    if build.report:
        yield from _report(build.report)
    if build.options:
        rows = [[f"<code>{html(o.written)}</code>", html(o.source)] for o in build.options]
        yield folded("Slurm options", html_table(["Option", "From"], rows))


def _easyconfigs(names: list[str]) -> str:
    shown = ", ".join(code(name[:200].removesuffix(".eb")) for name in names[:_MAX_EASYCONFIGS])
    more = len(names) - _MAX_EASYCONFIGS
    return f"New or changed: {shown}" + (f" and {more} more" if more > 0 else "")


def _report(report: Report) -> Iterator[str]:
    if rows := report.usage and outcome.usage_rows(report.usage):
        yield html_table(["", "Used", "Granted", "Efficiency"], rows)
    if report.plot_url:
        yield f"[![CPU and memory over time]({report.plot_url})]({report.plot_url})"
    else:
        yield report.charts.strip()
    if report.notes:
        yield f"<sub>{' '.join(map(prose, report.notes))}</sub>"
