"""A pull request with finished builds, a real store and git, and an upload script that records."""

import json
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tasks.bot import Bot
from tasks.deploy.label import deploy
from tools.config.load import ConfigFile
from tools.forge.events import Labeled
from tools.model import (
    Build,
    Job,
    JobRef,
    JobState,
    Posted,
    PullRef,
    PullRequest,
    Report,
    Result,
    Source,
    Target,
)
from tools.store.store import Store

PR = PullRef("centre/stack", 7)


class Deployment:
    def __init__(self, directory):
        self.directory = directory
        self.repo = directory / "repo"
        self.repo.mkdir()
        self.git("init", "-q")
        self.commit({"stack.yml": "".join(f"line {n}\n" for n in range(20)), "old.txt": "Old.\n"})
        self.git("checkout", "-qb", "change")
        self.commit({"notes.txt": "A change.\n"})
        self.settings = {
            "deploy_permission": "deployer",
            "artefact_upload_script": self.script("upload", 'echo "$@" >>calls'),
        }
        self.store = Store(directory / "jobs" / ".state")
        self._jobs = self._labels = 0

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.repo, text=True)

    def commit(self, files):
        for name, content in files.items():
            (self.repo / name).write_text(content)
            (self.repo / name).chmod(0o755 if name.endswith(".sh") else 0o644)
        self.git("add", "--all")
        self.git("commit", "-qm", "Change")

    @property
    def head(self):
        return self.git("rev-parse", "change").strip()

    def script(self, name, body):
        path = self.directory / name
        path.write_text(f"#!/bin/bash\n{body}\n")
        path.chmod(0o755)
        return path

    def build(self, name, repo_id="default", month="2025.08", pr=PR, verdict="SUCCESS", diff=None):
        """With a `diff`, it is a build of the original bot."""
        self._jobs += 1
        directory = self.directory / f"jobs/{month}/pr_7/event_{self._jobs}/run_000/{repo_id}"
        directory.mkdir(parents=True)
        if name and "/" not in name:
            (directory / name).write_text("Software.\n")
        if diff is not None:
            (directory / "7.diff").write_text(diff)
        source = Source(self.head, "", "main", "", "") if diff is None else None
        build = Build(
            pr, "maintainer", Target("zen4", repo_id, "zen4", node_arch="zen4"), directory, source
        )
        build.comment = Posted(55, "https://forge.example/comments/55")
        artefacts = (name, "ignored-1.tar") if name else ()
        build.report = Report(
            Result.BUILT if verdict == "SUCCESS" else Result.FAILED, 1, artefacts=artefacts
        )
        job = Job(directory, ref=JobRef(str(self._jobs), directory), state=JobState.FINISHED)
        self.store.builds.add(build, job)
        return build

    def tested(self, name, verdict, node_type="zen4", **options):
        with self.store.builds.edit(self.build(name, **options).id) as build:
            build.report = replace(build.report, have_tests_failed=verdict == "FAILURE")
            build.target = replace(build.target, node_type=node_type)

    def label(self, head=None):
        """The names of the files that the upload script got."""
        self._labels += 1
        event = Labeled(PR, "deployer", "bot:deploy", head or self.head)
        self.store.inbox.add(f"delivery-{self._labels}", event)
        self.received = self.store.inbox.find(f"delivery-{self._labels}")
        self.store.inbox.mark_done(self.received)
        return self.repeat()

    def repeat(self):
        """Handle the last event again, as after a crash."""
        nodes = json.dumps({"zen4": {"cpu_subdir": "zen4"}})
        lines = ["[buildenv]", "jobs_base_dir = jobs", "[architecturetargets]"]
        lines += [f"node_type_map = {nodes}", "[github]", "app_id = 1", "private_key = key.pem"]
        lines += ["[bot_control]", "command_permission = maintainer"]
        if (self.directory / "repos.cfg").exists():
            lines += ["[repo_targets]", "repos_cfg_dir = ."]
        lines += ["[deploycfg]", *(f"{key} = {value}" for key, value in self.settings.items())]
        (self.directory / "app.cfg").write_text("\n".join(lines))
        url = str(self.repo)
        pull = PullRequest(PR, True, self.head, "change", "main", "main", url, url, 0)
        forge = SimpleNamespace(pull_request=lambda _: pull, git_authorization=lambda _: "")
        bot = Bot(ConfigFile(self.directory / "app.cfg"), self.store, forge, None)
        before = len(self.calls)
        deploy(bot, self.received, self.received.event)
        return [call.rpartition("/")[2] for call in self.calls[before:]]

    @property
    def calls(self):
        path = self.directory / "calls"
        return path.read_text().splitlines() if path.exists() else []

    @property
    def replies(self):
        posts = self.store.database.query("SELECT data FROM posts WHERE key LIKE 'reply %'")
        return [json.loads(post["data"])["body"] for post in posts]

    def statuses(self, build):
        return [
            "not " * bool(e.problem) + "uploaded" for e in self.store.builds.get(build.id).deploys
        ]


@pytest.fixture
def deployment(tmp_path):
    return Deployment(tmp_path)
