"""Commit statuses, which on GitLab are jobs in a pipeline."""

from urllib.parse import quote

from tools.forge.base import ForbiddenError, NotFoundError, RefusedError, StatusState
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
    place = _place(api, pr, sha)
    try:
        api.in_repo(pr.repo, "POST", f"/statuses/{sha}", status | place)
    except ForbiddenError:
        return False
    except NotFoundError as error:
        # The pipeline is archived. A new one would hide its result.
        if "Pipeline for pipeline_id" not in error.message:
            raise
        return False
    except RefusedError as error:
        # It is pending already. GitLab then keeps the earlier text.
        if not (state == "pending" and "Cannot transition status" in error.message):
            raise
    return True


def _place(api: GitLabApi, pr: PullRef, sha: str) -> dict[str, object]:
    """A new pipeline on the source branch becomes the merge request's own. So the status joins
    the project's pipeline where there is one, and never hides its result."""
    merge_request = api.in_pull(pr, "GET")
    project, pipeline = merge_request["target_project_id"], merge_request.get("head_pipeline") or {}
    if pipeline.get("sha") == sha and pipeline.get("project_id", project) == project:
        return {"ref": pipeline["ref"], "pipeline_id": pipeline["id"]}
    has_own_refs = pipeline.get("ref", "").startswith("refs/merge-requests/")
    # A fork's branch may have the name of one here, such as `main`.
    branch, is_fork = merge_request["source_branch"], merge_request["source_project_id"] != project
    if has_own_refs or is_fork or _is_protected(api, pr.repo, branch):
        return {"ref": f"refs/merge-requests/{pr.number}/head"}
    return {"ref": branch}


def _is_protected(api: GitLabApi, repo: str, branch: str) -> bool:
    """There GitLab would make a pipeline, refuse the status, and leave the pipeline waiting."""
    try:
        found = api.in_repo(repo, "GET", f"/repository/branches/{quote(branch, safe='')}")
    except (NotFoundError, ForbiddenError):
        return False
    return not (found["can_push"] or found["developers_can_merge"])
