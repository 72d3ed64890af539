"""The one rule for how a target stands, and how all targets of a commit do together."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from tools.comments.markdown import code
from tools.common import units
from tools.forge.base import StatusState
from tools.model import PASSED, UNDER_WAY, Result

_SYMBOLS = {
    **dict.fromkeys((Result.FAILED, Result.NOT_SUBMITTED), "❌"),
    Result.CANCELLED: "🚫",
    Result.UNKNOWN: "❔",
    **dict.fromkeys(UNDER_WAY, "⏳"),
    **dict.fromkeys(PASSED, "✅"),
}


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
    """A build of this instance or of another."""

    goal: Goal
    node: str
    result: Result
    # Empty where it is not recorded.
    commit: str
    at: float
    url: str
    # Its job's state, for `bot: status`.
    status: str = ""
    # It was built, but its tests failed. Whether that is a failure, `result` says.
    have_tests_failed: bool = False
    # The rest is known only of our own.
    is_installed: bool = False
    # Plain text: for each failure its words, which are the same on every target, and its line.
    causes: tuple[tuple[str, str], ...] = ()
    build_id: int = 0
    node_type: str = ""
    base_branch: str = ""

    def is_of(self, head_sha: str, base_branch: str) -> bool:
        return head_sha.startswith(self.commit or "-") and self.base_branch in ("", base_branch)

    @property
    def symbol(self) -> str:
        return "⚠️" if self.have_tests_failed and self.result in PASSED else _SYMBOLS[self.result]

    @property
    def state(self) -> StatusState:
        if self.result in UNDER_WAY:
            return "pending"
        return "success" if self.result in PASSED else "failure"

    @property
    def rank(self) -> tuple[int, bool, bool]:
        """The worst is the lowest. Of two that were built for one target, only one is installed."""
        return list(Result).index(self.result), not self.have_tests_failed, not self.is_installed


@dataclass(frozen=True)
class Tally:
    state: StatusState
    symbol: str
    # Plain text.
    text: str


def deciding(builds: Iterable[Listed], head_sha: str, base_branch: str) -> dict[Goal, Listed]:
    """For each goal, the worst among the newest builds of this commit on each kind of node.

    `builds` has the oldest first.
    """
    of_head = (each for each in builds if each.is_of(head_sha, base_branch))
    newest = {(each.goal, each.node_type or each.node): each for each in of_head}
    by_rank = sorted(newest.values(), key=lambda each: each.rank, reverse=True)
    return {each.goal: each for each in by_rank}


def needs_building(found: Mapping[Goal, Listed], goal: Goal) -> bool:
    return goal not in found or found[goal].state == "failure"


def tally(found: Mapping[Goal, Listed], expected: Collection[Goal]) -> Tally:
    """For the summary's heading, and the status of the whole pull request."""
    known = [found[goal] for goal in expected if goal in found]
    results = Counter(each.result for each in known)
    if results[Result.NOTHING_TO_BUILD] == len(expected):
        return Tally("success", "✅", "Nothing to build")
    passed = sum(results[each] for each in PASSED)
    how = "built" if results[Result.BUILT] == passed else "built or up to date"
    how = "up to date" if passed and not results[Result.BUILT] else how
    others = {
        "installed": sum(each.is_installed for each in known),
        "with failed tests": sum(e.have_tests_failed and e.result in PASSED for e in known),
        "failed": results[Result.FAILED] + results[Result.NOT_SUBMITTED],
        "cancelled": results[Result.CANCELLED],
        "without a result": results[Result.UNKNOWN],
        "under way": sum(results[each] for each in UNDER_WAY),
        "not tried": len(expected) - len(known),
    }
    text = f"{passed} of {units.count(len(expected), 'target')} {how}"
    text += "".join(f", {count} {words}" for words, count in others.items() if count)
    worst = min(known, key=lambda each: each.rank, default=None)
    if worst is None or (worst.state == "success" and others["not tried"]):
        return Tally("pending", "⬜", text)
    return Tally(worst.state, worst.symbol, text)
