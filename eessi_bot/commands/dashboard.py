"""`eessi-bot dashboard`."""

from typing import Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption

_PORT = 3001


def dashboard(
    config: ConfigOption = DEFAULT_CONFIG,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. [default: app.cfg's, or loopback]")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option("--port", "-p", min=0, max=65535, help=f"[default: app.cfg's, or {_PORT}]"),
    ] = None,
) -> None:
    """Show the queue, builds, efficiency and failed events as read-only web pages."""
    from eessi_bot.service import logs, wiring
    from eessi_bot.web.dashboard.server import listen
    from tools.config.load import ConfigFile
    from tools.store.overview import Overview
    from tools.store.store import Store

    logs.start_logging(debug=False)
    current = ConfigFile(config)
    # It refuses a store that is missing or older, which `Store` would make or upgrade.
    with Overview(current().state_dir):
        store = Store(current().state_dir)
    settings = current().dashboard
    port = port if port is not None else settings.port or _PORT
    answer = listen(current, store, host or settings.host, port)
    wiring.stop_gently_on_sigterm(store)
    answer()
