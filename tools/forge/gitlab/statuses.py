"""Commit statuses, which on GitLab are jobs in a pipeline."""

from typing import Any

from tools.forge.base import ForbiddenError, RefusedError, StatusState
from tools.forge.gitlab.api import GitLabApi
from tools.model import PullRef

_STATES = {"pending": "pending", "success": "success", "failure": "failed", "error": "failed"}
_MAX_LENGTH = 255


def set_status(
    api: GitLabApi, pr: PullRef, sha: str, name: str, state: StatusState, text: str, url: str
) -> bool:
    status = {
        "name": name[:_MAX_LENGTH],
        "state": _STATES[state],
        "description": text[:_MAX_LENGTH],
    }
    if url and len(url) <= _MAX_LENGTH:
        status["target_url"] = url
    place = _place(api.in_pull(pr, "GET"), sha)
    try:
        api.in_repo(pr.repo, "POST", f"/statuses/{sha}", status | place)
    except ForbiddenError:
        return False
    except RefusedError as error:
        # It is pending already. GitLab then keeps the earlier text.
        if not (state == "pending" and "Cannot transition status" in error.message):
            raise
    return True


def _place(merge_request: Any, sha: str) -> dict[str, object]:
    """A new pipeline on the source branch becomes the merge request's own. So the status joins
    the project's pipeline where there is one, and never hides its result."""
    project, pipeline = merge_request["target_project_id"], merge_request.get("head_pipeline") or {}
    if pipeline.get("sha") == sha and pipeline.get("project_id", project) == project:
        return {"ref": pipeline["ref"], "pipeline_id": pipeline["id"]}
    has_own_refs = pipeline.get("ref", "").startswith("refs/merge-requests/")
    # A fork's branch may have the name of one here, such as `main`.
    if has_own_refs or merge_request["source_project_id"] != project:
        return {"ref": f"refs/merge-requests/{merge_request['iid']}/head"}
    return {"ref": merge_request["source_branch"]}
