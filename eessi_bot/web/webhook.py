"""The webhook's door: verify, store, answer. All work happens later."""

import logging
from collections.abc import Callable

from flask import Flask, Response, request

from tools.common import meters
from tools.common.errors import BotError, TemporaryError
from tools.common.units import MIB
from tools.forge.events import Event
from tools.forge.webhooks import Headers, Webhooks
from tools.store.inbox import Inbox

log = logging.getLogger(__name__)

# No forge sends anything larger.
MAX_BODY_BYTES = 25 * MIB


def create_app(inbox: Inbox, webhooks: Webhooks, stalled_workers: Callable[[], list[str]]) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES

    @app.post("/")
    @meters.timed("webhook_seconds")
    def receive() -> Response:
        body = request.get_data()
        headers = {name.lower(): value for name, value in request.headers.items()}
        secret = webhooks.secret()
        if (
            fault := webhooks.fault_of(headers, body, secret)
            if secret
            else "The bot has no secret."
        ):
            log.warning("refused a webhook from %s: bad signature. %s", request.remote_addr, fault)
            return _plain(401, f"{fault} Check the webhook secret.")
        try:
            store_webhook(inbox, webhooks, headers, body)
        except BotError as error:
            log.warning("refused a webhook: %s", error)
            is_ours = isinstance(error, TemporaryError)
            return (
                _plain(503, "The event could not be stored.")
                if is_ours
                else _plain(webhooks.status_if_malformed, str(error))
            )
        return _plain(200, "")

    @app.get("/healthz")
    def health() -> Response:
        stalled = stalled_workers()
        return _plain(503, "\n".join(stalled)) if stalled else _plain(200, "ok")

    return app


def store_webhook(inbox: Inbox, webhooks: Webhooks, headers: Headers, body: bytes) -> Event | None:
    name, delivery = webhooks.name_and_delivery(headers)
    event = webhooks.parse(name, body, inbox.repositories.key_of)
    if event is None:
        log.info("delivery %s: %.50r needs no action", delivery, name)
    elif not inbox.add(delivery, event):
        log.info("%s: delivery %s: it has had this event already", event.pr, delivery)
    return event


def _plain(status: int, text: str) -> Response:
    return Response(text and f"{text}\n", status, mimetype="text/plain")
