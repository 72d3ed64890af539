"""What only a pull request's timeline tells on Gitea: who set a label, and when a push came."""

import json
import math
from collections.abc import Sequence
from typing import Any

from tools.forge.base import Labelling
from tools.forge.gitea.api import GiteaApi
from tools.forge.rest import login, seconds
from tools.model import PullRef


def timeline(api: GiteaApi, pr: PullRef) -> list[Any]:
    # Its X-Total-Count is that of the page.
    entries = api.listing(f"{api.path_of(pr.repo)}/issues/{pr.number}/timeline", has_total=False)
    return sorted(entries, key=lambda each: each["id"])


def current_labelling(entries: Sequence[Any], label: str) -> Labelling | None:
    """None if the label has been removed since."""
    for each in reversed(entries):
        if each["type"] == "label" and (each["label"] or {}).get("name") == label:
            if each["body"] != "1":
                return None
            # Only its owners can rename an organisation's label, and the token may not list those.
            label_id = 0 if "/api/v1/orgs/" in each["label"]["url"] else each["label"]["id"]
            return Labelling(login(each["user"]), seconds(each["created_at"]), label_id=label_id)
    return None


def pushed_at(entries: Sequence[Any], head_sha: str) -> float:
    """When this head was pushed. Gitea records a push a moment after the head has moved, and until
    then the answer is infinity, which is later than any comment."""
    pushes = [each for each in entries if each["type"] == "pull_push"]
    if not pushes or (json.loads(pushes[-1]["body"])["commit_ids"] or [])[-1:] != [head_sha]:
        return math.inf
    return _time_of(pushes[-1], entries)


def retargeted_at(entries: Sequence[Any]) -> float:
    changes = [each for each in entries if each["type"] == "change_target_branch"]
    return _time_of(changes[-1], entries) if changes else 0


def _time_of(entry: Any, entries: Sequence[Any]) -> float:
    """Times have whole seconds; within one, the order of the entries decides."""
    came_second = any(
        each["type"] in ("comment", "label") and each["created_at"] == entry["created_at"]
        for each in entries
        if each["id"] < entry["id"]
    )
    return seconds(entry["created_at"]) + (0.5 if came_second else 0)
