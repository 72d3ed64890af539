"""What has happened on Gitea. It has no conditional requests, and no rate limit either."""

from tools.forge.base import Labelling, PolledComment, PolledPull, PullHistory, Repository, Review
from tools.forge.gitea.api import GiteaApi
from tools.forge.gitea.timeline import current_labelling, pushed_at, retargeted_at, timeline
from tools.forge.rest import polled_comments, polled_pull, repository, reviews, stamp
from tools.model import PullRef, PullRequest


class GiteaPolling:
    # Times have whole seconds, so a second change in the same second gets no new time.
    settles_s = 3.0

    def __init__(self, api: GiteaApi) -> None:
        self._api = api

    def owners(self) -> list[str]:
        """Gitea lists the repositories of all owners together, so one empty name stands for
        them."""
        return [""]

    def repositories(self, owner: str = "") -> list[Repository]:
        listed = self._api.listing("/user/repos")
        return [repository(r) for r in listed if r["has_pull_requests"] and not r["archived"]]

    def repository(self, name: str) -> Repository:
        return repository(self._api.request("GET", f"/repos/{name}"))

    def clock_offset_s(self) -> float:
        return self._api.clock_offset_s

    def comments_since(self, repo: str, since: float) -> list[PolledComment]:
        listed = self._api.pages(repo, f"/issues/comments?since={stamp(since)}")
        # One that was imported from another forge was not written by its account here.
        return polled_comments(repo, (each for each in listed if not each["original_author"]))

    def pulls_since(self, repo: str, since: float) -> list[PolledPull]:
        # The list of pull requests has no `since`, and Gitea runs git for each of its entries.
        changed = self._api.pages(repo, f"/issues?type=pulls&state=all&since={stamp(since)}")
        return [
            polled_pull(repo, self._api.in_repo(repo, "GET", f"/pulls/{each['number']}"))
            for each in changed
        ]

    def last_labelling(self, pr: PullRef, label: str) -> Labelling | None:
        return current_labelling(timeline(self._api, pr), label)

    def label_names(self, repo: str) -> dict[int, str]:
        """The timeline shows a label's present name, and nothing says when it got that."""
        return {each["id"]: each["name"] for each in self._api.pages(repo, "/labels")}

    def reviews(self, pr: PullRef) -> list[Review]:
        path = f"/pulls/{pr.number}/reviews"
        listed = [each for each in self._api.pages(pr.repo, path) if each["state"] != "PENDING"]
        with_comments = (f"{path}/{e['id']}/comments" for e in listed if e["comments_count"])
        comments = [e for each in with_comments for e in self._api.in_repo(pr.repo, "GET", each)]
        return reviews([*listed, *comments])

    def was_edited(self, repo: str, node_id: str) -> bool | None:
        return None

    def history(self, pull: PullRequest) -> PullHistory:
        entries = timeline(self._api, pull.ref)
        return PullHistory(retargeted_at(entries), pushed_at(entries, pull.head_sha))

    def branch_pushed_at(self, pull: PullRequest) -> float | None:
        return pull.head_pushed_at
