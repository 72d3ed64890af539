"""Read the job comments of other instances, for which there is nothing but the comment."""

import calendar
import re
import string
import time

from tools.comments import status_table
from tools.comments.standing import Goal, Listed
from tools.config.messages import SubmittedJobComments
from tools.forge.base import Comment
from tools.model import TEST_RESULT, Verdict

_MAX_HEADER = 1500
# In the order in which they are looked for: a failure's description may mention a success.
_VERDICTS: tuple[Verdict, ...] = ("FAILURE", "SUCCESS", "UNKNOWN")


def read_job_comment(comment: Comment, site_words: SubmittedJobComments) -> Listed | None:
    """None unless it starts like a job comment, in this site's words or in the usual ones."""
    above, lines = status_table.split(comment.body)
    rows = [row for row in map(status_table.cells, lines) if len(row) == 3]
    header = above[:_MAX_HEADER].strip()
    for words in (site_words, SubmittedJobComments()):
        if rows and (found := _read_header(header, words)):
            goal, node = found
            finished = next((row for row in rows if row[1] == "finished"), None)
            date, status, text = finished or rows[-1]
            verdict = next((word for word in _VERDICTS if word in text), _VERDICTS[-1])
            # Any full commit id, since instances word that line differently.
            commit = re.search(r"(?<![\w/])[0-9a-f]{40}\b", header.partition("<!--")[0])
            return Listed(
                goal=goal,
                node=node,
                verdict=verdict if finished else None,
                commit=commit[0] if commit else "",
                at=_parse_date(date),
                status=status[:40],
                url=comment.url,
                have_tests_failed=any(r[1] == TEST_RESULT and "FAILURE" in r[2] for r in rows),
                was_cancelled=bool(finished) and "cancel" in text[:200].lower(),
            )
    return None


def _read_header(header: str, words: SubmittedJobComments) -> tuple[Goal, str] | None:
    three_lines = "\n".join(
        [words.new_job_instance_repo, words.build_on_arch, words.build_for_arch]
    )
    for template in filter(None, (three_lines, words.initial_comment)):
        if match := re.match(_pattern(template, words.with_accelerator), header):
            value = match.groupdict("").get
            old_arch = value("arch_name", "").replace("-", "/")
            accelerator = value("for_accelerator") or value("accelerator_spec", "")
            goal = Goal(value("for_arch") or old_arch, accelerator, value("repo_id", ""))
            return goal, " ".join(
                filter(None, [value("on_arch") or old_arch, value("on_accelerator")])
            )
    return None


def _pattern(template: str, with_accelerator: str) -> str:
    """A regular expression for what the template turns into, with a group for each placeholder."""
    pattern, seen = "", set()
    for literal, name, _, _ in string.Formatter().parse(template):
        pattern += re.escape(literal)
        if name is None:
            continue
        group = r"[^`\s]{0,200}" if name != "app_name" else r"[^`\n]{0,100}"
        group = group if name in seen else f"(?P<{name}>{group})"
        seen.add(name)
        if "accelerator" in name:
            before, _, after = with_accelerator.partition("{accelerator}")
            group = f"(?:{re.escape(before)}{group}{re.escape(after)})?"
        pattern += group
    return pattern


def _parse_date(text: str) -> float:
    try:
        return calendar.timegm(time.strptime(text, status_table.DATE_FORMAT))
    except ValueError:
        return 0
