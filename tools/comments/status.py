"""The table of all builds, in the reply to `bot: status`."""

from collections.abc import Sequence
from typing import Literal

from tools.comments.markdown import code, prose
from tools.comments.standing import SYMBOLS, Listed
from tools.comments.status_table import date

_MAX_ROWS = 200


def last_builds(jobs: Sequence[Listed]) -> list[Listed]:
    """The newest for each goal. A finished job wins over an unfinished one."""
    ranked = sorted(jobs, key=lambda job: (job.goal, job.verdict is not None, job.at))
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
    words = dict.fromkeys(("tests failed", "tests ignored"), "SUCCESS, but the tests failed")
    words["cancelled"] = "CANCELLED"
    return f"{SYMBOLS[job.standing]} {words.get(job.standing, job.verdict)}" if job.verdict else ""
