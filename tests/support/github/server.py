"""The stand-in as tests see it."""

import contextlib
import itertools
import tempfile
import threading
import time
from pathlib import Path

from .auth import Authority, private_key_pem
from .description import Checker
from .model import Repo
from .web import Failure, WebServer
from .webhooks import Courier, Delivery


class GitHub:
    """One GitHub with one App, installed on every repository but the forks, once for each owner.

    What a test does (a comment, a push) returns once its webhook has been answered.
    What the App does through the API is delivered in the background.
    """

    app_id = 4242
    installation_id = 7171
    app_slug = "eessi-bot"
    bot_login = f"{app_slug}[bot]"
    webhook_secret = "stand-in-webhook-secret"

    def __init__(self, tmp_dir, validate=True, tls=None):
        self.permissions = {"issues": "write", "pull_requests": "write", "metadata": "read"}
        self.webhook_url = None
        self.latency_s = 0
        self.tls = tls
        # What github.com does at times.
        self.token_lag_s = self.comment_lag_s = 0
        self.graphql_error = ""
        # How far the bot's clock is ahead. Unlike with `advance`, JWTs and tokens feel it.
        self.skew_s = 0
        # By owner: until when its installation is limited, and the headers that say so.
        self.limits = {}
        self.earlier_names = {}
        self._installations = {}
        # For faults at exact moments.
        self.before_effect = lambda method, path: None
        self.before_answer = lambda served: None
        self.requests = []
        self.git_requests = []
        self.violations = []
        self.repos = {}
        self.bots = set()
        self.lock = threading.RLock()
        self.checker = Checker(self.violations, validate)
        self.authority = Authority(self)
        self._courier = Courier(self)
        self.deliveries = self._courier.deliveries
        self._announced = None
        self._ids = itertools.count(1001)
        self._clock_offset = 0

        Path(tmp_dir).mkdir(parents=True, exist_ok=True)
        self.directory = Path(tempfile.mkdtemp(prefix="github-", dir=tmp_dir)).resolve()
        self.private_key_path = self.directory / "app.pem"
        self.private_key_path.touch(0o600)
        self.private_key_path.write_bytes(private_key_pem())

    def __enter__(self):
        self._web = WebServer(self)
        self.api_url = self._web.url
        return self

    def __exit__(self, *exception):
        self._web.close()
        self._courier.close()
        if self.violations:
            raise AssertionError(
                "\n".join(["GitHub's description was violated:", *self.violations])
            )

    def create_repo(self, full_name, files, private=False):
        with self.acting():
            assert full_name.lower() not in self.repos, f"{full_name} exists"
            repo = Repo(self, full_name, private)
            if files:
                repo.write("main", [], files, "maintainer")
        return repo

    def advance(self, seconds):
        """Move the clock behind timestamps and the Date header. JWTs and tokens ignore it."""
        self._clock_offset += seconds

    def expire_tokens(self):
        self.authority.tokens.clear()

    def fail_next(
        self, method, path_regex, status=500, times=1, after_effect=False, headers=None, errors=()
    ):
        """Fail API requests whose path has a match. `after_effect` loses only the answer."""
        failure = Failure(
            method.upper(), path_regex, status, times, after_effect, headers or {}, list(errors)
        )
        self._web.failures.append(failure)

    def redeliver(self, delivery):
        """Send it again under the same GUID, and return the new attempt."""
        return self._courier.redeliver(delivery)

    def hold_deliveries(self):
        """Deliveries made inside this `with` block are sent, in order, when it ends."""
        return self._courier.holding()

    def wait_for_deliveries(self):
        """Return when the webhooks for what the App has done so far have been answered."""
        self._courier.wait()

    # The rest is for the other modules of this package.

    def now(self):
        return int(time.time() + self._clock_offset - self.skew_s)

    def installation_of(self, owner):
        known = self._installations
        if owner == "app-owner":  # no repository has been made yet
            return self.installation_id
        return known.setdefault(owner, self.installation_id + len(known))

    @property
    def owners(self):
        found = [repo.owner for repo in self.repos.values() if not repo.parent]
        return list(dict.fromkeys(found)) or ["app-owner"]

    def next_id(self):
        return next(self._ids)

    @contextlib.contextmanager
    def acting(self, wait=True):
        """Hold the lock. The outermost block then sends whatever was announced."""
        with self.lock:
            if self._announced is not None:
                yield
                return
            announced = self._announced = []
            try:
                yield
            finally:
                self._announced = None
        for delivery in announced:
            self._courier.send(delivery, wait)

    def announce(self, event, payload):
        self._announced.append(Delivery(event, payload["action"], payload))
