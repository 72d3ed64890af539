"""Signing, sending and recording webhook deliveries."""

import contextlib
import hashlib
import hmac
import json
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import requests

TIMEOUT_S = 10  # GitHub's own


@dataclass(eq=False)
class Delivery:
    event: str
    action: str
    payload: dict = field(repr=False)
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))
    # None while unsent, and when nobody answered: `error` then says why.
    status: int | None = None
    duration_s: float | None = None
    error: str | None = None

    @property
    def body(self):
        return json.dumps(self.payload, separators=(",", ":"), ensure_ascii=False).encode()


class Courier:
    def __init__(self, github):
        self.github = github
        self.deliveries = []
        self._held = None
        self._lock = threading.Lock()
        self._background = ThreadPoolExecutor(1, "github-webhooks")

    def send(self, delivery, wait):
        with self._lock:
            self.deliveries.append(delivery)
            if self._held is not None:
                self._held.append(delivery)
                return
        if wait:
            self._post(delivery)
        else:
            # After close() there is nobody left to tell.
            with contextlib.suppress(RuntimeError):
                self._background.submit(self._post, delivery)

    def redeliver(self, delivery):
        again = replace(delivery, status=None, duration_s=None, error=None)
        self.send(again, wait=True)
        return again

    @contextlib.contextmanager
    def holding(self):
        with self._lock:
            assert self._held is None, "deliveries are already being held"
            self._held = []
        try:
            yield
        finally:
            with self._lock:
                held, self._held = self._held, None
        for delivery in held:
            self._post(delivery)

    def wait(self):
        self._background.submit(lambda: None).result()

    def close(self):
        self._background.shutdown()

    def _post(self, delivery):
        github, body = self.github, delivery.body
        github.checker.webhook(delivery)
        if (url := github.webhook_url) is None:
            return
        signature = hmac.new(github.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/stand-in",
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Delivery": delivery.guid,
            "X-GitHub-Hook-Installation-Target-ID": str(github.app_id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature-256": f"sha256={signature}",
        }
        with requests.Session() as session:
            session.trust_env = False  # loopback must not go through a proxy
            started = time.monotonic()
            try:
                answer = session.post(
                    url, body, headers=headers, timeout=TIMEOUT_S, allow_redirects=False
                )
                delivery.status = answer.status_code
            except requests.RequestException as error:
                delivery.error = str(error)
            delivery.duration_s = time.monotonic() - started
