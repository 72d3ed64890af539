"""Serve the web app with waitress, beside the workers."""

import logging
import threading

from waitress.server import create_server

from eessi_bot.service.health import WatchedWorkers
from eessi_bot.service.wiring import stop_gently_on_sigterm
from eessi_bot.service.workers import Step
from eessi_bot.web.webhook import MAX_BODY_BYTES, create_app
from tasks.bot import Bot
from tasks.intake.poll import Poller
from tools.common.errors import BotError
from tools.forge.connect import platform_of

log = logging.getLogger(__name__)


def check_secret(bot: Bot) -> None:
    webhooks = platform_of(bot.config()).webhooks
    if not webhooks.secret() and bot.config().event_handler.source == "webhook":
        raise BotError(
            f"`{webhooks.secret_variable}` is not set, so webhooks could not be verified.",
            "Set it to the webhook's secret, or use `[event_handler] source = poll`.",
        )


def run(bot: Bot, host: str | None, port: int, steps: dict[str, Step]) -> None:
    if bot.polling:
        steps = steps | {"poller": Poller(bot, bot.polling).step}
    # A bot that polls has nothing but /healthz to offer.
    host = host or ("127.0.0.1" if bot.config().event_handler.source == "poll" else "0.0.0.0")
    workers = WatchedWorkers(bot.config, bot.store, steps)
    try:
        server = create_server(
            create_app(bot.store.inbox, platform_of(bot.config()).webhooks, workers.stalled),
            host=host,
            port=port,
            ident="eessi-bot",
            max_request_body_size=MAX_BODY_BYTES + 1,
        )
    except (OSError, ValueError) as error:
        raise BotError(
            f"Cannot listen on `{host}:{port}`: {error}.", "Choose another `--host` or `--port`."
        ) from error
    _start_dashboard(bot)
    stop_gently_on_sigterm(bot.store)
    with workers:
        log.info("listening on http://%s:%s/", host, getattr(server, "effective_port", port))
        server.run()


def _start_dashboard(bot: Bot) -> None:
    settings = bot.config().dashboard
    if settings.port:
        from eessi_bot.web.dashboard.server import listen

        answer = listen(bot.config, bot.store, settings.host, settings.port).run
        threading.Thread(target=answer, name="dashboard", daemon=True).start()
