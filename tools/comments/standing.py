"""The one rule for how a target stands, for the commit status, the summary and `only:missing`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tools.comments.markdown import code
from tools.model import Verdict

# Tests are "ignored" if they failed on a site that does not require them.
Standing = Literal[
    "failed", "tests failed", "cancelled", "unknown", "running", "tests ignored", "built"
]
# The worst first.
SYMBOLS: dict[Standing, str] = {
    "failed": "❌",
    "tests failed": "❌",
    "cancelled": "🚫",
    "unknown": "❔",
    "running": "⏳",
    "tests ignored": "⚠️",
    "built": "✅",
}
GOOD = ("tests ignored", "built")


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
    have_tests_failed: bool = False
    are_tests_required: bool = True
    was_cancelled: bool = False
    # The rest is known only of our own. Plain text.
    cause: str = ""
    line: str = ""
    core_s: float = 0
    build_id: int = 0
    node_type: str = ""
    base_branch: str = ""

    def is_of(self, head_sha: str, base_branch: str) -> bool:
        return head_sha.startswith(self.commit or "-") and self.base_branch in ("", base_branch)

    @property
    def standing(self) -> Standing:
        if self.verdict == "SUCCESS" and self.have_tests_failed:
            return "tests failed" if self.are_tests_required else "tests ignored"
        if self.verdict == "SUCCESS":
            return "built"
        if self.was_cancelled:
            return "cancelled"
        if self.verdict is None:
            return "running"
        return "failed" if self.verdict == "FAILURE" else "unknown"


def deciding(jobs: Iterable[Listed], head_sha: str, base_branch: str) -> dict[Goal, Listed]:
    """For each goal, the worst among the newest builds of this commit on each kind of node.

    `jobs` has the oldest first.
    """
    of_head = (job for job in jobs if job.is_of(head_sha, base_branch))
    newest: Sequence[Listed] = list(
        {(job.goal, job.node_type or job.node): job for job in of_head}.values()
    )
    order = list(SYMBOLS)
    return {job.goal: job for job in sorted(newest, key=lambda job: -order.index(job.standing))}


def covered_goals(jobs: Iterable[Listed], head_sha: str, base_branch: str) -> set[Goal]:
    found = deciding(jobs, head_sha, base_branch)
    return {goal for goal in found if found[goal].standing in (*GOOD, "running")}
