"""The one comment of a build: the site's header, our part without any pipe, the status table."""

import re
from collections.abc import Iterator, Sequence

from tools.comments import status_table
from tools.comments.easyconfigs import Table, counted, short_name
from tools.comments.estimate import build_list
from tools.comments.header import header
from tools.comments.markdown import block, code, folded, html, html_table, prose
from tools.comments.options import options_table, sizing_note
from tools.comments.rows import rows_of
from tools.comments.view import View, view_of
from tools.common.text import clipped
from tools.config.model import Config
from tools.forge.base import Comment
from tools.model import Build, Records, Result

# GitHub refuses more than 65,536 characters.
MAX_CHARACTERS = 65_000
_MAX_OPEN_ROWS = 20


def marker(name: str) -> str:
    return f"<!-- eessi-bot {name} -->"


def has_marker(body: str, name: str) -> bool:
    return marker(name) in body.splitlines()


def announcing(
    own: Sequence[Comment], pr_number: int, job_id: str, claimed: int | None
) -> Comment | None:
    """The comment that announced a job, without our marker. The claimed one, if several did."""

    def announces_job(body: str) -> bool:
        above, rows = status_table.split(body)[0], status_table.texts_by_status(body)
        return bool(rows) and bool(
            re.search(rf"/pr_{pr_number}/{job_id}\b(?!\.\d)", above)
            or re.search(rf"\b{job_id}\b(?! seconds|\.\d)", rows.get("submitted", ""))
        )

    fitting = [each for each in own if announces_job(each.body)]
    return min(fitting, key=lambda each: each.id != claimed, default=None)


def job_comment(
    config: Config,
    records: Records,
    present_body: str = "",
    *,
    is_one_of_many: bool = False,
    is_newest: bool = True,
) -> str:
    """`present_body` is the comment as it stands, whose rows and notes are kept."""
    build, ours = records.build, marker(records.build.token)
    first_lines = header(config, build, records.job)
    if present_body and not build.source:  # the original bot has written them
        first_lines = status_table.split(present_body)[0].partition(ours)[0].rstrip()
    table = status_table.table(rows_of(config, records), present_body)
    view = view_of(config, records, is_newest=is_newest)
    parts = list(filter(None, _our_part(config, records, view, is_one_of_many)))
    notes = status_table.notes(present_body)
    table = f"{notes}\n\n{table}" if notes else table
    if build.is_outdated:
        news = f"the base branch {code(build.new_base)} now" if build.new_base else "a newer commit"
        parts[0] = f"🕓 **Outdated**: the pull request has {news}. {parts[0].lstrip('# ')}"
    # The table is what others rely on, so it is our part that gives way, the largest piece first.
    while len(parts) > 1 and len("\n\n".join([first_lines, ours, *parts, table])) > MAX_CHARACTERS:
        parts.remove(max(parts[1:], key=len))
    if build.is_outdated and build.report and parts[1:]:
        kept = (part for part in parts[1:] if part != build.report.charts.strip())
        parts[1:] = [folded("The report", "\n\n".join(kept))]
    return "\n\n".join([first_lines, ours, *parts, table])[:MAX_CHARACTERS]


def easyconfig_table(table: Table, counts: str = "") -> str:
    if not table.rows:
        return ""
    # A phone has room for two columns, so the result shares the first, and the memory comes next.
    cells = [
        [f"<code>{html(name)}</code><br>{html(result)}", *map(_with_whole_figures, rest)]
        for name, result, *rest in table.rows
    ]
    shown = html_table([table.head[0], *table.head[2:]], cells)
    if table.total <= _MAX_OPEN_ROWS:
        return shown
    cut = f"; {len(table.rows)} are shown" if len(table.rows) < table.total else ""
    return folded(f"{table.total:,} easyconfigs{counts and f': {counts}'}{cut}", shown)


def _with_whole_figures(text: str) -> str:
    """In a narrow column, a number must not part from its unit."""
    return re.sub(r"(?<=\d) (?=%|[KMGT]iB|(s|min|h)\b)", "\N{NO-BREAK SPACE}", html(text))


