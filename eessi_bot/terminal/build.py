"""Builds and replies, for a terminal."""

import html
import re
import textwrap
from collections.abc import Sequence

from rich.markdown import Markdown
from rich.text import Text

from eessi_bot.terminal.lines import USAGE_HEAD, console, say, show, show_table
from tools.comments import outcome
from tools.comments import plan as graph
from tools.comments.graph import total
from tools.comments.report import easyconfig_rows
from tools.common import safe_files
from tools.common.text import visible
from tools.forge.base import Comment
from tools.model import Build, Plan, State


def state_line(build: Build) -> str:
    is_queued = build.state is State.QUEUED
    reason = f" ({build.pending_reason})" if build.pending_reason and is_queued else ""
    what = f" ({', '.join(build.easyconfigs)[:60]})" if build.part and build.easyconfigs else ""
    return f"Job {build.job_name}{what}: {outcome.headline(build).title.lower()}{reason}"


def live_line(build: Build) -> Text:
    """The state, or the last thing that a running job has printed."""
    lines = visible(safe_files.read_tail(build.log_file(), 2000)).strip().splitlines()
    line = lines[-1] if lines and build.state is State.RUNNING else state_line(build)
    return Text(line[:70])


def print_comments(comments: Sequence[Comment], builds: Sequence[Build]) -> None:
    by_comment = {build.comment_id: build for build in builds}
    for comment in comments:
        print()
        if comment.id in by_comment:
            _print_build(by_comment[comment.id])
        else:
            print_reply(comment.body)
    print()


def print_reply(body: str) -> None:
    console().print(Markdown(_with_fences(body)), width=100)


def _print_build(build: Build) -> None:
    headline = outcome.headline(build)
    show(f"{headline.symbol} {build.target}: {headline}", "bold")
    report = build.report
    show(report.next_step if report else "")
    if build.plan:
        _print_plan(build.plan)
    for excerpt in report.excerpts if report else ():
        say(f"\n{excerpt.title}:\n{textwrap.indent(excerpt.text, '  ')}")
    if build.easyconfigs and not (build.plan or (report and report.easyconfigs)):
        show(f"New or changed: {', '.join(build.easyconfigs)}")
    if not report and len(build.all_easyconfigs) > len(build.easyconfigs):
        show(f"{total(build.graph.builds)}.")
    for warning in build.warnings:
        show(f"Warning: {warning}", "yellow")
    if report and report.usage:
        show_table(USAGE_HEAD, outcome.usage_rows(report.usage))
        rows = [row[:4] for row in easyconfig_rows(report.easyconfigs, {}, "stopped")]
        show_table(["Easyconfig", "Time", "CPU", "Peak memory"], rows)
        for advice in report.advice:
            show(advice)
    for source in dict.fromkeys(option.source for option in build.options):
        written = " ".join(option.written for option in build.options if option.source == source)
        show(f"From {source}: {written}")
    for row in build.rows[-2:]:
        words = html.unescape(re.sub(r"<[^<>]*>", " ", row.text)).split()
        show(f"{row.status.capitalize()}: {' '.join(words)[:400]}")
    for note in build.report.notes if build.report else ():
        show(note)
    show(f"Log: {build.log_file()}")


def _print_plan(plan: Plan) -> None:
    if plan.test_only:
        show(f"Warning: this is a test only, since {plan.test_only}.", "yellow")
    for line, failure in graph.failed(plan):
        show(f"{line} {failure.next_step}".strip())
        for excerpt in failure.excerpts:
            say(f"\n{excerpt.title}:\n{textwrap.indent(excerpt.text, '  ')}")
    show_table(graph.HEAD, graph.rows(plan, plan.installations))
    for line in graph.totals(plan), *graph.remarks(plan):
        show(line)


def _with_fences(body: str) -> str:
    """Rich leaves HTML out, so what a reply has as HTML becomes Markdown again."""
    body = re.sub(r"<tr><td>(.*?)</td><td>(.*?)</td></tr>", r"- \1, from \2", body)
    body = re.sub(r"<tr>.*</tr>|</?(table|details( open)?|summary)>", "", body)
    body = re.sub(r"<pre>(.*?)</pre>", lambda m: f"~~~~~~\n{html.unescape(m[1])}\n~~~~~~", body)
    return re.sub(r"</?code>|<!--.*?-->", "", body)
