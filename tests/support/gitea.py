"""A real Gitea on loopback, with the same verbs as the GitHub stand-in."""

import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
import time
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from tests.support.s3 import require_from_conda
from tests.support.services import free_ports
from tests.support.site import ForgeSite

BOT, OWNER = "eessi-bot", "centre"
PASSWORD = "not-a-secret-1"
# Those that docs/walk.md asks for.
BOT_SCOPES = ["write:repository", "write:issue", "read:user"]
_WRITERS = (BOT, "other-bot", "maintainer", "contributor")
_APP_INI = """\
WORK_PATH = {directory}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
; One round, since each request of a test brings a password.
PASSWORD_HASH_ALGO = pbkdf2$1$16
[webhook]
ALLOWED_HOST_LIST = loopback
[api]
; Small, so that every list has pages.
MAX_RESPONSE_ITEMS = 5
[markup]
; The default of older releases, and of Forgejo's.
MERMAID_MAX_SOURCE_CHARACTERS = 5000
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""


class Gitea:
    webhook_secret = "a webhook's secret"

    def __init__(self, url):
        self.url = url
        self._session = requests.Session()
        self._session.trust_env = False
        self._numbers = itertools.count(1)

    def api(self, method, path, body=None, by=OWNER):
        reply = self._session.request(
            method, f"{self.url}/api/v1{path}", json=body, auth=(by, PASSWORD), timeout=120
        )
        assert reply.ok, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def new_token(self, login=BOT, scopes=BOT_SCOPES):
        wanted = {"name": f"token {next(self._numbers)}", "scopes": scopes}
        return self.api("POST", f"/users/{login}/tokens", wanted, by=login)["sha1"]

    def log_in(self, page, login="maintainer"):
        form = {"user_name": login, "password": PASSWORD}
        assert page.request.post(f"{self.url}/user/login", form=form, max_redirects=0).status == 303
        return page


class Repo:
    """A private one, to which the bot and everybody else may write."""

    def __init__(self, gitea, name, files, work_tree):
        self.gitea, self.name, self._work_tree = gitea, f"{OWNER}/{name}", work_tree
        self._branches = itertools.count(1)
        self._hook = None
        gitea.api("POST", "/user/repos", {"name": name, "private": True, "default_branch": "main"})
        for login in _WRITERS:
            self.api("PUT", f"/collaborators/{login}", {"permission": "write"})
        self.label_ids = {
            label: self.api("POST", "/labels", {"name": label, "color": "#0072b2"})["id"]
            for label in ("bot:deploy", "urgent")
        }
        work_tree.mkdir()
        self._git("init", "--quiet", "--initial-branch=main")
        self.push("main", files)
        while self.api("GET", "")["empty"]:
            time.sleep(0.1)

    def api(self, method, path, body=None, by=OWNER):
        return self.gitea.api(method, f"/repos/{self.name}{path}", body, by)

    def send_webhooks_to(self, url):
        if self._hook:
            self.api("DELETE", f"/hooks/{self._hook['id']}")
        config = {"url": url, "content_type": "json", "secret": self.gitea.webhook_secret}
        hook = {"type": "gitea", "active": True, "events": ["pull_request"], "config": config}
        self._hook = url and self.api("POST", "/hooks", hook)

    def push(self, branch, files, onto=None):
        if onto:
            self._git("checkout", "--quiet", "-B", branch, onto)
        for name, text in files.items():
            path = self._work_tree / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(getattr(text, "text", text))  # it may be an Executable
            path.chmod(0o755 if name.endswith(".sh") else 0o644)
        self._git("add", "--all")
        self._git("commit", "--quiet", "--message", f"Change {', '.join(files)}"[:70])
        login = b64encode(f"contributor:{PASSWORD}".encode()).decode()
        header = f"http.extraHeader=Authorization: Basic {login}"
        self._git(
            "-c", header, "push", "--quiet", "-f", f"{self.gitea.url}/{self.name}.git", branch
        )
        return self._git("rev-parse", "HEAD")

    def commit(self, files, branch):
        return self.push(branch, files, onto="main")

    def rename(self, name):
        self.name = self.api("PATCH", "", {"name": name.rpartition("/")[2]})["full_name"]

    def rename_label(self, old, new):
        self.label_ids[new] = self.label_ids.pop(old)
        self.api("PATCH", f"/labels/{self.label_ids[new]}", {"name": new}, "contributor")

    def open_pr(self, files, title="Add software"):
        branch = f"change-{next(self._branches)}"
        head_sha = self.push(branch, files, onto="main")
        wanted = {"head": branch, "base": "main", "title": title}
        return Pull(self, self.api("POST", "/pulls", wanted, "contributor"), branch, head_sha)

    def _git(self, *arguments):
        identity = "-c", "user.name=Contributor", "-c", "user.email=contributor@example.org"
        return subprocess.check_output(
            ["git", *identity, *arguments],
            cwd=self._work_tree,
            env={**os.environ, "no_proxy": "127.0.0.1"},
            text=True,
            stderr=subprocess.STDOUT,
        ).strip()


class Pull:
    def __init__(self, repo, pull, branch, head_sha):
        self.repo, self._branch, self.head_sha = repo, branch, head_sha
        self.number, self.url = pull["number"], pull["html_url"]
        self._issue, self._reviews = f"/issues/{self.number}", 0

    def comment(self, body, by="maintainer"):
        return Comment(
            self.repo, self.repo.api("POST", f"{self._issue}/comments", {"body": body}, by)
        )

    @property
    def bot_comments(self):
        listed = self.repo.api("GET", f"{self._issue}/comments")
        return [Comment(self.repo, each) for each in listed if each["user"]["login"] == BOT]

    def push(self, files, force=False):
        self.head_sha = self.repo.push(self._branch, files, "main" if force else self._branch)

    def label(self, name, by="maintainer"):
        self.repo.api("POST", f"{self._issue}/labels", {"labels": [self.repo.label_ids[name]]}, by)

    def unlabel(self, name, by="maintainer"):
        self.repo.api("DELETE", f"{self._issue}/labels/{self.repo.label_ids[name]}", by=by)

    def retarget(self, base):
        self.repo.api("PATCH", f"/pulls/{self.number}", {"base": base}, "contributor")

    def review(self, text, by):
        """By turns as its summary and on a line, which Gitea keeps apart."""
        self._reviews += 1
        on_a_line = {"comments": [{"path": "work.sh", "new_position": 1, "body": text}]}
        review = {"event": "COMMENT"} | ({"body": text} if self._reviews % 2 else on_a_line)
        self.repo.api("POST", f"/pulls/{self.number}/reviews", review, by)

    def close(self, merged=False):
        path = f"/pulls/{self.number}"
        if not merged:
            self.repo.api("PATCH", path, {"state": "closed"}, "maintainer")
            return
        while not self.repo.api("GET", path)["mergeable"]:  # Gitea checks that in the background
            time.sleep(0.1)
        self.repo.api("POST", f"{path}/merge", {"Do": "merge"}, "maintainer")

    @property
    def statuses(self):
        combined = self.repo.api("GET", f"/commits/{self.head_sha}/status")
        return {each["context"]: each["status"] for each in combined["statuses"] or []}


class Comment:
    """Its properties ask Gitea each time."""

    def __init__(self, repo, comment):
        self._repo, self.id = repo, comment["id"]
        self._path = f"/issues/comments/{self.id}"

    @property
    def body(self):
        return self._repo.api("GET", self._path)["body"]

    @property
    def reactions(self):
        return [each["content"] for each in self._repo.api("GET", f"{self._path}/reactions") or []]

    @property
    def attachments(self):
        return [each["name"] for each in self._repo.api("GET", f"{self._path}/assets")]

    def edit(self, body, by):
        self._repo.api("PATCH", self._path, {"body": body}, by)

    def delete(self):
        self._repo.api("DELETE", self._path)

    def shown_on(self, page):
        """Its element on the pull request's page, once its pictures and charts have been drawn."""
        element = page.locator(f"#issuecomment-{self.id} .comment-container")
        page.wait_for_function(_IS_DRAWN, arg=element.element_handle())
        return element


