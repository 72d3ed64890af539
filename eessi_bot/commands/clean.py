"""`eessi-bot clean`."""

import re
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption, site_config
from eessi_bot.terminal.lines import console, tell
from eessi_bot.terminal.records import Format, FormatOption, print_records
from tools.common import units
from tools.common.errors import BotError

_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}


def clean(
    config: ConfigOption = DEFAULT_CONFIG,
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="In hours, days or weeks: 12h, 30d, 8w.")
    ] = "30d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list; delete nothing.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Delete old job directories, staged builds, sources, events and git objects."""
    from tasks.cleanup.purge import prune_state, purge

    age = re.fullmatch(r"([0-9]{1,6})([hdw])", older_than)
    if not age:
        raise BotError(f"`--older-than {older_than}` is not an age.", "Write `12h`, `30d` or `8w`.")
    settings, older_than_s, purged = site_config(config), int(age[1]) * _SECONDS[age[2]], []
    with console(stderr=True).status("Looking for old directories") as progress:
        for each in purge(settings, older_than_s, dry_run=dry_run):
            purged.append(each)
            progress.update(f"Done with {len(purged)}")

    records = [asdict(each) | {"size": units.size(each.bytes)} for each in purged]
    freed = units.size(sum(each.bytes for each in purged))
    summary = f"Would free {freed}." if dry_run else f"Freed {freed}."
    if format is not Format.TABLE:
        print_records(records, ("path", "place", "age_days", "bytes", "error"), format)
        print(summary, file=sys.stderr)
    elif purged:
        print_records(records, ("path", "place", "age_days", "size"), format)
        print(summary)
    else:
        print(f"Nothing to delete that is older than {older_than}.")
    if not dry_run and (settings.state_dir / "bot.sqlite").exists():
        events, posts, size = prune_state(settings, older_than_s)
        if events or posts or size >= units.MIB:
            gone = f"{units.count(events, 'event')} and {units.count(posts, 'post')}"
            tell(f"Removed {gone} from the store, and {units.size(size)} from the git mirrors.")
    if errors := [f"{each.path}: {each.error}" for each in purged if each.error]:
        raise BotError(
            "Some directories could not be deleted.",
            "Check who owns their files, and run this again.",
            "\n".join(errors),
        )
