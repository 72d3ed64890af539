from textwrap import dedent, indent

import pytest

from eessi_bot import Job
from tools.hook.run import run_hook
from tools.sandbox.bubblewrap import sandbox_problem


class Hooks:
    """A site's directory and a job's, and a way to run the hook that they hold."""

    def __init__(self, top, sandbox):
        self.site, self.checkout, self.sandbox = top / "site", top / "job dir", sandbox
        self.site.mkdir()
        self.checkout.mkdir()
        self.job = Job(
            str(self.checkout), "x86_64/amd/zen4", "default", "-p a", "2025.08", "pr_1", None, "al"
        )

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))

    def install(self, body, directory=None):
        source = "import os, subprocess, sys, time\ndef det_submit_opts(job):\n"
        path = (directory or self.checkout) / "det_submit_opts.py"
        self.write(path, source + indent(dedent(body).strip(), "    "))

    def run(self, body=None, **settings):
        if body:
            self.install(body)
        defaults = {"site_dir": self.site, "repository_dir": self.checkout, "hidden": []}
        return run_hook(
            self.job, **defaults | {"timeout_s": 60, "sandbox": self.sandbox} | settings
        )


@pytest.fixture
def plain(tmp_path):
    return Hooks(tmp_path, "off")


@pytest.fixture
def sandboxed(tmp_path):
    if problem := sandbox_problem():
        pytest.skip(f"needs the package bubblewrap: {problem}")
    return Hooks(tmp_path, "required")


@pytest.fixture(params=["plain", "sandboxed"])
def hooks(request):
    return request.getfixturevalue(request.param)
