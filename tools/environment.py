"""Which of the bot's environment variables a job gets."""

import os

WEBHOOK_SECRET = "GITHUB_APP_SECRET_TOKEN"
_SECRETS = {
    WEBHOOK_SECRET,
    "GITHUB_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "KEY_PASSPHRASE",
    "SSH_AUTH_SOCK",
}
# Where the bot itself runs in a job, these would pass for the new job's own.
_OF_ANOTHER_JOB = ("SLURM_JOB", "SLURM_MEM_PER_", "SLURM_CPUS_PER_", "SLURM_NTASKS", "SLURM_STEP")


def job_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _SECRETS and not name.startswith(_OF_ANOTHER_JOB)
    }
