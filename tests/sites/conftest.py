"""A new admin at a site that has Slurm, Lmod and EasyBuild, and an empty directory for the bot.

The bot and its jobs run without privileges. Under root they run as `nobody`, since Slurm's daemons
have to know the account.
"""

import configparser
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ordinary_user
from tests.support.github import GitHub
from tests.support.services import LMOD, NO_DOWNLOADS, require
from tests.support.site import Site
from tests.support.site_easybuild import install_easybuild
from tools.common import trees


class Centre(Site):
    def __init__(self, top, github, slurm):
        self.top, self.apps = top, top / "apps"
        self.as_the_bot = ordinary_user.command_for([], top / "home")
        super().__init__(self.own(top / "home/eessi-bot"), github, slurm)
        self.config_path.unlink()
        self.settings = {}
        self.jobs_dir = self.own(top / "scratch") / "jobs"
        self.env = {
            "PATH": f"{install_easybuild(top / 'easybuild')}:/usr/local/bin:/usr/bin:/bin",
            "SLURM_CONF": slurm.env["SLURM_CONF"],
            "GITHUB_APP_SECRET_TOKEN": github.webhook_secret,
            "EASYBUILD_PREFIX": str(self.apps),
            **NO_DOWNLOADS,
        }

    def own(self, path):
        """Give a file, or a directory that is made if need be, to the bot's account."""
        if not path.exists():
            path.mkdir(parents=True)
        if os.geteuid() == 0:
            os.chown(path, ordinary_user.UID, ordinary_user.UID)
        return path

    def init(self, *arguments):
        """Step 3 of the manual. Returns what it prints."""
        self.own(Path(shutil.copy(self.github.private_key_path, self.directory / "bot.pem")))
        (self.directory / "bot.pem").chmod(0o600)
        done = self.run(
            *("init", "--app-id", self.github.app_id, "--private-key", "bot.pem"),
            *("--users", "maintainer", "--jobs-dir", self.jobs_dir),
            *("--api-url", self.github.api_url, *arguments),
        )
        assert done.returncode == 0, done.stderr
        print(done.stdout)
        written = configparser.ConfigParser(interpolation=None)
        written.read(self.config_path)
        self.settings = {name: dict(written[name]) for name in written.sections()}
        return done.stdout

    def doctor(self, *arguments):
        """By check, `status: found mend`."""
        done = self.run("doctor", "--format", "json", *arguments)
        rows = json.loads(done.stdout)
        return {row["check"]: f"{row['status']}: {row['found']} {row['mend']}" for row in rows}

    def passes_doctor(self, *arguments):
        said = self.doctor(*arguments)
        assert {k: v for k, v in said.items() if v.startswith(("warning", "failed"))} == {}
        return said

    def run(self, *arguments):
        return self.command(sys.executable, "-m", "eessi_bot", *arguments)

    def command(self, *words):
        options = {"cwd": self.directory, "env": self.env, "text": True, "timeout": 300}
        return subprocess.run([*self.as_the_bot, *map(str, words)], capture_output=True, **options)

    def spawn(self, *arguments):
        command = [*self.as_the_bot, sys.executable, "-m", "eessi_bot", *map(str, arguments)]
        with self.log_path.open("a") as log:
            self._processes.append(
                subprocess.Popen(command, cwd=self.directory, env=self.env, stdout=log, stderr=log)
            )


@pytest.fixture
def centre(tmp_path, slurm, monkeypatch):
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    monkeypatch.setattr(ordinary_user, "UID", pwd.getpwnam("nobody").pw_uid)
    # Not in tmp_path, which only the account of the tests can enter.
    top = Path(tempfile.mkdtemp(prefix="centre-", dir="/tmp"))
    try:
        with GitHub(tmp_path / "github") as github:
            centre = Centre(top, github, slurm)
            yield centre
            centre.close()
            log = centre.log
    finally:
        trees.remove(top)
    print(log[-20_000:])
    assert "Traceback" not in log
