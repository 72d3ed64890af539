"""Serve the dashboard with waitress, alone or beside the bot."""

import ipaddress
import logging
import socket
from collections.abc import Callable

from waitress.server import create_server

from eessi_bot.web import metrics
from eessi_bot.web.dashboard.app import create_app
from tools.common.errors import BotError
from tools.common.units import KIB
from tools.config.model import Config
from tools.store.store import Store

log = logging.getLogger(__name__)


def listen(config: Callable[[], Config], store: Store, host: str, port: int) -> Callable[[], None]:
    """Take the port. What is returned answers requests until the process ends."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, ValueError) as error:
        raise BotError(
            f"The dashboard cannot listen on `{host}:{port}`: {error}.",
            "Choose another `host` or `port` under `[dashboard]` in app.cfg.",
        ) from error
    bound, port = listener.getsockname()[:2]
    is_local = ipaddress.ip_address(bound).is_loopback
    app = create_app(config, store.directory, host if is_local else None)
    app.register_blueprint(metrics.blueprint(store))
    server = create_server(
        app,
        sockets=[listener],
        # Few, since they may share an interpreter with the bot.
        threads=2,
        ident="eessi-bot",
        max_request_body_size=KIB,
    )
    log.info("the dashboard is at http://%s:%s/", f"[{bound}]" if ":" in bound else bound, port)
    if not is_local:
        log.warning("the dashboard has no login: whoever reaches it can read the builds' logs")
    return server.run
