"""The reply to `bot: status`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from tools.comments.markdown import code, prose
from tools.comments.status_table import date
from tools.model import Verdict

_MAX_ROWS = 200
_MAX_LACKING = 50
_SYMBOLS = {"SUCCESS": "✅", "FAILURE": "❌", "UNKNOWN": "❔"}


@dataclass(frozen=True, order=True)
class Goal:
    """What a build is for, wherever it runs."""

    arch: str
    accelerator: str
    repo_id: str

    @property
    def platform(self) -> str:
        return ", ".join(code(part) for part in (self.arch, self.accelerator) if part)


@dataclass(frozen=True)
class Listed:
    """A job of this instance or of another."""

    goal: Goal
    node: str
    # None while the job is unfinished.
    verdict: Verdict | None
    # Empty where it is not recorded.
    commit: str
    at: float
    status: str
    url: str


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
                f"{_SYMBOLS[job.verdict]} {job.verdict}" if job.verdict else "",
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


def coverage(jobs: Sequence[Listed], expected: Collection[Goal], head_sha: str) -> str:
    """Which goals, of those ever built here and those expected, lack a success of the head."""
    goals = sorted({*expected, *(job.goal for job in jobs)})
    of_head = [job for job in jobs if job.commit and head_sha.startswith(job.commit)]
    built = {job.goal for job in of_head if job.verdict == "SUCCESS"}
    under_way = {job.goal for job in of_head if job.verdict is None}
    unrecorded = {job.goal for job in jobs if job.verdict == "SUCCESS" and not job.commit}
    lines = []
    for goal in goals:
        if goal not in built:
            note = "built, but the commit is not recorded" if goal in unrecorded else ""
            note = "under way" if goal in under_way else note
            lines.append(f"- {goal.platform} for {code(goal.repo_id)}" + (note and f" ({note})"))
    head = code(head_sha[:8])
    if not lines:
        return f"Every target here has a successful build of {head}." if goals else ""
    more = [f"- and {len(lines) - _MAX_LACKING} more"] if len(lines) > _MAX_LACKING else []
    return "\n".join(
        [f"No successful build of the head, {head}, yet:\n", *lines[:_MAX_LACKING], *more]
    )
