"""A site for scenario tests: the real bot as a process, real Slurm, and the GitHub stand-in."""

import configparser
import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import stacks
from tests.support.github import Executable, GitHub
from tests.support.services import free_ports

BIN = Path(sys.executable).parent
# A job with these options is submitted for real, and stays in the queue.
NEVER_STARTS = "--begin=now+1day"
FINISHED = "|finished|"
WAITS_FOR_GO = "until [ -e go ]; do sleep 0.2; done"

_CHECK_BUILD = """#!/bin/bash
status=FAILURE
[[ -e built ]] && status=SUCCESS
{
  printf '[RESULT]\\ncomment_description = <b>%s</b>\\nstatus = %s\\nartefacts =\\n' $status $status
  for artefact in eessi-*; do [[ -e $artefact ]] && echo "    $artefact"; done
} >_bot_job$SLURM_JOB_ID.result
"""
# A repository without EasyBuild, whose build is whatever `work.sh` does.
SCRIPTED = {
    "README.md": "A stack.\n",
    "work.sh": "true\n",
    "bot/build.sh": Executable("#!/bin/bash\nbash work.sh && touch built\n"),
    "bot/check-build.sh": Executable(_CHECK_BUILD),
}


def example_stack():
    files = stacks.files(stacks.BASE)
    return {
        path: Executable(text) if path.endswith(".sh") else text for path, text in files.items()
    }


def hook(expression):
    return {"det_submit_opts.py": f"def det_submit_opts(job):\n    return {expression}\n"}


def node_types(**by_name):
    """The section that has these node types. A string stands for a zen4 node's options."""
    nodes = {
        name: {"cpu_subdir": "x86_64/amd/zen4", "slurm_params": node}
        if isinstance(node, str)
        else node
        for name, node in by_name.items()
    }
    return {"node_type_map": json.dumps(nodes)}


def eessi_bot(*arguments, cwd=None, env=None):
    command = [sys.executable, "-m", "eessi_bot", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)


def next_second():
    """Some of every forge's times have whole seconds."""
    time.sleep(1.05 - time.time() % 1)


def visible_text(comment):
    """A comment's body without the hidden marker."""
    return re.sub(r"<!-- eessi-bot \w+ -->\n+", "", comment.body)


