"""Events that were received, and which of their commands have been carried out."""

import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Literal

from pydantic import TypeAdapter

from tools.common.errors import BotError
from tools.forge.events import Commented, Event, HeadArrived, Labeled
from tools.model import PullRef
from tools.store.cursors import PRUNED, Cursors
from tools.store.database import Database
from tools.store.repositories import Repositories

# An accepted command shows its effect elsewhere; an answered one is done with its reply. One that
# matches no node type or build here may be meant for another instance, like one "not for us".
OutcomeKind = Literal["accepted", "answered", "refused", "no match", "not for us"]
# A label has no lines. Its outcome is stored under this number.
LABEL_LINE = 0

_SAME_LABELLING_S = 3
EVENT_JSON: TypeAdapter[Event] = TypeAdapter(Event)


@dataclass(frozen=True)
class Received:
    id: int
    delivery: str
    event: Event
    received_at: float
    failed_tries: int
    # How often an admin has put it back after it was set aside.
    retries: int = 0

    def age_of(self, made_at: float) -> float:
        """Time in the inbox counts if the event has failed there, as on credentials."""
        return (time.time() if self.failed_tries else self.received_at) - made_at


@dataclass(frozen=True)
class Outcome:
    """What came of one command. `reply` is Markdown."""

    kind: OutcomeKind
    reply: str
    # How many builds it has started, each with its first job.
    jobs: int = 0
    # It has "no match", but names this instance, and so gets its reply.
    is_addressed: bool = False


_OUTCOME = TypeAdapter(Outcome)


