"""`eessi-bot serve`."""

from typing import Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption, ProfileOption

HostOption = Annotated[
    str | None,
    typer.Option(help="The address to listen on. [default: all; loopback with `source = poll`]"),
]
PortOption = Annotated[
    int, typer.Option("--port", "-p", min=0, max=65535, help="The port for webhooks.")
]
DebugOption = Annotated[bool, typer.Option("--debug", "-d", help="Log more.")]


def serve(
    config: ConfigOption = DEFAULT_CONFIG,
    host: HostOption = None,
    port: PortOption = 3000,
    profile: ProfileOption = None,
    debug: DebugOption = False,
) -> None:
    """Run the bot: take webhooks, submit jobs, and report on them."""
    from eessi_bot.service import logs, wiring
    from eessi_bot.service import serve as webhook_server

    logs.start_logging(debug)
    bot = wiring.open_bot(config, profile)
    webhook_server.check_secret(bot)
    logs.also_log_to(bot.config().event_handler.log_path)
    steps = wiring.event_handler_steps(bot) | wiring.job_manager_steps(bot)
    webhook_server.run(bot, host, port, steps | wiring.shared_steps(bot))
