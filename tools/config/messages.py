"""The sections of app.cfg that hold comment templates."""

from typing import Annotated

from tools.config.values import HostPath, Section, placeholders

# A job comment's first lines and first row share their placeholders.
Header = Annotated[
    str,
    placeholders(
        *("app_name", "repo_id", "on_arch", "on_accelerator", "for_arch", "for_accelerator"),
        *("symlink", "commit_sha", "job_id", "delay_seconds", "arch_name", "accelerator_spec"),
    ),
]


class SubmittedJobComments(Section):
    # Other instances find and read job comments by the first three lines, so the defaults keep
    # the format that they expect.
    new_job_instance_repo: Header = "New job on instance `{app_name}` for repository `{repo_id}`"
    """Line 1 of a build's comment."""
    build_on_arch: Header = "Building on: `{on_arch}`{on_accelerator}"
    """Line 2: the node."""
    build_for_arch: Header = "Building for: `{for_arch}`{for_accelerator}"
    """Line 3: the target."""
    jobdir: Header = "Job dir: `{symlink}`"
    """Line 4: the link to the job directory."""
    commit_sha: Header = "Commit: `{commit_sha}`"
    """Line 5: the commit that is built."""
    initial_comment: Header = ""
    """The 0.8 format. It replaces lines 1 to 4, unless `new_job_instance_repo` is set."""
    with_accelerator: Annotated[str, placeholders("accelerator")] = (
        "&nbsp;and accelerator `{accelerator}`"
    )
    """The text of `{on_accelerator}`, `{for_accelerator}` and `{accelerator_spec}` for a GPU."""
    awaits_release_hold_release_msg: Header = "job id `{job_id}`"
    """The `submitted` row with `hold_release`."""
    awaits_release_delayed_begin_msg: Header = (
        "job id `{job_id}` may start in {delay_seconds} seconds"
    )
    """The `submitted` row with `delayed_begin`."""
    awaits_release: str = ""
    """Accepted but ignored."""


class NewJobComments(Section):
    awaits_launch: Annotated[str, placeholders("extra_info")] = "waiting for a node{extra_info}"
    """The `released` or `received` row."""


class RunningJobComments(Section):
    running_job: Annotated[str, placeholders("job_id")] = "job `{job_id}` has started"
    """The `running` row."""


class FinishedJobComments(Section):
    job_result_unknown_fmt: Annotated[str, placeholders("filename")] = (
        "UNKNOWN: the job left no usable `{filename}`"
    )
    """The `finished` row of a job without a result file. Keep the word `UNKNOWN`."""
    job_test_unknown_fmt: Annotated[str, placeholders("filename")] = (
        "UNKNOWN: the job left no usable `{filename}`"
    )
    """The `test result` row of a job without a test file."""


class DownloadPrComments(Section):
    git_clone_failure: str = "The repository could not be fetched."
    """When fetching fails."""
    git_clone_tip: str = (
        "Try again in a while; if it lasts, ask an admin to run `eessi-bot doctor`."
    )
    """Follows `git_clone_failure`."""
    git_checkout_failure: str = "The base branch could not be checked out."
    """When the base branch is missing or broken."""
    git_checkout_tip: str = "If it was renamed or deleted, give the pull request another base."
    """Follows `git_checkout_failure`."""
    pr_diff_failure: str = "The changes of this pull request could not be worked out."
    """When it shares no history with its base."""
    pr_diff_tip: str = "Rebase it on its base branch, push, and send the command again."
    """Follows `pr_diff_failure`."""
    git_apply_failure: str = "This pull request conflicts with its base branch."
    """After a conflict."""
    git_apply_tip: str = "Merge or rebase, push, and send the command again."
    """Follows `git_apply_failure`."""
    make_dirs_failure: str = "The job directory could not be made."
    """When creating it fails."""
    make_dirs_tip: str = "Ask an admin to run `eessi-bot doctor`."
    """Follows `make_dirs_failure`."""
    curl_failure: str = ""
    """Accepted but ignored."""
    curl_tip: str = ""
    """Accepted but ignored."""


class CleanUp(Section):
    trash_bin_dir: HostPath | None = None
    """Where a closed pull request's directories go. By default `trash` in `jobs_base_dir`."""
    moved_job_dirs_comment: Annotated[str, placeholders("job_dirs", "trash_bin_dir")] = (
        "Moved `{job_dirs}` to `{trash_bin_dir}`."
    )
    """At `chatty`, the note that directories were moved."""
