"""What has happened on GitHub, by conditional requests."""

import itertools
import re
import time
from datetime import datetime
from typing import Any

from tools.forge.base import Labelling, PolledComment, PolledPull, PullRef
from tools.forge.github_api import PAGE_SIZE, GitHubApi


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
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(since))
        # Newest first: an edit between two pages then repeats a comment, rather than hiding one.
        path = f"/issues/comments?since={stamp}&sort=updated&direction=desc"
        return [
            PolledComment(
                pr,
                each["id"],
                _login(each["user"]),
                each["body"],
                _time(each["created_at"]),
                _time(each["updated_at"]),
            )
            for each in self._api.pages(repo, path, polled=True)
            if (pr := _pull_at(each["html_url"]))
        ]

    def pulls_since(self, repo: str, since: float) -> list[PolledPull]:
        listed = self._api.pages(repo, "/pulls?state=all&sort=updated&direction=desc", polled=True)
        return [
            PolledPull(
                _pull_at(each["html_url"]) or PullRef(repo, each["number"]),
                _login(each["user"]),
                each["head"]["sha"],
                tuple(label["name"] for label in each["labels"]),
                _time(each["created_at"]),
                _time(each["updated_at"]),
                _time(each["closed_at"]) if each["closed_at"] else None,
            )
            for each in itertools.takewhile(lambda each: _time(each["updated_at"]) >= since, listed)
        ]

    def last_labelling(self, pr: PullRef, label: str) -> Labelling | None:
        labellings = [
            Labelling(_login(each["actor"]), _time(each["created_at"]))
            for each in self._api.pages(pr.repo, f"/issues/{pr.number}/events", polled=True)
            if each["event"] == "labeled" and each["label"]["name"] == label
        ]
        return labellings[-1] if labellings else None


def _pull_at(url: str) -> PullRef | None:
    """With the repository spelt as webhooks spell it, whatever app.cfg has."""
    found = re.search(r"/([^/]+/[^/]+)/pull/(\d+)(#|$)", url)
    return PullRef(found[1], int(found[2])) if found else None


def _login(user: Any) -> str:
    """Empty for an account that has been deleted."""
    return str(user["login"]) if user else ""


def _time(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
