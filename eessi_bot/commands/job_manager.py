"""`eessi-bot job-manager`."""

import contextlib
import logging
import threading
from typing import Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption
from eessi_bot.commands.serve import DebugOption

log = logging.getLogger(__name__)


def job_manager(
    config: ConfigOption = DEFAULT_CONFIG,
    polls: Annotated[
        int,
        typer.Option(
            "--max-manager-iterations", "-i", help="Exit after this many polls; -1 for never."
        ),
    ] = -1,
    jobs: Annotated[
        str, typer.Option("--jobs", "-j", metavar="ID,ID", help="Follow only these jobs.")
    ] = "",
    debug: DebugOption = False,
) -> None:
    """Run half of the bot: follow the jobs, and report on them."""
    from eessi_bot.service import logs, wiring
    from eessi_bot.service.health import WatchedWorkers

    logs.start_logging(debug)
    bot = wiring.open_bot(config)
    logs.also_log_to(bot.config().job_manager.log_path)
    wiring.stop_gently_on_sigterm(bot.store)
    only_jobs = jobs.replace(",", " ").split()
    if polls > 0:
        from eessi_bot.service import once

        once.poll(bot, polls, only_jobs)
    elif polls < 0:
        steps = wiring.job_manager_steps(bot, only_jobs) | wiring.shared_steps(bot)
        with contextlib.suppress(KeyboardInterrupt), WatchedWorkers(bot.config, bot.store, steps):
            log.info("following jobs")
            threading.Event().wait()
