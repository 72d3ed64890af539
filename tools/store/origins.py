"""A build's origin as the columns `repo`, `pr` and `branch`."""

import sqlite3

from tools.model import BranchRef, Origin, PullRef

IS_ORIGIN = "repo = ? AND pr IS ? AND branch IS ?"


def columns_of(origin: Origin) -> tuple[str, int | None, str | None]:
    if isinstance(origin, PullRef):
        return origin.repo, origin.number, None
    return origin.repo, None, origin.branch


def origin_in(row: sqlite3.Row) -> Origin:
    repo = row["repo"]
    return BranchRef(repo, row["branch"]) if row["pr"] is None else PullRef(repo, row["pr"])
