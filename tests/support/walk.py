"""A reader of docs/walk.md, who types its blocks into one shell and clicks where it says so."""

import os
import pwd
import re
import signal
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from tests.support import ordinary_user
from tests.support.gitea import BOT, PASSWORD, Pull
from tests.support.paths import PROJECT
from tests.support.services import LMOD, NO_DOWNLOADS, require
from tests.support.site import FINISHED
from tests.support.site_easybuild import install_easybuild

PAGE = (PROJECT / "docs/walk.md").read_text()
ME = "maintainer"
_END = "end of the block"


class Reader:
    def __init__(self, gitea, shell, directory, wheel):
        self.gitea, self._shell, self.directory = gitea, shell, directory
        page = PAGE.replace("https://git.example.org", gitea.url).replace("your-login", ME)
        page = page.replace("/path/to/eessi-bot", str(wheel))
        self._blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page)

    def follow(self, look=lambda name, comment: None):
        """Returns what `hello` prints. `look` gets each comment that the page has a picture of."""
        self.gitea.api("POST", "/user/repos", {"name": "stack", "private": True}, ME)
        label = self.api("POST", "/labels", {"name": "bot:deploy", "color": "#0072b2"})
        self.label_ids = {"bot:deploy": label["id"]}
        self.api("PUT", f"/collaborators/{BOT}", {"permission": "write"})
        self._type(until="eessi-bot serve", pasted=self.gitea.new_token())
        self._wait(lambda: "polled" in self.log, "the bot's start")

        self._type(until="git push origin hello")
        wanted = {"head": "hello", "base": "main", "title": "Add hello 1.0"}
        pr = Pull(self, self.api("POST", "/pulls", wanted), "hello", None)
        look("walk-failed", self._command(pr, "Failed"))

        self._type(until="git push origin hello")
        self._wait(lambda: self._pushes(pr) == 2, "Gitea to show the commit")
        built = self._command(pr, "The label `bot:deploy` installs it")
        assert not list(self.directory.glob("apps/**/bin/hello"))

        pr.label("bot:deploy", by=ME)
        self._wait(lambda: "Built and installed" in built.body, "the installation")
        look("walk-installed", built)
        self.api("POST", f"/pulls/{pr.number}/merge", {"Do": "merge"})
        printed = self._type(until="module load")
        self._type(until="kill")
        assert self._blocks == [] and "Traceback" not in self.log
        return printed

    def api(self, method, path, body=None, by=ME):
        return self.gitea.api(method, f"/repos/{ME}/stack{path}", body, by)

    @property
    def log(self):
        path = self.directory / "bot.log"
        return path.read_text() if path.exists() else ""

    def _type(self, until, pasted=""):
        """The next blocks, up to the one with this text. Returns what that one prints."""
        while True:
            kind, block = self._blocks.pop(0)
            assert kind == "sh"
            self._shell.stdin.write(f"{{\n{block}}} <<<'{pasted}'\necho {_END}\n")
            self._shell.stdin.flush()
            printed = ""
            while (line := self._shell.stdout.readline()) != f"{_END}\n":
                assert line, f"This block failed:\n{block}\n{printed}"
                printed += line
            print(block, printed, sep="\n")
            if until in block:
                return printed

    def _command(self, pr, awaited):
        kind, block = self._blocks.pop(0)
        assert kind == "text"
        before = len(pr.bot_comments)
        pr.comment(block, by=ME)
        self._wait(lambda: pr.bot_comments[before:], "an answer")
        comment = pr.bot_comments[before]
        assert "New job" in comment.body, comment.body
        self._wait(lambda: FINISHED in comment.body, "the report")
        print(comment.body)
        assert awaited in comment.body
        return comment

    def _pushes(self, pr):
        timeline = self.api("GET", f"/issues/{pr.number}/timeline?limit=50")
        return sum(each["type"] == "pull_push" for each in timeline)

    def _wait(self, condition, what):
        deadline = time.monotonic() + 200
        while not condition():
            assert time.monotonic() < deadline, f"Gave up waiting for {what}:\n{self.log}"
            time.sleep(0.5)


@contextmanager
def reader(gitea, slurm, top):
    """Under root it is `nobody`, since Slurm's daemons have to know the account."""
    for program, package in {LMOD: "lmod", "bwrap": "bubblewrap", "gcc": "gcc"}.items():
        require(program, package)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", top]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    (wheel,) = top.glob("*.whl")
    with mock.patch.object(ordinary_user, "UID", pwd.getpwnam("nobody").pw_uid):
        command = ordinary_user.command_for(["bash"], top / "home")
    env = {
        "PATH": f"{install_easybuild(top / 'easybuild')}:/usr/local/bin:/usr/bin:/bin",
        "SLURM_CONF": slurm.env["SLURM_CONF"],
        # pip installs only the wheel. Its dependencies are those of the tests.
        **dict.fromkeys(("PIP_NO_INDEX", "PIP_NO_DEPS", "PIP_IGNORE_INSTALLED"), "1"),
        **NO_DOWNLOADS,
    }
    packages = f"venv/lib/python{sysconfig.get_python_version()}/site-packages"
    # Only once the environment has its pip, or it would take that of the tests.
    pth = 'import os, sys; os.path.exists(sys.prefix + "/bin/pip") and sys.path.append("{}")'
    pth = pth.format(sysconfig.get_path("purelib"))
    login = f"""
        source {Path(LMOD).parents[1]}/init/bash
        set -e
        git config --global user.name {ME}
        git config --global user.email {ME}@example.org
        git config --global credential.helper '!echo username={ME}; echo password={PASSWORD}; :'
        mkdir -p ~/walk/{packages} && cd ~/walk
        echo '{pth}' >{packages}/dependencies.pth
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes) as shell:
        try:
            shell.stdin.write(login)
            yield Reader(gitea, shell, top / "home/walk", wheel)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
