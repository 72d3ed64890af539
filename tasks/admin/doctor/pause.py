"""A pause that was forgotten looks like a bot that doesn't work."""

import os
from collections.abc import Iterator
from pathlib import Path

from tasks.admin.doctor.finding import DoubtError, Finding, tried
from tools.config.model import Config
from tools.store.locks import HostLease
from tools.store.overview import Overview
from tools.store.pause import Paused


def findings(config: Config) -> Iterator[Finding]:
    if os.path.exists(config.state_dir / "bot.sqlite"):  # noqa: PTH110 (never raises)
        yield tried("submissions", lambda: _submissions(config.state_dir))


def _submissions(state_dir: Path) -> str:
    HostLease(state_dir).check()
    with Overview(state_dir) as overview:
        for row in overview.query("SELECT since, reason FROM pause"):
            raise DoubtError(str(Paused(*row)), "`eessi-bot resume` ends the pause.")
    return "They are not paused."
