"""Builds and replies, for a terminal."""

import html
import re
import textwrap
from collections.abc import Sequence

from rich.markdown import Markdown
from rich.text import Text

from eessi_bot.terminal.lines import USAGE_HEAD, console, say, show, show_table
from tools.comments.outcome import job_headline
from tools.comments.rows import rows_of
from tools.comments.view import view_of
from tools.common import safe_files
from tools.common.text import visible
from tools.config.model import Config
from tools.forge.base import Comment
from tools.model import Job, JobState, Records


def state_line(job: Job) -> str:
    is_queued = job.state is JobState.QUEUED
    reason = f" ({job.pending_reason})" if job.pending_reason and is_queued else ""
    what = f" ({', '.join(job.work.named)[:60] or 'tests'})" if job.work.is_surveyed else ""
    return f"Job {job.name}{what}: {job_headline(job).title.lower()}{reason}"


def live_line(job: Job) -> Text:
    """The state, or the last thing that a running job has printed."""
    lines = visible(safe_files.read_tail(job.log_file(), 2000)).strip().splitlines()
    line = lines[-1] if lines and job.state is JobState.RUNNING else state_line(job)
    return Text(line[:70])


def print_comments(config: Config, comments: Sequence[Comment], builds: Sequence[Records]) -> None:
    by_comment = {each.build.comment.id: each for each in builds}
    for comment in comments:
        print()
        if comment.id in by_comment:
            print_build(config, by_comment[comment.id])
        else:
            print_reply(comment.body)
    print()


def print_reply(body: str) -> None:
    console().print(Markdown(_with_fences(body)), width=100)


def print_build(config: Config, records: Records) -> None:
    view = view_of(config, records)
    show(f"{view.headline.symbol} {records.build.target}: {view.headline}", "bold")
    report = records.build.report
    show(report.problem.text if report and report.problem else "")
    for line in view.next_step, *view.lines:
        show(line)
    for warning in view.warnings:
        show(f"Warning: {warning}", "yellow")
    for failure in view.failures:
        show(failure.line)
        for excerpt in failure.excerpts:
            say(f"\n{excerpt.title}:\n{textwrap.indent(excerpt.text, '  ')}")
    show_table(USAGE_HEAD, view.usage)
    show_table(view.easyconfigs.head, view.easyconfigs.rows)
    for line in *view.regressions, *view.advice, *view.remarks:
        show(line)
    for source in dict.fromkeys(option.source for option in view.options):
        written = " ".join(option.written for option in view.options if option.source == source)
        show(f"From {source}: {written}")
    for row in rows_of(config, records)[-2:]:
        words = html.unescape(re.sub(r"<[^<>]*>", " ", row.text)).split()
        show(f"{row.status.capitalize()}: {' '.join(words)[:400]}")
    for note in view.notes:
        show(note)
    show(f"Log: {records.job.log_file()}" if records.job.ref else "")


def _with_fences(body: str) -> str:
    """Rich leaves HTML out, so what a reply has as HTML becomes Markdown again."""
    body = re.sub(r"<tr><td>(.*?)</td><td>(.*?)</td></tr>", r"- \1, from \2", body)
    body = re.sub(r"<tr>.*</tr>|</?(table|details( open)?|summary)>", "", body)
    body = re.sub(r"<pre>(.*?)</pre>", lambda m: f"~~~~~~\n{html.unescape(m[1])}\n~~~~~~", body)
    return re.sub(r"</?code>|<!--.*?-->", "", body)
