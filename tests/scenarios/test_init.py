"""`eessi-bot init` writes an app.cfg that works."""

import os
import pty
import subprocess
import sys

from tests.support.site import BIN, eessi_bot
from tools.config.load import load_config

FLAGS = ("--app-id", "7", "--private-key", "bot.pem", "--users", "alice,@bob")


def test_what_it_writes_satisfies_doctor_and_builds(site):
    site.config_path.unlink()
    site.env["EASYBUILD_PREFIX"] = str(site.directory / "apps")
    github = site.github
    done = site.run(
        *("init", "--app-id", github.app_id, "--private-key", github.private_key_path),
        *("--api-url", github.api_url, "--users", "maintainer", "--jobs-dir", "jobs"),
    )
    assert "/generic` is a guess from this host" in done.stdout
    assert "is a guess" in site.config_path.read_text()
    builder = load_config(site.config_path).easybuild
    assert builder.command == (str(BIN / "eb"),)
    assert builder.installpath == site.directory / "apps/{arch}/{accelerator}"

    pr = site.open_pr()
    assert site.run("doctor").returncode == 0
    assert "SUCCESS" in site.build(pr).body


def test_it_never_overwrites(tmp_path):
    (tmp_path / "app.cfg").write_text("mine")
    done = eessi_bot("init", *FLAGS, cwd=tmp_path)
    assert done.returncode == 1
    assert "exists already" in done.stderr
    assert (tmp_path / "app.cfg").read_text() == "mine"


def test_it_writes_nothing_from_missing_or_bad_values(tmp_path):
    command = [sys.executable, "-m", "eessi_bot", "init", "--app-id", "7"]
    done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True)
    assert "Missing: `--private-key`, `--users`." in done.stderr
    done = eessi_bot("init", *FLAGS, "--app-id", "my app", cwd=tmp_path, env={"PATH": ""})
    assert "app_id: should be the number" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_it_asks_on_a_terminal_and_works_without_slurm(tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"7\n100%.pem\nalice,@bob\n\n")
    done = subprocess.run(
        [sys.executable, "-m", "eessi_bot", "init"],
        cwd=tmp_path,
        env={"PATH": ""},
        stdin=terminal,
        capture_output=True,
        text=True,
        timeout=300,
    )
    os.close(keyboard)
    os.close(terminal)
    assert "No partition is known: `sinfo` could not be started" in done.stdout
    assert "No repository was looked at, which `doctor` will do. private key" in done.stdout
    config = load_config(tmp_path / "app.cfg")
    assert config.github.private_key == tmp_path / "100%.pem"
    assert config.build_permission == ("alice", "bob")
    assert config.default_targets == ("default",)


def test_it_writes_what_follows_from_the_repository_that_is_named(site):
    site.config_path.unlink()
    github = site.github
    github.create_repo("centre/first", {"README.md": ""})
    files = {"stack.yml": "easyconfigs: [A-1.eb]\n", "100%/a/A/A-1.eb": ""}
    github.create_repo("centre/stack", files, private=True)
    github.permissions["contents"] = "read"
    done = site.run(
        *("init", "--app-id", github.app_id, "--private-key", github.private_key_path),
        *("--api-url", github.api_url, "--users", "maintainer", "--repo", "centre/stack"),
    )
    assert "builds centre/stack: It is built from 1 easystack with 1 entry" in done.stdout
    assert load_config(site.config_path).easybuild.robot_paths == "100%"
