"""`eessi-bot event-handler`."""

from pathlib import Path
from typing import Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption, ProfileOption
from eessi_bot.commands.serve import DebugOption, HostOption, PortOption
from tools.common.errors import BotError


def event_handler(
    config: ConfigOption = DEFAULT_CONFIG,
    host: HostOption = None,
    port: PortOption = 3000,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file", "-f", help="Handle the event in this JSON file, unverified, and exit."
        ),
    ] = None,
    profile: ProfileOption = None,
    debug: DebugOption = False,
    cron: Annotated[bool, typer.Option("--cron", "-c", hidden=True)] = False,
    build: Annotated[bool, typer.Option("--build", "-b", help="Has no effect.")] = False,
    test: Annotated[bool, typer.Option("--test", "-t", help="Has no effect.")] = False,
) -> None:
    """Run half of the bot: take webhooks, submit jobs, deploy and clean up."""
    if cron:
        raise BotError(
            "There is no cron mode (`-c`, `--cron`).",
            "Leave the option out and keep the program running. `--config` names an app.cfg.",
        )
    from eessi_bot.service import logs, once, wiring
    from eessi_bot.service import serve as webhook_server

    logs.start_logging(debug)
    bot = wiring.open_bot(config, profile)
    logs.also_log_to(bot.config().event_handler.log_path)
    if file:
        once.handle_event_file(bot, file)
    else:
        webhook_server.check_secret(bot)
        steps = wiring.event_handler_steps(bot) | wiring.shared_steps(bot)
        webhook_server.run(bot, host, port, steps)
