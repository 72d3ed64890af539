"""The table of all builds, in the reply to `bot: status`."""

from collections.abc import Sequence
from typing import Literal

from tools.comments.markdown import code, prose
from tools.comments.standing import Listed
from tools.comments.status_table import date
from tools.model import UNDER_WAY, Result

_MAX_ROWS = 200
# As the original bot has them.
_WORDS = {Result.BUILT: "SUCCESS", Result.FAILED: "FAILURE", Result.NOT_SUBMITTED: "FAILURE"}


def last_builds(jobs: Sequence[Listed]) -> list[Listed]:
    """The newest for each goal. A finished job wins over an unfinished one."""
    ranked = sorted(jobs, key=lambda job: (job.goal, job.result not in UNDER_WAY, job.at))
    return list({job.goal: job for job in ranked}.values())


def status_table(jobs: Sequence[Listed], layout: Literal["0.8", "0.9"]) -> str:
    if not jobs:
        return "There are no builds of this pull request yet."
    first = ["arch"] if layout == "0.8" else ["on", "for", "repo"]
    head = [*first, "result", "commit SHA", "date", "status", "url"]
    rows = [head, ["---"] * len(head)]
    for job in jobs[-_MAX_ROWS:]:
        where = [code(job.node), job.goal.platform, code(job.goal.repo_id)]
        rows.append(
            [
                *([" ".join(where[1:])] if layout == "0.8" else where),
                _result(job),
                job.commit and code(job.commit[:8]),
                date(job.at),
                prose(job.status),
                job.url and f"[comment]({job.url})",
            ]
        )
    table = "\n".join(f"|{'|'.join(row)}|" for row in rows)
    if len(jobs) > _MAX_ROWS:
        return f"These are the last {_MAX_ROWS} of {len(jobs)} builds.\n\n{table}"
    return table


def _result(job: Listed) -> str:
    words = _WORDS.get(job.result, job.result.upper())
    words = "SUCCESS, but the tests failed" if job.have_tests_failed else words
    words += ", installed" if job.is_installed else ""
    return "" if job.result in UNDER_WAY else f"{job.symbol} {words}"
