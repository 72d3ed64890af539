"""How the bot itself is doing, for the top of every page."""

from dataclasses import dataclass
from pathlib import Path

from tools.common.errors import BotError
from tools.store.locks import is_running
from tools.store.overview import Overview


@dataclass(frozen=True)
class Condition:
    # Plain text.
    alarms: tuple[str, ...] = ()
    polled_at: float = 0


def condition(state_dir: Path) -> Condition:
    try:
        with Overview(state_dir) as store:
            paused, polled_at = store.paused(), store.meter("slurm_polled_at")
            is_behind, writes = store.meter("forge_behind"), store.meter("forge_writes")
    except BotError:  # the page says why
        return Condition()
    has_handler, has_manager = (is_running(state_dir, e) for e in ("event-handler", "job-manager"))
    alarms = []
    if not has_manager:
        what = "The job manager" if has_handler else "The bot"
        alarms.append(f"{what} is not running, so the states of jobs may be out of date.")
    elif not has_handler:
        alarms.append("The event handler is not running, so commands are not answered.")
    if paused:
        alarms.append(f"{paused} `eessi-bot resume` ends that.")
    if is_behind and (has_handler or has_manager):
        alarms.append(
            f"The bot is behind with its comments, because of the forge's rate limit: {writes:.0f} "
            "writes in the last hour. Answers and results go first."
        )
    return Condition(tuple(alarms), polled_at)
