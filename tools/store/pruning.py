"""Forget the events and posts of pull requests on which nothing has happened for a while."""

from tools.model import PullRef
from tools.store.cursors import PRUNED, Cursors
from tools.store.database import Database

_ACTIVE = """SELECT repo, pr FROM events WHERE state = 'waiting' OR received_at >= ?1
    UNION SELECT repo, pr FROM builds WHERE is_open AND pr
    UNION SELECT repo, pr FROM listings WHERE ended_at >= ?1 AND pr"""
# An open pull request keeps its last push, or a poll would take it for a new one.
_OLD_EVENTS = f"""FROM events WHERE (repo, pr) NOT IN ({_ACTIVE})
    AND NOT (kind = 'head_arrived' AND id IN (
        SELECT max(id) FROM events WHERE kind IN ('head_arrived', 'closed') GROUP BY repo, pr))"""
_OLD_POSTS = f"""SELECT posts.id FROM posts
    LEFT JOIN builds ON builds.id = json_extract(posts.data, '$.build_id')
    WHERE wanted = published AND (
        coalesce(repo, json_extract(posts.data, '$.pr.repo')),
        coalesce(pr, json_extract(posts.data, '$.pr.number'))
    ) NOT IN ({_ACTIVE})"""


def active_since(database: Database, since: float) -> list[PullRef]:
    return [PullRef(*row) for row in database.query(_ACTIVE, since)]


def prune(database: Database, before: float) -> tuple[int, int]:
    """How many events and posts were deleted. Builds and measurements are kept."""
    with database.transaction():
        time = "CASE WHEN json_valid(data) THEN json_extract(data, '$.at') END"
        for repo, at in database.query(
            f"SELECT repo, max({time}) {_OLD_EVENTS} GROUP BY repo", before
        ):
            Cursors(database).advance(f"{repo} {PRUNED}", at or 0)
        database.execute(f"DELETE FROM commands WHERE event IN (SELECT id {_OLD_EVENTS})", before)
        events = database.execute(f"DELETE {_OLD_EVENTS}", before)
        posts = database.execute(f"DELETE FROM posts WHERE id IN ({_OLD_POSTS})", before)
    return events.rowcount, posts.rowcount