_IS_DRAWN = """comment => {
    comment.querySelectorAll('img, iframe').forEach(each => each.loading = 'eager');
    const frames = [...comment.querySelectorAll('.markup iframe')];
    const settled = frames.length + comment.querySelectorAll('.markup-block-error').length;
    const source = comment.querySelector('.raw-content').textContent;
    return settled >= source.split('```mermaid').length - 1
        && frames.every(each => each.contentDocument?.querySelector('svg') && each.clientHeight)
        && !comment.querySelector('.is-loading')
        && [...comment.querySelectorAll('.markup img')].every(each => each.complete);
}"""


class GiteaSite(ForgeSite):
    name, other_bot = "gitea", "other-bot"

    def __init__(self, directory, repo, slurm):
        self.token = repo.gitea.new_token()
        self._repo = repo
        super().__init__(directory, repo.gitea, slurm)
        self.repo, self.repo_name = repo, repo.name

    def _forge_settings(self):
        self.env |= {"GITEA_TOKEN": self.token, "no_proxy": "127.0.0.1"}
        return {
            "git": {"hosting_platform": "gitea"},
            "gitea": {"url": self._repo.gitea.url, "other_bots": "Other-Bot"},
        }

    def init_flags(self):
        return "--gitea-url", self.repo.gitea.url, "--token-file", self.move_to_file("GITEA_TOKEN")

    def start(self, *command):
        super().start(*command)
        if self.settings["event_handler"].get("source") != "poll":
            self.repo.send_webhooks_to(self.url)
        return self

    def stop(self, kill=False):
        self.repo.send_webhooks_to(None)
        super().stop(kill)


