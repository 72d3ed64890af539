"""The webhook's door: verify, store, answer. All work happens later."""

import logging
import re
import uuid
from collections.abc import Callable

from flask import Flask, Response, request

from tools.common import meters
from tools.common.errors import BotError, TemporaryError
from tools.common.units import MIB
from tools.forge.webhooks import is_signed, parse_webhook
from tools.store.inbox import Inbox

log = logging.getLogger(__name__)

# GitHub sends nothing larger.
MAX_BODY_BYTES = 25 * MIB


def create_app(inbox: Inbox, secret: str, stalled_workers: Callable[[], list[str]]) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES

    @app.post("/")
    @meters.timed("webhook_seconds")
    def receive() -> Response:
        body = request.get_data()
        if not is_signed(body, request.headers.get("X-Hub-Signature-256", ""), secret):
            log.warning("refused a webhook from %s: bad signature", request.remote_addr)
            return _plain(401, "X-Hub-Signature-256 is missing or wrong. Check the webhook secret.")
        try:
            store_webhook(
                inbox,
                request.headers.get("X-GitHub-Event", ""),
                request.headers.get("X-GitHub-Delivery", ""),
                body,
            )
        except BotError as error:
            log.warning("refused a webhook: %s", error)
            is_ours = isinstance(error, TemporaryError)
            return (
                _plain(503, "The event could not be stored.")
                if is_ours
                else _plain(400, str(error))
            )
        return _plain(200, "")

    @app.get("/healthz")
    def health() -> Response:
        stalled = stalled_workers()
        return _plain(503, "\n".join(stalled)) if stalled else _plain(200, "ok")

    return app


def store_webhook(inbox: Inbox, name: str, delivery: str, body: bytes) -> None:
    if not name:
        raise BotError("The header `X-GitHub-Event` is missing.")
    # It becomes the name of a directory, and the signature doesn't cover it.
    if delivery and not re.fullmatch(r"[\w-]{1,100}", delivery, re.ASCII):
        raise BotError("The header `X-GitHub-Delivery` is not a delivery id.")
    delivery = delivery or str(uuid.uuid4())
    event = parse_webhook(name, body, inbox.repositories.key_of)
    if event is None:
        log.info("delivery %s: %.50r needs no action", delivery, name)
    elif not inbox.add(delivery, event):
        log.info("%s: delivery %s: it has had this event already", event.pr, delivery)


def _plain(status: int, text: str) -> Response:
    return Response(text and f"{text}\n", status, mimetype="text/plain")
