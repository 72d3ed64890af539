"""The one argument of a hook."""

from typing import NamedTuple


class Job(NamedTuple):
    """A job that is about to be submitted. Hooks may rely on the order of the fields."""

    working_dir: str
    arch_target: str
    repo_id: str
    slurm_opts: str
    year_month: str
    pr_id: str
    accelerator: str | None = None
    owner: str = ""
    submit_args: str = ""