def comment_key(comment: Commented) -> str:
    return f"comment {comment.comment_id}"


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.repositories = Repositories(database)

    def add(self, delivery: str, event: Event) -> bool:
        """False if it was there already, by whichever route it came."""
        key = delivery
        if isinstance(event, Commented):
            key = comment_key(event)
        with self._database.transaction():
            if isinstance(event, Commented | Labeled) and self._may_have_been_pruned(event):
                return False
            if isinstance(event, Labeled) and self._came_by_other_route(event):
                return False
            if isinstance(event, Commented) and event.edited:
                if self._select("key = ?", key):
                    return False
                # The comment as it was written may yet be delivered.
                key += " edited"
            added = self._database.execute(
                "INSERT OR IGNORE INTO events (key, delivery, repo, pr, kind, data, received_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                *(key, delivery, event.pr.repo, event.pr.number, event.kind),
                *(EVENT_JSON.dump_json(event).decode(), time.time()),
            )
        return added.rowcount == 1

    def _may_have_been_pruned(self, event: Commented | Labeled) -> bool:
        """A poll or a redelivery must not bring it back, since it would be carried out again."""
        newest = Cursors(self._database).get(f"{event.pr.repo} {PRUNED}")
        return newest is not None and 0 < event.at <= newest + _SAME_LABELLING_S

    def _came_by_other_route(self, event: Labeled) -> bool:
        """A webhook has no id for a labelling, and its time may differ a little from a poll's."""
        stored = self._select("repo = ? AND pr = ? AND kind = 'labeled'", *astuple(event.pr))
        return any(
            (other.label, other.sender, other.polled)
            == (event.label, event.sender, not event.polled)
            and abs(other.at - event.at) <= _SAME_LABELLING_S
            for other in (each.event for each in stored)
            if isinstance(other, Labeled)
        )

    def identify(self, received: Received, key: str, event: Event) -> bool:
        """Store what an event has turned out to be. False if that one was there already."""
        changed = self._database.execute(
            "UPDATE OR IGNORE events SET key = ?, data = ? WHERE id = ?",
            *(key, EVENT_JSON.dump_json(event).decode(), received.id),
        )
        return changed.rowcount == 1

    def due(self, kinds: Sequence[str], after: Sequence[str]) -> dict[PullRef, int]:
        """For each pull request, the event of these kinds that may be handled now.

        An event waits for its pull request's earlier ones of the kinds in `after`.
        """
        rows = self._database.query(
            "SELECT repo, pr, id FROM events WHERE id IN (SELECT min(id) FROM events"
            f" WHERE state = 'waiting' AND kind IN ({', '.join('?' * len(after))})"
            " GROUP BY repo, pr)"
            f" AND kind IN ({', '.join('?' * len(kinds))}) AND not_before <= ? ORDER BY id",
            *(*after, *kinds, time.time()),
        )
        return {PullRef(repo, number): event_id for repo, number, event_id in rows}

    def held_up(self, kinds: Sequence[str], for_s: float) -> dict[int, PullRef]:
        """The events that have waited so long behind an earlier one of their pull request."""
        rows = self._database.query(
            "SELECT id, repo, pr, kind FROM events WHERE state = 'waiting' AND received_at < ?"
            " AND id NOT IN (SELECT min(id) FROM events WHERE state = 'waiting' GROUP BY repo, pr)",
            time.time() - for_s,
        )
        return {row[0]: PullRef(row[1], row[2]) for row in rows if row["kind"] in kinds}

    def get(self, event_id: int) -> Received:
        return self._select("id = ?", event_id)[0]

    def waiting_before(self, received: Received) -> list[Received]:
        condition = "repo = ? AND pr = ? AND id < ? AND state = 'waiting'"
        return self._select(condition, *astuple(received.event.pr), received.id)

    def ahead_of_their_turn(self, received: Received) -> list[Received]:
        """Its pull request's later events of which something has been carried out already."""
        condition = "repo = ? AND pr = ? AND id IN (SELECT event FROM commands WHERE event > ?)"
        return self._select(condition, *astuple(received.event.pr), received.id)

    def waiting(self) -> int:
        return int(
            self._database.query("SELECT count(*) FROM events WHERE state = 'waiting'")[0][0]
        )

    def head_arrivals(self, pr: PullRef) -> list[tuple[int, HeadArrived]]:
        """With their event ids, which give the order of receipt."""
        stored = self._select("repo = ? AND pr = ? AND kind = 'head_arrived'", pr.repo, pr.number)
        return [(each.id, each.event) for each in stored if isinstance(each.event, HeadArrived)]

    def mark_done(self, received: Received) -> None:
        self._database.execute("UPDATE events SET state = 'done' WHERE id = ?", received.id)

    def postpone(self, received: Received, delay_s: float, error: str) -> None:
        self._database.execute(
            "UPDATE events SET failed_tries = failed_tries + 1, not_before = ?, error = ?"
            " WHERE id = ?",
            *(time.time() + delay_s, error, received.id),
        )

    def set_aside(self, received: Received, error: str) -> None:
        self._database.execute(
            "UPDATE events SET state = 'failed', error = ? WHERE id = ?", error, received.id
        )

    def retry(self, event_id: int) -> PullRef:
        """Put back an event that was set aside. Its outcomes stay, so none comes about twice."""
        with self._database.transaction():
            rows = self._database.query("SELECT state, repo, pr FROM events WHERE id = ?", event_id)
            if not rows or rows[0]["state"] != "failed":
                raise BotError(
                    f"Event {event_id} has not failed: it is {rows[0]['state']}."
                    if rows
                    else f"There is no event {event_id}.",
                    "`eessi-bot events --failed` lists those that can be retried.",
                )
            self._database.execute(
                "UPDATE events SET state = 'waiting', retries = retries + 1, failed_tries = 0,"
                " not_before = 0, error = '' WHERE id = ?",
                event_id,
            )
        return PullRef(rows[0]["repo"], rows[0]["pr"])

    def first_received_at(self, repo: str) -> float | None:
        rows = self._database.query("SELECT min(received_at) FROM events WHERE repo = ?", repo)
        return float(rows[0][0]) if rows[0][0] else None

    def is_waiting(self, event_id: int) -> bool:
        return bool(self._select("id = ? AND state = 'waiting'", event_id))

    def find(self, delivery: str) -> Received:
        return self._select("delivery = ?", delivery)[0]

    def outcomes(self, received: Received) -> dict[int, Outcome]:
        """By line number, for the comment's commands that have been carried out."""
        rows = self._database.query(
            "SELECT line, outcome FROM commands WHERE event = ? ORDER BY line", received.id
        )
        return {row["line"]: _OUTCOME.validate_json(row["outcome"]) for row in rows}

    def record_outcome(self, received: Received, line: int, outcome: Outcome) -> None:
        self._database.execute(
            "INSERT OR IGNORE INTO commands VALUES (?, ?, ?)",
            *(received.id, line, _OUTCOME.dump_json(outcome).decode()),
        )

    def _select(self, condition: str, *parameters: object) -> list[Received]:
        return [
            Received(
                row["id"],
                row["delivery"],
                EVENT_JSON.validate_json(row["data"]),
                row["received_at"],
                row["failed_tries"],
                row["retries"],
            )
            for row in self._database.query(f"SELECT * FROM events WHERE {condition}", *parameters)
        ]
