"""A cluster with cgroups, an ordinary user and enforced QOS, from scripts/dev/slurm-vm.

Emulation is slow, so these tests are few, share one boot, and run only if they are named:

    EESSI_BOT_TEST_VM=/tmp/vm scripts/test tests/vm
"""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.paths import PROJECT


class Machine:
    def __init__(self, directory):
        self.directory = directory
        self.share = directory / "share"

    def control(self, action, *arguments):
        command = [PROJECT / "scripts/dev/slurm-vm", action, self.directory, *arguments]
        return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, timeout=900)

    def run(self, script, user="bot", check=True):
        """Its output, with standard error after it."""
        done = self.control("run", user, "--", "bash", "-ec", script)
        print(done.stdout, done.stderr)
        assert not check or done.returncode == 0
        return done.stdout + done.stderr

    def limit(self, settings):
        self.run(f"sacctmgr -i modify qos normal set {settings} || true", "root")


@pytest.fixture(scope="session")
def vm():
    directory = os.environ.get("EESSI_BOT_TEST_VM")
    if not directory:
        pytest.fail("Run `scripts/dev/slurm-vm build DIR`, and set EESSI_BOT_TEST_VM=DIR.")
    machine = Machine(Path(directory).resolve())
    was_up = machine.control("run", "--", "true").returncode == 0
    try:
        for action in "up", "sync":
            done = machine.control(action)
            assert done.returncode == 0, done.stderr
        yield machine
    finally:
        if not was_up:
            machine.control("down")
