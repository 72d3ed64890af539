"""Read the job comments of other instances, for which there is nothing but the comment."""

import calendar
import re
import string
import time

from tools.comments import status_table
from tools.comments.standing import Goal, Listed
from tools.comments.status_table import FINISHED, TEST_RESULT
from tools.config.messages import SubmittedJobComments
from tools.forge.base import Comment
from tools.model import Result

_MAX_HEADER = 1500
# In the order in which they are looked for: a failure's description may mention a success.
_RESULTS = {"FAILURE": Result.FAILED, "SUCCESS": Result.BUILT}


def read_job_comment(
    comment: Comment, site_words: SubmittedJobComments, require_tests: bool
) -> Listed | None:
    """None unless it starts like a job comment, in this site's words or in the usual ones."""
    above, lines = status_table.split(comment.body)
    rows = [row for row in map(status_table.cells, lines) if len(row) == 3]
    header = above[:_MAX_HEADER].strip()
    for words in (site_words, SubmittedJobComments()):
        if rows and (found := _read_header(header, words)):
            goal, node = found
            finished = next((row for row in rows if row[1] == FINISHED), None)
            date, status, text = finished or rows[-1]
            have_tests_failed = any(r[1] == TEST_RESULT and "FAILURE" in r[2] for r in rows)
            result = _result(text) if finished else Result.RUNNING
            # Any full commit id, since instances word that line differently.
            commit = re.search(r"(?<![\w/])[0-9a-f]{40}\b", header.partition("<!--")[0])
            return Listed(
                goal=goal,
                node=node,
                result=result.with_tests(have_tests_failed, require_tests),
                commit=commit[0] if commit else "",
                at=_parse_date(date),
                status=status[:40],
                url=comment.url,
                have_tests_failed=have_tests_failed and result is Result.BUILT,
            )
    return None


def _result(text: str) -> Result:
    result = next((_RESULTS[word] for word in _RESULTS if word in text), Result.UNKNOWN)
    was_cancelled = result is not Result.BUILT and "cancel" in text[:200].lower()
    return Result.CANCELLED if was_cancelled else result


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
