"""How the bot's host may run the easyconfigs of a checkout, and where it keeps what they say."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Search:
    cache: Path
    tries_sandbox: bool = True
    may_run_unconfined: bool = False
    hidden: tuple[Path, ...] = ()
    # For all of one commit's own easyconfigs together.
    timeout_s: float = 30