class Site:
    def __init__(self, directory, github: GitHub, slurm):
        self.directory, self.github, self.slurm = directory, github, slurm
        self.jobs_dir = directory / "jobs"
        self.config_path = directory / "app.cfg"
        self.log_path = directory / "bot.log"
        self.env = {
            **slurm.env,
            "PATH": f"{BIN}:{slurm.env['PATH']}",
            "GITHUB_APP_SECRET_TOKEN": github.webhook_secret,
            # These would be in the home directory.
            "EASYBUILD_SOURCEPATH": str(directory / "sources"),
            "EASYBUILD_REPOSITORYPATH": str(directory / "archive"),
        }
        self.repo = None
        self.expects_traceback = False
        self._processes = []
        self.settings = {}
        self.configure(
            **self._forge_settings(),
            bot_control={"command_permission": "maintainer"},
            buildenv={"jobs_base_dir": self.jobs_dir},
            architecturetargets=node_types(zen4="-p build"),
            # Most tests count comments, and those about the summary turn it on.
            reports={"summary": "off"},
        )

    def _forge_settings(self):
        app = {"app_id": self.github.app_id, "private_key": self.github.private_key_path}
        return {"github": app | {"api_url": self.github.api_url}}

    def configure(self, **sections):
        """Set keys in app.cfg, also while the bot runs. None removes a key."""
        for section, keys in sections.items():
            self.settings.setdefault(section, {}).update(keys)
        parser = configparser.ConfigParser(interpolation=None)
        for section, keys in self.settings.items():
            parser[section] = {key: str(value) for key, value in keys.items() if value is not None}
        draft = self.config_path.with_suffix(".draft")
        with draft.open("w") as file:
            parser.write(file)
        draft.replace(self.config_path)

    def keep_jobs_queued(self):
        self.configure(buildenv={"slurm_params": NEVER_STARTS})

    def start(self, *command):
        """Start a program that takes webhooks; by default `serve`."""
        port = free_ports()
        polls = self.log.count(" polled ")
        self.spawn(*(command or ["serve"]), "--host", "127.0.0.1", "--port", port)
        self.url = self.github.webhook_url = f"http://127.0.0.1:{port}/"
        self.wait_until(lambda: f"listening on {self.url}" in self.log, "the bot to listen")
        self.wait_until(lambda: self.log.count(" polled ") > polls, "the bot to catch up")
        return self

    def spawn(self, *arguments):
        with self.log_path.open("a") as log:
            command = [sys.executable, "-m", "eessi_bot", *map(str, arguments)]
            process = subprocess.Popen(
                command, cwd=self.directory, env=self.env, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process

    def run(self, *arguments):
        return eessi_bot(*arguments, cwd=self.directory, env=self.env)

    def stop(self, kill=False):
        self.github.webhook_url = None
        while self._processes:
            process = self._processes.pop()
            process.kill() if kill else process.terminate()
            process.wait(60)

    def restart(self):
        self.stop(kill=True)
        self.start()

    def close(self):
        self.stop(kill=True)
        if ids := [job["id"] for job in self.queue()]:
            subprocess.run(["scancel", *ids], env=self.env, check=False)

    def open_pr(self, files=None, base=SCRIPTED, **options):
        """Also starts the bot and makes the repository, unless that has been done."""
        if not self._processes:
            self.start()
        self.repo = self.repo or self.github.create_repo("centre/stack", base)
        return self.repo.open_pr(files or {"notes.txt": "A change.\n"}, **options)

    def say(self, pr, text, by="maintainer"):
        """Comment, and wait until the bot has done all that it can without waiting for a job."""
        comment = pr.comment(text, by=by)
        self.settle()
        return comment

    def reply_to(self, pr, text, by="maintainer"):
        before = len(pr.bot_comments)
        self.say(pr, text, by)
        (reply,) = pr.bot_comments[before:]
        return visible_text(reply)

    def build(self, pr, text="bot: build"):
        """The job's comment, once the job has been reported."""
        before = len(self.job_comments(pr))
        self.say(pr, text)
        assert len(self.job_comments(pr)) == before + 1, pr.bot_comments[-1].body
        return self.wait_for(self.job_comments(pr)[-1], FINISHED)

    def deploy(self, pr):
        """Set the label. Returns what the bot then replies, if anything."""
        before = len(pr.bot_comments)
        pr.labels.clear()
        pr.label("bot:deploy", by="maintainer")
        self.settle()
        return "".join(each.body for each in pr.bot_comments[before:])

    def running_build(self, pr, text="bot: build"):
        """The comment of the pull request's only job, once that runs."""
        self.say(pr, text)
        (comment,) = self.job_comments(pr)
        return self.wait_for(comment, "|running|")

    def job_comments(self, pr):
        return [comment for comment in pr.bot_comments if "|job status|" in comment.body]

    def status(self, sha, context="eessi-bot/x86_64/amd/zen4/default"):
        """The newest."""
        return [each for each in self.repo.statuses(sha) if each.context == context][-1]

    def job_id(self, comment):
        return re.search(r"job id `([\d.]+)`", comment.body)[1]

    def job_dir(self, comment):
        (link,) = self.jobs_dir.glob(f"*/pr_*/{self.job_id(comment)}")
        return link.readlink()

    def queue(self):
        """This site's live jobs, as Slurm sees them."""
        fields = {"id": "%i", "state": "%T", "reason": "%r", "name": "%j", "memory": "%m"}
        fields |= {"time": "%l", "directory": "%Z"}
        lines = self.slurm.run("squeue", "-h", "-S", "i", "-o", "\t".join(fields.values()))
        jobs = [dict(zip(fields, line.split("\t"), strict=True)) for line in lines.splitlines()]
        return [job for job in jobs if job["directory"].startswith(f"{self.directory}/")]

    def query(self, sql):
        with closing(sqlite3.connect(self.jobs_dir / ".state" / "bot.sqlite", timeout=30)) as store:
            store.isolation_level = None
            return store.execute(sql).fetchall()

    def settle(self):
        outstanding = """
            SELECT id FROM events WHERE state = 'waiting'
            UNION ALL SELECT id FROM jobs
                WHERE state IN ('new', 'packing', 'submitting', 'held', 'ended')
            UNION ALL SELECT id FROM builds JOIN agenda ON build = id
                WHERE is_open AND due_at <= unixepoch() + 1
            UNION ALL SELECT id FROM posts WHERE wanted > published"""
        self.wait_until(lambda: not self.query(outstanding), "the bot to settle")

    def wait_for(self, comment, text):
        self.wait_until(lambda: text in comment.body, f"{text!r} in a comment")
        return comment

    def wait_until(self, condition, what, timeout_s=200):
        deadline = time.monotonic() + timeout_s
        while not condition():
            if any(process.poll() for process in self._processes):
                pytest.fail(f"The bot died while waiting for {what}:\n{self.log}")
            if time.monotonic() > deadline:
                pytest.fail(f"Gave up waiting for {what}:\n{self.log}")
            time.sleep(0.05)

    @property
    def pid(self):
        return self._processes[-1].pid

    @property
    def log(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    def wrap(self, program, script):
        """Put a shell script in front of a real program, which it can call as `$real`."""
        wrapper = self.directory / "bin" / program
        wrapper.parent.mkdir(exist_ok=True)
        real = self.slurm.run("sh", "-c", f"command -v {program}").strip()
        wrapper.write_text(f"#!/bin/bash\nreal={real}\nhere={self.directory}\n{script}\n")
        wrapper.chmod(0o755)
        self.env["PATH"] = f"{wrapper.parent}:{self.env['PATH']}"


class ForgeSite(Site):
    """For the scenarios that run on every forge, by webhook or by poll. It has its `repo`."""

    # Its `hosting_platform`, the login of another instance, and a secret that must show nowhere.
    name: str
    other_bot: str
    token: str
    repo_name: str

    def __init__(self, directory, server, slurm):
        super().__init__(directory, server, slurm)
        self.configure(event_handler={"poll_interval": 1}, job_manager={"poll_interval": 3})

    def start(self, *command):
        super().start(*command)
        if self.settings["event_handler"].get("source") == "poll":
            self.github.webhook_url = None
        return self

    def attachments(self, comment):
        return comment.attachments

    def move_to_file(self, variable):
        path = self.directory / "token"
        path.write_text(self.env.pop(variable) + "\n")
        path.chmod(0o600)
        return path

    def say(self, pr, text, by="maintainer"):
        comment = pr.comment(text, by=by)
        self.wait_for_event(f"key LIKE '% {comment.id}'")
        return comment

    def wait_for_event(self, condition, count=1):
        """A poll or a webhook comes some time after the forge has answered."""
        sql = f"SELECT id FROM events WHERE {condition}"
        self.wait_until(lambda: len(self.query(sql)) >= count, f"an event with {condition}")
        self.settle()

    def wait_for(self, comment, text):
        # Rarely, since it costs a real forge more than the build does.
        self.wait_until(lambda: text in comment.body or time.sleep(0.5), f"{text!r} in a comment")
        self.settle()
        return comment
