"""`eessi-bot dashboard`."""

import os
import sys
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
    """Print the link to the read-only web pages, and serve them unless the bot does."""
    from eessi_bot.service import logs, wiring
    from eessi_bot.web.dashboard.server import listen
    from tools.config.load import ConfigFile
    from tools.store.overview import Overview
    from tools.store.store import Store

    logs.start_logging(debug=False)
    current = ConfigFile(config)
    # It refuses a store that is missing, which `Store` would make.
    with Overview(current().state_dir):
        store = Store(current().state_dir)
    settings = current().dashboard
    port = port if port is not None else settings.port or _PORT
    found = listen(current, store, host or settings.host, port, may_join=True)
    if not _prints_to_journal():
        print(found.link, flush=True)
    if found.run:
        wiring.stop_gently_on_sigterm(store)
        found.run()


def _prints_to_journal() -> bool:
    """Whether standard output goes to systemd's journal, which other people can read."""
    stream = os.environ.get("JOURNAL_STREAM")
    status = os.fstat(sys.stdout.fileno()) if stream else None
    return status is not None and stream == f"{status.st_dev}:{status.st_ino}"
