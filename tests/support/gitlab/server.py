"""The stand-in as tests see it: its tokens, its HTTP side and its webhooks."""

import base64
import contextlib
import hashlib
import hmac
import itertools
import json
import re
import secrets
import threading
import time
import traceback
import uuid
from dataclasses import dataclass

import requests
from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from . import api  # noqa: F401 (it registers its routes)
from .model import PLANNER, REPORTER, Project
from .routing import ROUTES, Call, Refusal, checked

BOT = "project_1_bot_0a1b"
_GIT_PATH = re.compile(r"/(.+)\.git(/info/refs|/git-upload-pack)")
_FAILURES_UNTIL_DISABLED = 4


@dataclass
class Token:
    login: str
    scopes: list
    expires_at: str | None


@dataclass
class Delivery:
    event: str
    payload: dict
    id: str
    status: int | None = None


class GitLab:
    """All projects are private. What a test does returns once its webhook has been answered."""

    bot_login = BOT

    def __init__(self, directory, prefix=""):
        """`prefix` is the path of a server that is not at the top of its host."""
        self.directory, self._prefix = directory, prefix
        self.webhook_url = None
        self.webhook_secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        # What differs between releases.
        self.version, self.has_iso_hooks = "19.0.1-ee", False
        self.knows_note_query, self.editor_if_none = True, None
        self.projects, self.tokens = [], {}
        self.requests, self.deliveries, self.violations = [], [], []
        self._failures, self._failed_hooks = [], 0
        self._lock, self._announced = threading.RLock(), None
        self._ids, self._clock_offset = itertools.count(1001), 0

    def __enter__(self):
        now = self.now

        class Handler(WSGIRequestHandler):
            disable_nagle_algorithm = True

            def log(self, *args):
                pass

            def date_time_string(self, timestamp=None):
                return super().date_time_string(now())

        application = Request.application(self._answer)
        self._server = make_server("127.0.0.1", 0, application, True, request_handler=Handler)
        self.url = f"http://127.0.0.1:{self._server.port}{self._prefix}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        assert not self.violations, "\n".join(self.violations)

    def create_repo(self, name, files):
        project = Project(self, name)
        project.commit(files)
        self.projects.append(project)
        return project

    def new_token(self, login=BOT, scopes=("api",), expires_at=None):
        token = f"glpat-{secrets.token_urlsafe(20)}.01.0a1b"
        self.tokens[token] = Token(login, list(scopes), expires_at)
        return token

    def now(self):
        return round(time.time() + self._clock_offset, 3)

    def advance(self, seconds):
        self._clock_offset += seconds

    def next_id(self):
        return next(self._ids)

    def fail_next(self, method, path_regex, status, message="Try again", headers=None):
        self._failures.append((method, path_regex, Refusal(status, message, headers=headers)))

    @contextlib.contextmanager
    def acting(self):
        """Hold the lock. The outermost block then sends what was announced."""
        with self._lock:
            if self._announced is not None:
                yield
                return
            announced = self._announced = []
            try:
                yield
            finally:
                self._announced = None
        for delivery in announced:
            self._deliver(delivery)

    def announce(self, event, payload):
        self.deliveries.append(Delivery(event, payload, str(uuid.uuid4())))
        self._announced.append(self.deliveries[-1])

    def request_for(self, delivery, sent_at=None):
        """Its headers and its body."""
        body, sent_at = json.dumps(delivery.payload).encode(), str(int(sent_at or time.time()))
        headers = {"Content-Type": "application/json", "X-Gitlab-Event": delivery.event}
        headers["Idempotency-Key"] = delivery.id
        if not self.webhook_secret.startswith("whsec_"):
            return headers | {"X-Gitlab-Token": self.webhook_secret}, body
        key = base64.b64decode(self.webhook_secret.removeprefix("whsec_"))
        digest = hmac.new(key, f"{delivery.id}.{sent_at}.".encode() + body, hashlib.sha256).digest()
        headers |= {"webhook-id": delivery.id, "webhook-timestamp": sent_at}
        return headers | {"webhook-signature": f"v1,{base64.b64encode(digest).decode()}"}, body

    def _deliver(self, delivery):
        if not (url := self.webhook_url) or self._failed_hooks >= _FAILURES_UNTIL_DISABLED:
            return
        headers, body = self.request_for(delivery)
        with requests.Session() as session, contextlib.suppress(requests.RequestException):
            session.trust_env = False
            delivery.status = session.post(url, body, headers=headers, timeout=10).status_code
        self._failed_hooks = 0 if delivery.status == 200 else self._failed_hooks + 1

    def _answer(self, request):
        # Not decoded, since a project's name has encoded slashes.
        uri = request.environ["RAW_URI"] = request.environ["RAW_URI"].removeprefix(self._prefix)
        path = uri.partition("?")[0]
        try:
            if git := _GIT_PATH.fullmatch(path):
                return self._git(request, *git.groups())
            self.requests.append((request.method, path))
            with self.acting():
                return self._api(request, path)
        except Refusal as refusal:
            return _json(refusal.status, refusal.body, refusal.headers)
        except Exception:
            # A client might shrug off a 500, and so hide a fault in the stand-in or in itself.
            self.violations.append(f"{request.method} {path}: {traceback.format_exc()}")
            return _json(500, {"message": "500 Internal Server Error"})

    def _git(self, request, name, path):
        if not (request.authorization and request.authorization.get("password") in self.tokens):
            raise Refusal(
                401, "Access denied", headers={"WWW-Authenticate": 'Basic realm="GitLab"'}
            )
        least = PLANNER if self.version >= "19" else REPORTER
        for each in self.projects:
            if name in (each.name, *each.earlier_names) and each.role >= least:
                return each.git.serve(request, path)
        raise Refusal(403, "You are not allowed to download code from this project.")

    def _api(self, request, path):
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not (token := self.tokens.get(request.headers.get("PRIVATE-TOKEN", bearer))):
            raise Refusal(401, "401 Unauthorized")
        is_write = request.method != "GET" and path != "/api/graphql"
        if is_write and "api" not in token.scopes:
            raise Refusal(403, "insufficient_scope", "error")
        for failure in self._failures:
            if failure[0] == request.method and re.search(failure[1], path):
                self._failures.remove(failure)
                raise failure[2]
        for method, pattern, declared, handler in ROUTES:
            if method == request.method and (found := pattern.fullmatch(path)):
                given = request.args.to_dict() | (request.get_json(silent=True) or {})
                call = Call(self, request, token, found.groupdict(), checked(given, declared))
                if (value := handler(call)) is None:
                    return Response(status=204)
                return _json(201 if is_write and method == "POST" else 200, value, call.headers)
        raise AssertionError("no such endpoint")


def _json(status, value, headers=None):
    return Response(json.dumps(value), status, headers, content_type="application/json")
