import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from eessi_bot import watcher


@pytest.fixture(autouse=True)
def forget():
    """Makes the watcher that of a new process."""
    watcher.__init__()
    yield watcher.__init__
    watcher.__init__()


@pytest.fixture
def sbatch(slurm, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
    monkeypatch.chdir(tmp_path)
    submitted = []

    def submit(*options):
        submitted.append(slurm.run("sbatch", "--parsable", *options).strip())
        return submitted[-1]

    yield submit
    if submitted:
        slurm.run(shutil.which("scancel"), "--quiet", *submitted)


@dataclass
class Wrappers:
    """Scripts in front of the real squeue and sacct, which count calls and can misbehave."""

    directory: Path
    real: dict[str, str]

    def set(self, program, body='"$real" "$@"'):
        script = self.directory / program
        script.write_text(
            f'#!/bin/sh\nreal={self.real[program]}\n[ "$1" = --helpformat ] && exec "$real" "$1"\n'
            f"echo {program} >> {self.directory}/calls\n{body}\n"
        )
        script.chmod(0o755)

    def calls(self):
        """Those since the last look."""
        log = self.directory / "calls"
        made = log.read_text().split() if log.exists() else []
        log.write_text("")
        return made


@pytest.fixture
def wrappers(sbatch, tmp_path, monkeypatch):
    made = Wrappers(tmp_path / "bin", {name: shutil.which(name) for name in ("squeue", "sacct")})
    made.directory.mkdir()
    for program in made.real:
        made.set(program)
    monkeypatch.setenv("PATH", f"{made.directory}:{os.environ['PATH']}")
    return made
