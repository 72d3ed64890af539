"""`eessi-bot easystack-diff`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import eessi_bot
from eessi_bot.terminal.lines import tell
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
    dependencies: Annotated[
        bool, typer.Option("--dependencies", help="List all that has to be built, in order.")
    ] = False,
    robot_paths: Annotated[
        str | None,
        typer.Option(
            metavar="A:B",
            help="Directories of easyconfigs. A relative one lies in the checkout. By default "
            "`easyconfigs`, or all of a repository without easystacks, and then an installed "
            "easybuild-easyconfigs.",
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """List the easyconfigs that a work tree adds, removes or changes."""
    diff = eessi_bot.easystack_diff(
        repo, base, easystacks or None, dependencies=dependencies, robot_paths=robot_paths
    )
    if diff.problems:
        raise BotError(
            "\n".join(map(str, diff.problems)), "Correct the easystack and run this again."
        )
    for warning in diff.warnings:
        tell(f"warning: {warning}")
    names = {"added": diff.added, "removed": diff.removed, "changed": diff.changed}
    if format is Format.JSON:
        builds = [{"easyconfig": each.easyconfig, "needs": each.needs} for each in diff.builds]
        more = {"builds": builds, "unresolved": diff.unresolved} if dependencies else {}
        print(json.dumps(names | more))
    elif dependencies and format is Format.TABLE and not diff.builds:
        print(f"Nothing has to be built that {base} does not need already.")
    elif dependencies:
        rows = (
            {"easyconfig": each.easyconfig, "reason": each.reason, "problem": each.problem}
            for each in diff.builds
        )
        print_records(rows, ("easyconfig", "reason", "problem"), format)
    elif format is Format.TABLE and not any(names.values()):
        print(f"No easyconfig differs from {base}.")
    else:
        records = ({"change": kind, "easyconfig": name} for kind in names for name in names[kind])
        print_records(records, ("change", "easyconfig"), format)
