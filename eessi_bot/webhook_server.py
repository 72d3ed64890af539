"""Serve the web app with waitress, beside the workers."""

import logging
import os

from waitress.server import create_server

from eessi_bot.service import stop_gently_on_sigterm
from eessi_bot.web import MAX_BODY_BYTES, create_app
from eessi_bot.workers import Step, Workers
from tasks.bot import Bot
from tools.environment import WEBHOOK_SECRET
from tools.errors import BotError

log = logging.getLogger(__name__)


def take_secret(*, required: bool = True) -> str:
    """Out of the environment, so that no child process inherits it."""
    os.environ.pop("GITHUB_TOKEN", None)
    secret = os.environ.pop(WEBHOOK_SECRET, "")
    if required and not secret.strip():
        raise BotError(
            f"`{WEBHOOK_SECRET}` is not set, so webhooks could not be verified.",
            "Set it to the webhook secret of the GitHub App.",
        )
    return secret


def run(bot: Bot, secret: str, host: str, port: int, steps: dict[str, Step]) -> None:
    workers = Workers(bot.store.database, steps)
    try:
        server = create_server(
            create_app(bot.store.inbox, secret, workers.stalled),
            host=host,
            port=port,
            ident="eessi-bot",
            max_request_body_size=MAX_BODY_BYTES + 1,
        )
    except (OSError, ValueError) as error:
        raise BotError(
            f"Cannot listen on `{host}:{port}`: {error}.", "Choose another `--host` or `--port`."
        ) from error
    stop_gently_on_sigterm()
    with workers:
        log.info("taking webhooks on http://%s:%s/", host, getattr(server, "effective_port", port))
        server.run()
