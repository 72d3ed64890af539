"""`eessi-bot easystack-diff`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import eessi_bot
from eessi_bot.terminal.records import Format, FormatOption, print_records
from tools.common.errors import BotError


def easystack_diff(
    repo: Annotated[Path, typer.Argument(metavar="REPO", help="A git checkout.")] = Path(),
    base: Annotated[
        str, typer.Option(metavar="REF", help="The branch, tag or commit to compare with.")
    ] = "HEAD",
    easystacks: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Only these files are easystacks. May be repeated."),
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """List the easyconfigs that a work tree adds, removes or changes."""
    diff = eessi_bot.easystack_diff(repo, base, easystacks or None)
    if diff.problems:
        raise BotError(
            "\n".join(map(str, diff.problems)), "Correct the easystack and run this again."
        )
    names = {"added": diff.added, "removed": diff.removed, "changed": diff.changed}
    if format is Format.JSON:
        print(json.dumps(names))
    elif format is Format.TABLE and not any(names.values()):
        print(f"No easyconfig differs from {base}.")
    else:
        records = ({"change": kind, "easyconfig": name} for kind in names for name in names[kind])
        print_records(records, ("change", "easyconfig"), format)
