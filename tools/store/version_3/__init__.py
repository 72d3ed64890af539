"""Turn the rows of versions 1 and 2 into builds, jobs and installations.

There, one table held scripted builds, graphs (with a `plan`) and the jobs of graphs (with a
`part`). Every row keeps its id, as a build, as a job or as both: posts, measurements, journals
and the files of running jobs refer to it. This works on plain JSON, so that it stays right when
tools/model changes.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from tools.common.errors import BotError
from tools.store.version_3.builds import add_build
from tools.store.version_3.jobs import add_job, add_retries
from tools.store.version_3.old_row import OVER, Json, read


def split_builds(connection: sqlite3.Connection) -> None:
    # Both by the id of a graph, which is lower than those of its jobs.
    open_graphs: dict[int, Json] = {}
    jobs_to_come: dict[int, int] = {}
    for row_id, in_history, data in connection.execute(
        "SELECT id, in_history, data FROM old_builds ORDER BY id"
    ):
        with _blaming(row_id):
            old = read(data)
            if plan := old.get("plan"):
                jobs_to_come[row_id] = int(plan["parts_made"])
                if old["state"] not in OVER:
                    open_graphs[row_id] = old
                add_build(connection, row_id, old)
            elif not (part := old.get("part")):
                add_job(connection, row_id, old, in_history, None)
                add_build(connection, row_id, old)
            # Otherwise an admin has deleted the graph, as the error below advises.
            elif part["of"] in jobs_to_come:
                jobs_to_come[part["of"]] -= 1
                add_job(connection, row_id, old, in_history, open_graphs.get(part["of"]))
        # The next records then take its pages, or the file would grow to twice its size.
        connection.execute("DELETE FROM old_builds WHERE id = ?", [row_id])
    for row_id, missing in jobs_to_come.items():
        if missing:
            raise unreadable(row_id, "The row of one of its jobs is missing.")
    # No id is used again: the log and old links have shown those of all rows as those of builds.
    connection.execute("DELETE FROM sqlite_sequence WHERE name IN ('builds', 'jobs')")
    for table in "builds", "jobs":
        connection.execute(
            "INSERT INTO sqlite_sequence"
            " SELECT ?, seq FROM sqlite_sequence WHERE name = 'old_builds'",
            [table],
        )
    for row_id, old in open_graphs.items():
        with _blaming(row_id):
            add_retries(connection, row_id, old)


@contextmanager
def _blaming(row_id: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, sqlite3.IntegrityError) as error:
        raise unreadable(row_id, repr(error)) from error


def unreadable(row_id: int, detail: str) -> BotError:
    return BotError(
        f"Build {row_id} in the store can't be read, so the store was not upgraded.",
        f"Restore a backup, or give that build up with `DELETE FROM builds WHERE id = {row_id}`.",
        detail,
    )
