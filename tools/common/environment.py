"""Which of the bot's environment variables a job gets."""

import os
import re
from enum import StrEnum


class ForgeSecret(StrEnum):
    """A forge gets a secret from the environment only through these, and no job inherits one."""

    GITHUB_APP_SECRET_TOKEN = "GITHUB_APP_SECRET_TOKEN"
    # The original bot asks for it.
    GITHUB_TOKEN = "GITHUB_TOKEN"
    GITEA_TOKEN = "GITEA_TOKEN"
    GITLAB_PROJECT_ACCESS_TOKEN = "GITLAB_PROJECT_ACCESS_TOKEN"
    GITLAB_WEBHOOK_SECRET_TOKEN = "GITLAB_WEBHOOK_SECRET_TOKEN"

    def take(self) -> str:
        """Out of the environment, so that no child process inherits it."""
        if (value := os.environ.pop(self.value, None)) is not None:
            _taken[self] = value
        return _taken.get(self, "")


_taken: dict[ForgeSecret, str] = {}
_SECRETS = {
    *ForgeSecret,
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "KEY_PASSPHRASE",
    "SSH_AUTH_SOCK",
}
# Where this runs inside a job, these would pass for the new job's own, and srun would obey them.
_OF_ANOTHER_JOB = re.compile(
    r"SLURM_(JOB|STEP|ARRAY_|HET_|MEM_|CPU|GPU|TRES_|THREADS_|NTASKS|NPROCS|NNODES|NODE|TASK|GTIDS"
    r"|PROCID|LOCALID|DISTRIBUTION|OVERCOMMIT|OOM_KILL_STEP|RESTART_COUNT|SRUN_|LAUNCH_|PTY_|PMI"
    r"|CORE_SPEC|EXPORT_ENV|OPEN_MODE|PROFILE|ACCTG_FREQ)|SRUN_(CPUS_PER_TASK|DEBUG)"
)


def take_forge_secrets() -> None:
    """Also those of the forges that the site does not use."""
    for secret in ForgeSecret:
        secret.take()


def drop_relative_search_paths() -> None:
    """git and sbatch start among a pull request's files. With an empty entry, as `PATH=$UNSET:...`
    leaves one, they would be taken from there, or load their libraries from there."""
    for name in ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH"):
        entries = os.environ.get(name, "").split(os.pathsep)
        if absolute := [entry for entry in entries if entry.startswith("/")]:
            os.environ[name] = os.pathsep.join(absolute)
        else:
            os.environ.pop(name, None)


def job_environment() -> dict[str, str]:
    return {name: value for name, value in own_job_environment().items() if name not in _SECRETS}


def own_job_environment() -> dict[str, str]:
    """For a user's own commands, which may need the user's credentials."""
    return {k: v for k, v in os.environ.items() if not _OF_ANOTHER_JOB.match(k)}
