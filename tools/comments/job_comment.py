"""The one comment of a job: the site's header, our part without any pipe, the status table."""

from collections.abc import Iterator
from dataclasses import replace

from tools.comments import outcome, status_table
from tools.comments.graph import build_list, easyconfig_names
from tools.comments.markdown import block, code, folded, prose
from tools.comments.plan import plan_parts
from tools.comments.report import options_table, report_parts, sizing_note
from tools.common.text import clipped
from tools.model import Build, Report, Sizing
from tools.slurm.ending import Ending
from tools.slurm.options import Layer, as_text

# GitHub refuses more than 65,536 characters.
MAX_CHARACTERS = 65_000
_MAX_WARNINGS = 10


def marker(name: str) -> str:
    return f"<!-- eessi-bot {name} -->"


def has_marker(body: str, name: str) -> bool:
    return marker(name) in body.splitlines()


def job_comment(
    build: Build,
    present_body: str = "",
    *,
    is_one_of_many: bool = False,
    require_tests: bool = True,
) -> str:
    """`present_body` is the comment as it stands, whose rows and notes are kept."""
    ours = marker(build.token)
    header = build.header or status_table.split(present_body)[0].partition(ours)[0].rstrip()
    table = status_table.table(build.rows, present_body)
    parts = list(filter(None, _our_part(build, is_one_of_many, require_tests)))
    notes = status_table.notes(present_body)
    table = f"{notes}\n\n{table}" if notes else table
    if build.is_outdated:
        news = f"the base branch {code(build.new_base)} now" if build.new_base else "a newer commit"
        parts[0] = f"🕓 **Outdated**: the pull request has {news}. {parts[0].lstrip('# ')}"
    # The table is what others rely on, so it is our part that gives way, the largest piece first.
    while len(parts) > 1 and len("\n\n".join([header, ours, *parts, table])) > MAX_CHARACTERS:
        parts.remove(max(parts[1:], key=len))
    if build.is_outdated and build.report and parts[1:]:
        kept = (part for part in parts[1:] if not part.startswith("```mermaid"))
        parts[1:] = [folded("The report", "\n\n".join(kept))]
    return "\n\n".join([header, ours, *parts, table])[:MAX_CHARACTERS]


def _our_part(build: Build, is_one_of_many: bool, require_tests: bool) -> Iterator[str]:
    report, headline = build.report, outcome.headline(build, require_tests)
    rest = prose(f".{headline.rest}.")[1:]  # the first dot keeps a leading space
    line = f"{headline.symbol} **{headline.title}**{rest}"
    # A result has to stand out from the header, and what to type from the result.
    yield f"### {line}" if report else line
    yield prose(outcome.next_step(build))
    if attempt := build.attempt:
        yield prose(f"Attempt {attempt.number} of {attempt.of}, since {attempt.reason}.")
    is_surveyed = build.plan is not None and build.plan.is_surveyed
    if not (is_surveyed or (report and report.easyconfigs)):
        yield easyconfig_names(build)
    for warning in build.warnings[:_MAX_WARNINGS]:
        yield f"⚠️ {prose(warning)}"
    if build.plan and (is_surveyed or report):
        yield from plan_parts(build.plan, report, is_one_of_many)
    elif not report:
        yield build_list(build)
    else:
        yield from report_parts(report, is_one_of_many)
    if report and report.log_url:
        yield f"[The whole log]({report.log_url}), compressed."
    if report and report.reproduce:
        yield folded("Reproduce it by hand", block(report.reproduce))
    if build.sizing and (sizing := _undisputed(build, build.sizing)).options:
        yield sizing_note(sizing, build.options)
    if build.options:
        yield folded("Slurm options", options_table(build.options) + _packing(build))
    yield _provenance(build)


def _provenance(build: Build) -> str:
    """What the label would deploy."""
    source, lines = build.source, []
    if source:
        lines.append(f"Base branch: {code(source.base_branch)} at {code(source.base_sha[:8])}")
    for name, checksum in (build.report.checksums if build.report else {}).items():
        value = code(checksum) if checksum else "none, since it is missing or too large"
        lines.append(f"SHA-256 of {code(clipped(name, 255))}: {value}")
    return f"<sub>{'<br>'.join(lines)}</sub>" if lines else ""


def _undisputed(build: Build, sizing: Sizing) -> Sizing:
    """A suggestion from before the job gives way to what the job itself has shown."""
    report = build.report or Report("UNKNOWN")
    ran_out = report.ending in (Ending.OUT_OF_MEMORY, Ending.TIME_LIMIT)
    disputed = {each.name for each in sizing.options} if ran_out else report.advised
    kept = (each for each in sizing.options if each in build.options or each.name not in disputed)
    return replace(sizing, options=tuple(kept))


def _packing(build: Build) -> str:
    if build.pack is None:
        return ""
    size = as_text([option for option in build.pack.options if option.source == Layer.PACKING])
    return "\n\n" + prose(
        f"It is one of {build.pack.builds} builds in job {build.files.job_id}, which runs "
        f"{build.pack.slots} at a time with `{size}`."
    )
