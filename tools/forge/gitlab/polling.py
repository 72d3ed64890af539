"""What has happened on GitLab. It lists notes only for one merge request at a time."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from tools.forge.base import (
    ForbiddenError,
    Labelling,
    NotFoundError,
    PolledComment,
    PolledPull,
    PullHistory,
    RefusedError,
    Repository,
    Review,
)
from tools.forge.events import may_hold_command
from tools.forge.gitlab import history
from tools.forge.gitlab.api import GitLabApi, is_open, username
from tools.forge.rest import seconds, stamp
from tools.model import PullRef, PullRequest

# The types of a note on a line of the changes, which is how a review is written.
ON_A_LINE = "DiffNote", "LegacyDiffNote"
# How much the clocks of GitLab's servers, and our idea of them, may differ.
_CLOCK_SLACK_S = 10
_EDITED = """query($id: NoteID!) {
  note(id: $id) { createdAt lastEditedAt lastEditedBy { username } }
}"""


@dataclass(frozen=True)
class _Reading:
    """A merge request's notes, and its `updated_at` when they were read."""

    updated_at: float
    read_at: float
    comments: list[PolledComment]


class GitLabPolling:
    # A note or a label does not move `updated_at` within a minute of its last move.
    settles_s = 60.0 + _CLOCK_SLACK_S

    def __init__(self, api: GitLabApi) -> None:
        self._api = api
        # By repository and number, for the merge requests of the last poll.
        self._readings: dict[str, dict[int, _Reading]] = {}

    def owners(self) -> list[str]:
        """GitLab lists the projects of all groups together, so one empty name stands for them."""
        return [""]

    def repositories(self, owner: str) -> list[Repository]:
        wanted = dict.fromkeys(("membership", "simple", "with_merge_requests_enabled"), "true")
        listed = self._api.listing("/v4/projects", archived="false", sort="asc", **wanted)
        return list(map(_repository, listed))

    def repository(self, name: str) -> Repository:
        return _repository(self._api.request("GET", f"/v4/projects/{quote(name, safe='')}"))

    def clock_offset_s(self) -> float:
        return self._api.clock_offset_s

    def comments_since(self, repo: str, since: float) -> list[PolledComment]:
        earlier, readings = self._readings.get(repo, {}), {}
        for pull in self.pulls_since(repo, since - self.settles_s):
            last = earlier.get(pull.pr.number)
            is_current = last is not None and last.updated_at == pull.updated_at
            if not (last and is_current and last.read_at > pull.updated_at + self.settles_s):
                last = self._read(pull)
            readings[pull.pr.number] = last
        self._readings[repo] = readings
        return [e for each in readings.values() for e in each.comments if e.updated_at >= since]

    def pulls_since(self, repo: str, since: float) -> list[PolledPull]:
        # In this order a change between two pages may repeat one, but hides none.
        order = {"order_by": "created_at", "sort": "asc"}
        path = f"{self._api.path_of(repo)}/merge_requests"
        listed = self._api.listing(path, state="all", updated_after=stamp(max(since, 0)), **order)
        return [_polled_pull(repo, each) for each in listed if each["sha"]]

    def last_labelling(self, pr: PullRef, label: str) -> Labelling | None:
        return history.current_labelling(self._api, pr, label)

    def label_names(self, repo: str) -> None:
        """GitLab says when a label was last edited."""

    def reviews(self, pr: PullRef) -> list[Review]:
        return [
            Review(username(each["author"]), each["body"], seconds(each["created_at"]))
            for each in self._api.list_of(pr, "notes", sort="asc")
            if each["type"] in ON_A_LINE and _is_by_its_author(each)
        ]

    def was_edited(self, repo: str, node_id: str) -> bool | None:
        """One that has been deleted counts as edited."""
        try:
            answer = self._api.graphql(_EDITED, id=node_id)
        except (NotFoundError, RefusedError, ForbiddenError):
            return None
        if answer.get("errors"):
            return None
        if (note := answer["data"]["note"]) is None:
            return True
        # Without an edit, `lastEditedAt` is the note's `updated_at`, which a reaction moves.
        editor = username(note["lastEditedBy"])
        # GitLab may name this placeholder where there is no editor.
        return note["lastEditedAt"] != note["createdAt"] if editor == "ghost" else bool(editor)

    def history(self, pull: PullRequest) -> PullHistory:
        return PullHistory(history.retargeted_at(self._api, pull.ref), pull.head_pushed_at or 0)

    def branch_pushed_at(self, pull: PullRequest) -> float | None:
        return pull.head_pushed_at

    def _now(self) -> float:
        return time.time() + self._api.clock_offset_s

    def _read(self, pull: PolledPull) -> _Reading:
        read_at = self._now()
        try:
            notes = list(self._api.list_of(pull.pr, "notes", sort="asc"))
        except NotFoundError:  # it has been deleted since it was listed
            notes = []
        return _Reading(pull.updated_at, read_at, list(_comments(pull, notes, self._now())))


def _comments(pull: PolledPull, notes: Sequence[Any], now: float) -> Iterator[PolledComment]:
    for note in notes:
        if note["type"] in ON_A_LINE or not _is_by_its_author(note):
            continue
        created_at = _written_at(note, pull, notes, now)
        yield PolledComment(
            *(pull.pr, note["id"], username(note["author"])),
            # The reading is kept, and a report is long.
            body=note["body"] if may_hold_command(note["body"]) else "",
            created_at=created_at,
            # A time in the future would make the next polls skip all that comes before it.
            updated_at=min(seconds(note["updated_at"]), now + _CLOCK_SLACK_S),
            node_id=f"gid://gitlab/Note/{note['id']}",
        )


def _written_at(note: Any, pull: PolledPull, notes: Sequence[Any], now: float) -> float:
    """An owner may give a note any date, but not any id. If the date is too late for the id, the
    note counts from the last event that certainly came before it."""
    events = [(each["id"], seconds(each["created_at"])) for each in notes if each["system"]]
    latest = min((at for number, at in events if number > note["id"]), default=math.inf)
    if (claimed := seconds(note["created_at"])) <= min(latest, now) + _CLOCK_SLACK_S:
        return claimed
    return max((at for number, at in events if number < note["id"]), default=pull.created_at)


def _is_by_its_author(note: Any) -> bool:
    """One that was imported from elsewhere was not written by its account here."""
    return not (note["system"] or note.get("imported"))


def _polled_pull(repo: str, listed: Any) -> PolledPull:
    # A merged one has no `closed_at`, unless it was once closed and reopened.
    ended_at = listed.get("merged_at" if listed["state"] == "merged" else "closed_at")
    return PolledPull(
        PullRef(repo, listed["iid"]),
        username(listed["author"]),
        listed["sha"],
        listed["target_branch"],
        tuple(listed["labels"]),
        seconds(listed["created_at"]),
        seconds(listed["updated_at"]),
        None if is_open(listed) else seconds(ended_at or listed["updated_at"]),
    )


def _repository(project: Any) -> Repository:
    return Repository(project["id"], project["path_with_namespace"])
