"""What has happened on Gitea. It has no conditional requests, and no rate limit either."""

from tools.forge.base import Labelling, PolledComment, PolledPull
from tools.forge.gitea.api import GiteaApi
from tools.forge.gitea.timeline import current_labelling, timeline
from tools.forge.rest import polled_comments, polled_pull, stamp
from tools.model import PullRef


class GiteaPolling:
    def __init__(self, api: GiteaApi) -> None:
        self._api = api

    def repositories(self) -> list[str]:
        listed = self._api.listing("/user/repos")
        return [r["full_name"] for r in listed if r["has_pull_requests"] and not r["archived"]]

    def clock_offset_s(self) -> float:
        return self._api.clock_offset_s

    def comments_since(self, repo: str, since: float) -> list[PolledComment]:
        listed = self._api.pages(repo, f"/issues/comments?since={stamp(since)}")
        # One that was imported from another forge was not written by its account here.
        return polled_comments(each for each in listed if not each["original_author"])

    def pulls_since(self, repo: str, since: float) -> list[PolledPull]:
        # The list of pull requests has no `since`, and Gitea runs git for each of its entries.
        changed = self._api.pages(repo, f"/issues?type=pulls&state=all&since={stamp(since)}")
        return [
            polled_pull(repo, self._api.in_repo(repo, "GET", f"/pulls/{each['number']}"))
            for each in changed
        ]

    def last_labelling(self, pr: PullRef, label: str) -> Labelling | None:
        return current_labelling(timeline(self._api, pr), label)
