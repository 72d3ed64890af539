"""What an admin should look into: waste by software, refused commands, and posts that fail."""

import re
from collections import defaultdict
from dataclasses import dataclass

from tools.forge.events import DEPLOY_LABEL
from tools.model import Origin, PullRef, Result
from tools.store.overview import Filter, Overview

_AT_ONCE = 5000


@dataclass
class Waste:
    name: str
    builds: int = 0
    idle_core_s: float = 0
    unused_byte_s: float = 0
    # What was held by jobs that did not succeed.
    lost_core_s: float = 0


@dataclass(frozen=True)
class Refusal:
    origin: Origin
    comment_id: int | None
    sender: str
    at: float
    command: str
    # Markdown.
    reason: str


@dataclass(frozen=True)
class FailedPost:
    pr: PullRef
    kind: str
    error: str
    failed_tries: int
    # None if it was given up.
    next_try_at: float | None


def waste_by_software(store: Overview, since: float, wanted: Filter) -> list[Waste]:
    condition, values = store.condition_of(wanted)
    sql = (
        "SELECT software, count(*), total(idle_core_s), total(unused_byte_s),"
        " total(waste.lost_core_s) FROM listings CROSS JOIN waste USING (build)"
        f" WHERE build > ? AND build <= ? AND +ended_at >= ? AND {condition} GROUP BY software"
    )
    found: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0, 0])
    newest = store.query("SELECT max(build) FROM listings")[0][0] or 0
    for start in range(0, newest, _AT_ONCE):
        for name, *sums in store.query(sql, start, start + _AT_ONCE, since, *values):
            found[name] = [old + new for old, new in zip(found[name], sums, strict=True)]
    return [Waste(name, int(builds), *sums) for name, (builds, *sums) in found.items()]


def refusals(store: Overview, limit: int) -> list[Refusal]:
    """The newest first: commands and labels that came to nothing, and builds that got no job."""
    found = []
    for row in store.query(
        "SELECT repo, pr, kind, received_at, line, json_extract(outcome, '$.reply') AS reason,"
        " json_extract(data, '$.comment_id') AS comment, json_extract(data, '$.sender') AS sender,"
        " json_extract(data, '$.body') AS body FROM commands JOIN events ON id = event"
        " WHERE json_extract(outcome, '$.kind') IN ('refused', 'no match') AND json_valid(data)"
        " ORDER BY event DESC LIMIT ?",
        limit,
    ):
        command = DEPLOY_LABEL
        if row["kind"] == "commented":
            command = "".join(re.split(r"\r\n|\r|\n", row["body"])[row["line"] - 1 : row["line"]])
        pr = PullRef(row["repo"], row["pr"])
        found.append(
            Refusal(pr, row["comment"], row["sender"], row["received_at"], command, row["reason"])
        )
    for build in store.search(Filter((Result.NOT_SUBMITTED,)), limit):
        if build.report and build.report.problem:
            command, why = f"A build for {build.target}", build.report.problem.explanation
            found.append(Refusal(build.origin, None, build.owner, build.created_at, command, why))
    return sorted(found, key=lambda each: -each.at)[:limit]


def failed_posts(store: Overview, limit: int) -> list[FailedPost]:
    def value(name: str) -> str:
        return f"json_extract(posts.data, '$.{name}')"

    rows = store.query(
        f"SELECT coalesce(repo, {value('pr.repo')}), coalesce(pr, {value('pr.number')}),"
        f" {value('kind')}, {value('error')}, failed_tries,"
        " CASE WHEN wanted > published THEN posts.not_before END"
        f" FROM posts LEFT JOIN builds ON builds.id = {value('build_id')}"
        f" WHERE {value('error')} != '' ORDER BY posts.id DESC LIMIT ?",
        limit,
    )
    return [FailedPost(PullRef(repo, number), *rest) for repo, number, *rest in rows]