@contextmanager
def gitea_server():
    program = require_from_conda("gitea", "gitea")
    port = free_ports()
    # Gitea refuses to run as root, and `nobody` can enter neither pytest's directories nor /root.
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    ids = (
        {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
    )
    with tempfile.TemporaryDirectory(prefix="gitea-", dir="/tmp") as name:
        directory = Path(name)
        (directory / "app.ini").write_text(_APP_INI.format(directory=directory, port=port))
        for path in (directory, directory / "app.ini"):
            os.chown(path, user.pw_uid, -1)
        command = [shutil.copy(program, directory), "--config", directory / "app.ini"]
        log_path = directory / "gitea.log"
        with log_path.open("w") as log:
            env = {"HOME": name, "USER": user.pw_name, "PATH": os.environ["PATH"]}
            options = {"cwd": directory, "env": env, "stdout": log, "stderr": log, **ids}
            server = subprocess.Popen([*command, "web"], **options)
            try:
                gitea = Gitea(f"http://127.0.0.1:{port}")
                _wait_until_up(gitea, server, log_path)
                admin = ["admin", "user", "create", "--admin", "--must-change-password=false"]
                admin += ["--username", OWNER, "--password", PASSWORD, "--email", "a@example.org"]
                assert subprocess.call([*command, *admin], **options) == 0, log_path.read_text()
                for login in _WRITERS:
                    account = {"username": login, "email": f"{login}@example.org"}
                    account |= {"password": PASSWORD, "must_change_password": False}
                    gitea.api("POST", "/admin/users", account)
                yield gitea
            finally:
                server.kill()
                server.wait()


def _wait_until_up(gitea, server, log_path):
    deadline = time.monotonic() + 200
    while server.poll() is None and time.monotonic() < deadline:
        try:
            if gitea._session.get(f"{gitea.url}/api/healthz", timeout=120).ok:
                return
        except requests.ConnectionError:
            time.sleep(0.2)
    pytest.fail(f"Gitea did not start:\n{log_path.read_text()[-4000:]}")
