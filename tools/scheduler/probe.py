"""Slurm's commands as the bot runs them, but with nothing submitted."""

import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from tools.common import process
from tools.common.environment import job_environment
from tools.common.errors import BotError
from tools.model import JobRef
from tools.scheduler.slurm import Slurm
from tools.slurm import sinfo
from tools.slurm.options import Option

_TIMEOUT_S = 120


class SlurmProbe(Slurm):
    def queued_jobs(self) -> int:
        return len(self._queue(""))

    def has_accounting(self) -> bool:
        return self._accounting("", time.time(), self._user_option()) is not None

    def node_groups(self, clusters: str | None) -> list[sinfo.NodeGroup]:
        where = [f"--clusters={clusters}"] if clusters else []
        return sinfo.node_groups(self._beside_squeue("sinfo"), "--all", *where)

    def test_submission(self, options: Sequence[Option], directory: Path) -> str:
        """The partition that Slurm would choose, if it says."""
        command = self._commands().submit
        arguments = [*(option.argument for option in options), f"--chdir={directory}"]
        with tempfile.TemporaryDirectory() as scratch:
            script = Path(scratch, "nothing.sh")
            script.write_text("#!/bin/bash\ntrue\n")
            # `submit_command` may switch to another account.
            Path(scratch).chmod(0o755)
            script.chmod(0o644)
            done = process.run(
                [*command, "--test-only", *arguments, script],
                cwd=directory,
                env=job_environment(),
                timeout_s=_TIMEOUT_S,
            )
        said = process.text(done.stderr + done.stdout)
        if real := re.search(r"Submitted batch job (\d+)(?: on cluster (\S+))?", said):
            self.cancel(JobRef(real[1], directory, real[2] or ""))
            raise BotError(
                f"`{command[0]}` ignored `--test-only`; its job {real[1]} has been cancelled.",
                "Let `submit_command` pass all its arguments on to sbatch.",
            )
        if done.returncode:
            raise BotError("Slurm rejects the job.", detail=said)
        chosen = re.search(r" in partition (\S+)", said)
        return chosen[1] if chosen else ""