def _our_part(config: Config, records: Records, view: View, is_one_of_many: bool) -> Iterator[str]:
    build, headline = records.build, view.headline
    rest = prose(f".{headline.rest}.")[1:]  # the first dot keeps a leading space
    line = f"{headline.symbol} **{headline.title}**{rest}"
    # A result has to stand out from the header, and what to type from the result.
    yield f"### {line}" if build.report else line
    yield from map(prose, [view.next_step, *view.lines])
    yield from (f"⚠️ {prose(each)}" for each in view.warnings)
    yield build_list(view.estimate, build.change) if view.estimate else ""
    yield from failures_of(view)
    yield _how_to_read_logs(config, records)

    charts = build.report.charts.strip() if build.report and config.profiling.plots != "off" else ""
    measured = list(filter(None, _measurements(records, view, charts)))
    # A job's figures say nothing about a compile error, and would take a screen. Mermaid measures
    # its place on the page, though, and a folded part has none.
    is_side_note = (
        any(each.is_open and each.excerpts for each in view.failures) and not records.counts
    )
    if measured and (is_one_of_many or (is_side_note and (build.comment.plot_url or not charts))):
        title = "Easyconfigs, CPU and memory" if records.counts else "Time, CPU and memory"
        yield folded(title, "\n\n".join(measured))
    else:
        yield from measured
    yield view.reproduce and folded("Reproduce it by hand", block(view.reproduce))
    yield sizing_note(view.sizing, view.options) if view.sizing else ""
    if view.options:
        packing = view.packing and f"\n\n{prose(view.packing)}"
        yield folded("Slurm options", options_table(view.options) + packing)
    yield _provenance(build)


def failures_of(view: View) -> Iterator[str]:
    for failure in view.failures:
        yield failure.line and f"❌ {prose(failure.line)}"
        for index, excerpt in enumerate(failure.excerpts):
            is_open = failure.is_open and not index
            yield folded(html(excerpt.title), block(excerpt.text), is_open=is_open)


def _how_to_read_logs(config: Config, records: Records) -> str:
    build, job = records.build, records.job
    has_failed = (
        build.report and build.report.causes and build.report.ended_as is not Result.CANCELLED
    )
    if not (has_failed or records.counts.get("failed")):
        return ""
    if not (config.reports.log_excerpts and job.times.starts):
        return ""
    command = f"bot: log jobid:{job.name}"
    text = f"`{command}` shows more of the logs"
    if failed := [each for each in records.installations if each.cause and each.job_name]:
        text += f", and `{command} {short_name(failed[0].easyconfig)}` those of one easyconfig"
    whole = build.comment.log_url and f" [The whole log]({build.comment.log_url}), compressed."
    return f"{prose(f'{text}.')}{whole}"


def _measurements(records: Records, view: View, charts: str) -> Iterator[str]:
    yield from (f"📈 {prose(each)}" for each in view.regressions)
    if view.usage:
        yield html_table(["", "Used", "Granted", "Efficiency"], list(map(list, view.usage)))
    if view.advice:
        yield f"💡 {' '.join(map(prose, view.advice))}"
    yield easyconfig_table(view.easyconfigs, counted(records.counts))
    yield " ".join(map(prose, view.remarks))
    url = records.build.comment.plot_url
    yield f"[![CPU and memory over time]({url})]({url})" if url else charts
    notes = [*view.notes]
    if charts and records.counts:
        notes.append("`bot: profile NAME` plots one easyconfig.")
    yield f"<sub>{' '.join(map(prose, notes))}</sub>" if notes else ""


def _provenance(build: Build) -> str:
    """What the label would deploy."""
    source, lines = build.source, []
    if source:
        lines.append(f"Base branch: {code(source.base_branch)} at {code(source.base_sha[:8])}")
    for name, checksum in (build.report.checksums if build.report else {}).items():
        value = code(checksum) if checksum else "none, since it is missing or too large"
        lines.append(f"SHA-256 of {code(clipped(name, 255))}: {value}")
    return f"<sub>{'<br>'.join(lines)}</sub>" if lines else ""
