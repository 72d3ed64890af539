"""The pieces of a report, as Markdown and HTML without any pipe character."""

from collections.abc import Iterator, Mapping, Sequence

from tools.comments.markdown import block, folded, html, html_table, prose
from tools.comments.outcome import usage_rows
from tools.common import units
from tools.model import Cause, Earlier, EasyconfigUsage, Kind, Report, Sizing
from tools.slurm.options import Option, as_text

_MAX_OPEN_ROWS = 8
_MAX_ROWS = 60
_MARKS = {"failed": " ❌"}


def report_parts(report: Report, is_one_of_many: bool = False) -> Iterator[str]:
    # An older report has only the excerpts.
    for number, cause in enumerate(report.causes or [Cause("", None, "", report.excerpts)]):
        if number and cause.kind is not Kind.TEST_STEP:
            name = f"`{cause.easyconfig.removesuffix('.eb') or 'Another easyconfig'}`"
            yield f"❌ {prose(f'{name} failed too' + (f': {cause.kind}.' if cause.kind else '.'))}"
        # Tests that ran after a failed build say little.
        is_wanted = report.ending is None and not (number and cause.kind is Kind.TEST_STEP)
        for index, excerpt in enumerate(cause.excerpts):
            # A compiler's message is what the reader came for. After a kill, it is a side note.
            yield folded(html(excerpt.title), block(excerpt.text), is_open=is_wanted and not index)
    measured = list(filter(None, _measurements(report)))
    # Mermaid measures its place on the page, and a folded part has none.
    can_fold = measured and (report.plot_url or not report.charts)
    is_side_note = report.excerpts and report.ending is None and can_fold
    if is_side_note or (is_one_of_many and measured):
        # They say nothing about a compile error, and would take a screen.
        yield folded("Time, CPU and memory", "\n\n".join(measured))
    else:
        yield from measured


def _measurements(report: Report) -> Iterator[str]:
    for regression in report.regressions:
        yield f"📈 {prose(regression)}"
    if rows := report.usage and usage_rows(report.usage):
        yield html_table(["", "Used", "Granted", "Efficiency"], rows)
    if report.advice:
        yield f"💡 {' '.join(map(prose, report.advice))}"
    yield easyconfig_table(report.easyconfigs, report.earlier, "stopped")
    if report.plot_url:
        yield f"[![CPU and memory over time]({report.plot_url})]({report.plot_url})"
    else:
        yield report.charts.strip()
    if report.notes:
        yield f"<sub>{' '.join(map(prose, report.notes))}</sub>"


def easyconfig_rows(
    used: Sequence[EasyconfigUsage], earlier: Mapping[str, Earlier], unfinished: str
) -> list[list[str]]:
    """Plain text: name, time, CPU, peak memory, and what is usual."""
    rows = []
    for each in used:
        how = {"failed": " (failed)", "unfinished": f" ({unfinished})"}.get(each.outcome, "")
        usual = earlier.get(each.easyconfig)
        usual_parts = [units.duration(usual.duration_s)] if usual else []
        usual_parts += [units.size(usual.peak_bytes)] if usual and usual.peak_bytes else []
        rows.append(
            [
                each.easyconfig.removesuffix(".eb"),
                units.duration(max(each.duration_s, 0.1)) + how,
                units.cores(each.cores) if each.cores is not None else "",
                units.size(each.peak_rss_bytes) if each.peak_rss_bytes else "too brief",
                ", ".join(usual_parts),
            ]
        )
    return rows


def easyconfig_table(
    used: Sequence[EasyconfigUsage], earlier: Mapping[str, Earlier], unfinished: str
) -> str:
    if not used:
        return ""
    by_weight = sorted(used, key=lambda each: (each.outcome == "completed", -each.duration_s))
    shown = [each for each in used if each in by_weight[:_MAX_ROWS]]
    head = ["Easyconfig", "Time", "CPU", "Peak memory", "Usually"][: 5 if earlier else 4]
    rows = easyconfig_rows(shown, earlier, unfinished)
    cells = [
        [f"<code>{html(name)}</code>{_MARKS.get(each.outcome, '')}", *rest][: len(head)]
        for each, (name, *rest) in zip(shown, rows, strict=True)
    ]
    table = html_table(head, cells)
    if len(used) <= _MAX_OPEN_ROWS:
        return table
    cut = f", the {_MAX_ROWS} longest" if len(used) > _MAX_ROWS else ""
    return folded(f"{len(used)} easyconfigs{cut}", table)


def options_table(options: Sequence[Option]) -> str:
    rows = [[f"<code>{html(each.written)}</code>", html(each.source)] for each in options]
    return html_table(["Option", "From"], rows)


def sizing_note(sizing: Sizing, options: Sequence[Option], *, is_open: bool = False) -> str:
    in_effect = [each for each in sizing.options if each in options]
    overruled = [each for each in sizing.options if each not in options]
    told = [
        f"{verb} <code>{html(as_text(which))}</code>"
        for verb, which in (("chose", in_effect), ("suggests", overruled))
        if which
    ]
    evidence = "\n".join(f"- {prose(line)}" for line in sizing.evidence)
    return folded(f"Sizing {' and '.join(told)}", evidence, is_open=is_open)
