"""Serve the dashboard with waitress, alone or beside the bot."""

import errno
import ipaddress
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from waitress.server import create_server

from eessi_bot.web import metrics
from eessi_bot.web.dashboard.access import Access
from eessi_bot.web.dashboard.app import create_app
from tools.common.errors import BotError
from tools.common.units import KIB
from tools.config.model import Config
from tools.store.locks import RoleLock
from tools.store.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dashboard:
    # It has the secret, so it must never be logged.
    link: str
    # Answers requests until the process ends. None if another process of this bot does that.
    run: Callable[[], None] | None


def listen(
    config: Callable[[], Config], store: Store, host: str, port: int, *, may_join: bool = False
) -> Dashboard:
    """Take the port. With `may_join`, it is no error if this bot's dashboard has it already."""
    needs_token = config().dashboard.require_token
    query = f"?token={Access(store.directory).token()}" if needs_token else ""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, ValueError) as error:
        is_taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        # Whoever else has the port would get the secret from the link.
        if may_join and is_taken and not _claim(store, port):
            return Dashboard(_url(str(address[0]), port) + query, None)
        raise BotError(
            f"The dashboard cannot listen on `{host}:{port}`: {error}.",
            "Choose another `host` or `port` under `[dashboard]` in app.cfg.",
        ) from error
    bound, port = listener.getsockname()[:2]
    _claim(store, port)
    is_local = ipaddress.ip_address(bound).is_loopback
    app = create_app(config, store.directory, host if is_local else None)
    app.register_blueprint(metrics.blueprint(config, store))
    server = create_server(
        app,
        sockets=[listener],
        # Few, since they may share an interpreter with the bot.
        threads=2,
        ident="eessi-bot",
        max_request_body_size=KIB,
        clear_untrusted_proxy_headers=False,
    )
    log.info("the dashboard is at %s", _url(bound, port))
    if not needs_token:
        log.warning("`require_token` is off: whoever reaches the dashboard can read builds' logs")
    elif not is_local:
        log.warning("the dashboard has no TLS: its secret crosses the network as plain text")
    return Dashboard(_url(bound, port) + query, server.run)


def _claim(store: Store, port: int) -> bool:
    """False if another process of this bot serves the port."""
    with suppress(OSError):  # a read-only directory must not stop a dashboard that only reads
        return RoleLock(store.directory, f"dashboard-{port}").try_to_take()
    return True


def _url(address: str, port: int) -> str:
    host = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else address
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
