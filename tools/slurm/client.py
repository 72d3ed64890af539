"""Run Slurm's commands, other than sacct and sbatch."""

import re
from collections.abc import Sequence
from pathlib import Path

from tools.common import meters, process
from tools.common.environment import job_environment
from tools.common.errors import BotError, TemporaryError
from tools.slurm.sacct.command import UNREACHABLE
from tools.slurm.sacct.parse import sacct_environment

TIMEOUT_S = 120
IDS_PER_CALL = 5000
_JOB_IS_OVER = re.compile(r"already (finished|complet)|invalid job id", re.IGNORECASE)
# SQUEUE_PARTITION and the like would hide jobs.
_FILTERS = ("SQUEUE_", "SINFO_", "SCANCEL_")


def on(clusters: str) -> list[str]:
    return [f"--clusters={clusters}"] if clusters else []


def beside(squeue: str, program: str) -> str:
    """A site that names squeue by its path may have none of Slurm's commands on `PATH`."""
    sibling = Path(squeue).with_name(program)
    return str(sibling) if sibling.is_absolute() and sibling.exists() else program


def run(
    command: Sequence[str | Path], cwd: Path | None = None, error_in_output: bool = False
) -> str:
    try:
        return _run(command, cwd, error_in_output)
    except BotError as error:
        if not _JOB_IS_OVER.search(error.detail):
            meters.count("slurm_errors", command=Path(command[0]).name)
        raise


def _run(command: Sequence[str | Path], cwd: Path | None, error_in_output: bool) -> str:
    env = {k: v for k, v in job_environment().items() if not k.startswith(_FILTERS)}
    done = process.run(command, cwd=cwd, env=sacct_environment(env), timeout_s=TIMEOUT_S)
    said = process.text(done.stderr)
    # With several clusters, squeue exits with 0 although one of them did not answer.
    if UNREACHABLE.search(said):
        raise TemporaryError(f"Slurm did not answer `{command[0]}`.", detail=said)
    if done.returncode or (error_in_output and "error:" in said):
        raise BotError(f"`{command[0]}` failed.", detail=said)
    return process.text(done.stdout)


def act(command: Sequence[str]) -> None:
    """A job that is over already needs neither releasing nor cancelling."""
    try:
        run(command, error_in_output=True)
    except BotError as error:
        if not _JOB_IS_OVER.search(error.detail):
            raise


def parse_settings(shown: str) -> dict[str, str]:
    """From `scontrol show config`."""
    return dict(re.findall(r"^(\w+) += (.*)$", shown, re.MULTILINE))


def counts_page_cache(settings: dict[str, str]) -> bool:
    uses_cgroups = "cgroup" in settings.get("JobAcctGatherType", "")
    return uses_cgroups and "no_file_cache" not in settings.get("JobAcctGatherParams", "")
