"""What has happened on GitHub, by conditional requests."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from tools.forge.base import (
    Labelling,
    NotFoundError,
    PolledComment,
    PolledPull,
    PullHistory,
    RefusedError,
    Repository,
    Review,
)
from tools.forge.github.api import PAGE_SIZE, GitHubApi
from tools.forge.rest import (
    login,
    polled_comments,
    polled_pull,
    repository,
    reviews,
    seconds,
    stamp,
)
from tools.model import PullRef, PullRequest

_EDITED = "query($id: ID!) { node(id: $id) { ... on IssueComment { lastEditedAt } } }"
_RETARGETS = "base_ref_changed", "automatic_base_change_succeeded"
# A closed pull request does not follow its branch.
_REWRITES = "head_ref_force_pushed", "head_ref_restored", "reopened"


class GitHubPolling:
    # Times have whole seconds, so a second change in the same second gets no new time.
    settles_s = 3.0

    def __init__(self, api: GitHubApi) -> None:
        self._api = api

    def owners(self) -> list[str]:
        return self._api.owners()

    def repositories(self, owner: str) -> list[Repository]:
        found = []
        for page in itertools.count(1):
            path = f"/installation/repositories?per_page={PAGE_SIZE}&page={page}"
            listed = self._api.poll(owner, path)["repositories"]
            found += [repository(each) for each in listed if not each.get("archived")]
            if len(listed) < PAGE_SIZE:
                break
        return found

    def repository(self, name: str) -> Repository:
        return repository(self._api.poll(name, f"/repos/{name}"))

    def clock_offset_s(self) -> float:
        return self._api.http.clock_offset_s

    def comments_since(self, repo: str, since: float) -> list[PolledComment]:
        # Newest first: an edit between two pages then repeats a comment, rather than hiding one.
        path = f"/issues/comments?since={stamp(since)}&sort=updated&direction=desc"
        listed = list(self._api.pages(repo, path, polled=True))
        if len(listed) >= PAGE_SIZE:
            # A deletion between two pages hides one, which a second reading shows.
            listed += self._api.pages(repo, path, polled=True)
        return polled_comments(repo, listed)

    def pulls_since(self, repo: str, since: float) -> list[PolledPull]:
        listed = self._api.pages(repo, "/pulls?state=all&sort=updated&direction=desc", polled=True)
        changed = itertools.takewhile(lambda each: seconds(each["updated_at"]) >= since, listed)
        return [polled_pull(repo, each) for each in changed]

    def last_labelling(self, pr: PullRef, label: str) -> Labelling | None:
        changes = [
            each
            for each in self._events(pr)
            if each["event"] in ("labeled", "unlabeled") and each["label"]["name"] == label
        ]
        # After a removal the name can come back without an event, if another label is given it.
        if not changes or changes[-1]["event"] == "unlabeled":
            return None
        return Labelling(login(changes[-1]["actor"]), seconds(changes[-1]["created_at"]))

    def label_names(self, repo: str) -> None:
        """An event keeps the name that its label had then."""

    def reviews(self, pr: PullRef) -> list[Review]:
        paths = (f"/pulls/{pr.number}/{kind}" for kind in ("reviews", "comments"))
        return [e for path in paths for e in reviews(self._api.pages(pr.repo, path, polled=True))]

    def was_edited(self, repo: str, node_id: str) -> bool | None:
        """One that has been deleted counts as edited."""
        try:
            answer = self._api.graphql(repo, _EDITED, id=node_id)
        except (NotFoundError, RefusedError):
            return None
        if errors := answer.get("errors"):
            return True if errors[0].get("type") == "NOT_FOUND" else None
        return (answer["data"]["node"] or {}).get("lastEditedAt", "") is not None

    def history(self, pull: PullRequest) -> PullHistory:
        events = list(self._events(pull.ref))

        def last(kinds: Sequence[str]) -> float:
            return max((seconds(e["created_at"]) for e in events if e["event"] in kinds), default=0)

        return PullHistory(last(_RETARGETS), last(_REWRITES))

    def branch_pushed_at(self, pull: PullRequest) -> float | None:
        if not pull.head_repo:
            return None
        branch = quote(f"refs/heads/{pull.head_branch}", safe="")
        path = f"/repos/{pull.head_repo}/activity?ref={branch}&per_page=1"
        try:
            newest = self._api.poll(pull.ref.repo, path)
        except (NotFoundError, RefusedError):  # a private fork
            return None
        is_of_head = newest and newest[0]["after"] == pull.head_sha
        return seconds(newest[0]["timestamp"]) if is_of_head else None

    def _events(self, pr: PullRef) -> Iterator[Any]:
        return self._api.pages(pr.repo, f"/issues/{pr.number}/events", polled=True)
