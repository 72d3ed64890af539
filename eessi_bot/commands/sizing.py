"""`eessi-bot sizing`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from eessi_bot.terminal.records import Format, FormatOption, print_records
from tools.common.errors import BotError
from tools.common.units import GIB

sizing_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@sizing_app.callback()
def sizing() -> None:
    """Try the policy that sizes builds."""


@sizing_app.command("replay")
def replay_trace(
    trace: Annotated[Path, typer.Argument(metavar="TRACE.csv", help="Builds, oldest first.")],
    thin: Annotated[
        bool, typer.Option("--sparse", help="Only the rows whose order is divisible by 20.")
    ] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Size each build of a trace from those before it, and score the memory requests."""
    from rich.console import Console
    from rich.progress import track

    from tools.sizing.replay import SPARSE_STEP, replay, sparse
    from tools.sizing.trace import read_trace

    rows = read_trace(trace)
    if thin:
        rows = sparse(rows)
        if not any(row.peak_bytes and row.elapsed_s for row in rows):
            raise BotError(
                f"{trace} has no build whose `order` is divisible by {SPARSE_STEP}.",
                "Leave out `--sparse`.",
            )
    console = Console(stderr=True)
    on_terminal = sys.stderr.isatty()
    score = replay(
        track(rows, "Replaying", console=console, transient=True) if on_terminal else rows
    )
    if format is Format.JSON:
        figures = {"ratio": score.ratio, "first_try_oom": score.first_try_oom}
        print(json.dumps(figures | {"requests": score.requests}))
        return
    record = {
        "builds": len(rows),
        "used_gib_hours": round(score.used_byte_s / GIB / 3600, 1),
        "reserved_gib_hours": round(score.reserved_byte_s / GIB / 3600, 1),
        "ratio": round(score.ratio, 3),
        "first_try_oom": round(score.first_try_oom, 4),
    }
    print_records([record], list(record), format)
