"""What has happened on GitHub, by conditional requests."""

import itertools

from tools.forge.base import Labelling, PolledComment, PolledPull
from tools.forge.github.api import PAGE_SIZE, GitHubApi
from tools.forge.rest import login, polled_comments, polled_pull, seconds, stamp
from tools.model import PullRef


class GitHubPolling:
    def __init__(self, api: GitHubApi) -> None:
        self._api = api

    def repositories(self) -> list[str]:
        names = []
        for owner in self._api.owners():
            for page in itertools.count(1):
                path = f"/installation/repositories?per_page={PAGE_SIZE}&page={page}"
                listed = self._api.poll(owner, path)["repositories"]
                names += [each["full_name"] for each in listed if not each.get("archived")]
                if len(listed) < PAGE_SIZE:
                    break
        return names

    def clock_offset_s(self) -> float:
        return self._api.clock_offset_s

    def comments_since(self, repo: str, since: float) -> list[PolledComment]:
        # Newest first: an edit between two pages then repeats a comment, rather than hiding one.
        path = f"/issues/comments?since={stamp(since)}&sort=updated&direction=desc"
        listed = list(self._api.pages(repo, path, polled=True))
        if len(listed) >= PAGE_SIZE:
            # A deletion between two pages hides one, which a second reading shows.
            listed += self._api.pages(repo, path, polled=True)
        return polled_comments(listed)

    def pulls_since(self, repo: str, since: float) -> list[PolledPull]:
        listed = self._api.pages(repo, "/pulls?state=all&sort=updated&direction=desc", polled=True)
        changed = itertools.takewhile(lambda each: seconds(each["updated_at"]) >= since, listed)
        return [polled_pull(repo, each) for each in changed]

    def last_labelling(self, pr: PullRef, label: str) -> Labelling | None:
        labellings = [
            Labelling(login(each["actor"]), seconds(each["created_at"]))
            for each in self._api.pages(pr.repo, f"/issues/{pr.number}/events", polled=True)
            if each["event"] == "labeled" and each["label"]["name"] == label
        ]
        return labellings[-1] if labellings else None
