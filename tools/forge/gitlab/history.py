"""When a merge request got its head, its target branch and a label.

Its `updated_at` tells none of that, since GitLab often moves it only once a minute.
"""

import math
import re
from itertools import takewhile

from tools.common.errors import TemporaryError
from tools.forge.base import Labelling
from tools.forge.gitlab.api import GitLabApi, username
from tools.forge.rest import seconds
from tools.model import PullRef

# GitLab stores these notes in English, whatever the reader's language.
_RETARGETED = re.compile(r"changed target branch from |deleted the .* now targets ")
_LABELS = """query($id: MergeRequestID!) {
  mergeRequest(id: $id) { labels { nodes { id updatedAt } } }
}"""


def pushed_at(api: GitLabApi, pr: PullRef, head_sha: str) -> float:
    """Since when this has been the head without a break. Infinity if it is no longer the head."""
    # The newest version comes first. A new target branch adds one with the same head.
    of_head = takewhile(
        lambda each: each["head_commit_sha"] == head_sha, api.list_of(pr, "versions")
    )
    return min((seconds(each["created_at"]) for each in of_head), default=math.inf)


def retargeted_at(api: GitLabApi, pr: PullRef) -> float:
    notes = api.list_of(pr, "notes", sort="asc", activity_filter="only_activity")
    changes = (each for each in notes if each["system"] and _RETARGETED.match(each["body"]))
    return max((seconds(each["created_at"]) for each in changes), default=0)


def current_labelling(api: GitLabApi, pr: PullRef, label: str) -> Labelling | None:
    """An event shows a label's present name, which may not be the name that it was set by."""
    events = api.list_of(pr, "resource_label_events")
    # A label that has been deleted is null, and the list has no stated order.
    of_label = (each for each in events if (each["label"] or {}).get("name") == label)
    last = max(of_label, key=lambda each: each["id"], default=None)
    if last is None or last["action"] != "add":
        return None
    at = seconds(last["created_at"])
    changed_at = _label_changed_at(api, last["resource_id"], last["label"]["id"])
    return Labelling(username(last["user"]), at, label_changed=changed_at > at)


def _label_changed_at(api: GitLabApi, merge_request_id: int, label_id: int) -> float:
    """By id, since its name may have changed again, and a group's label may have the same."""
    answer = api.graphql(_LABELS, id=f"gid://gitlab/MergeRequest/{merge_request_id}")
    if errors := answer.get("errors"):
        raise TemporaryError(f"GitLab did not list the labels: {errors[0].get('message')}")
    found = answer["data"]["mergeRequest"]
    labels = found["labels"]["nodes"] if found else ()
    same = (each for each in labels if each["id"].endswith(f"Label/{label_id}"))
    return max((seconds(each["updatedAt"]) for each in same), default=math.inf)
