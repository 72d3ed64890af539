"""`eessi-bot stack`."""

import getpass
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption
from eessi_bot.terminal.lines import say, show, tell
from eessi_bot.terminal.records import Format, FormatOption, print_records

if TYPE_CHECKING:
    from tasks.bot import Bot

stack_app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Keep each target's stack equal to git."
)

Targets = Annotated[
    list[str] | None,
    typer.Option("--target", metavar="NODE_TYPE", help="By default all. May be repeated."),
]
Repo = Annotated[str, typer.Option(metavar="OWNER/NAME", help="By default the bot's only one.")]
Branch = Annotated[str, typer.Option(help="By default the repository's default branch.")]
_LOG = "time", "action", "module", "target", "commit", "pr", "requested_by", "approved_by"


@stack_app.command()
def status(
    config: ConfigOption = DEFAULT_CONFIG,
    target: Targets = None,
    repo: Repo = "",
    branch: Branch = "",
    format: FormatOption = Format.TABLE,
) -> None:
    """Compare each target with the branch. Exit status 1 if anything is missing or outdated."""
    from eessi_bot.terminal import stack
    from tools.model import Sync
    from tools.store.stack_requests import StackRequest

    request = StackRequest(_user(), Sync(installs=False), repo, branch, tuple(target or ()))
    raise typer.Exit(not stack.print_status(_open(config), request, format))


@stack_app.command()
def sync(
    config: ConfigOption = DEFAULT_CONFIG,
    target: Targets = None,
    repo: Repo = "",
    branch: Branch = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list what it would build.")
    ] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Wait, and print the report.")] = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Also replace what was installed by hand, or rolled back."),
    ] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Build and install what is missing or outdated."""
    from eessi_bot.terminal import stack
    from tools.model import Sync
    from tools.store.stack_requests import StackRequest

    bot, node_types = _open(config), tuple(target or ())
    request = StackRequest(_user(), Sync(not dry_run, force), repo, branch, node_types)
    if dry_run:
        raise typer.Exit(not stack.print_dry_run(bot, request, format))
    raise typer.Exit(not stack.start_sync(bot, request, follow=follow))


@stack_app.command()
def cancel(
    config: ConfigOption = DEFAULT_CONFIG,
    target: Targets = None,
    repo: Repo = "",
    branch: Branch = "",
) -> None:
    """Stop the syncs that are under way. What they have installed stays."""
    from tasks.stack.start import cancel_syncs

    builds = cancel_syncs(_open(config), target or (), repo, branch, _user())
    names = ", ".join(each.target.node_type for each in builds)
    say(f"Cancelling the sync of {names}." if builds else "No sync is under way.")


@stack_app.command()
def log(
    module: Annotated[str, typer.Argument(metavar="[MODULE]", help="Or only its name.")] = "",
    config: ConfigOption = DEFAULT_CONFIG,
    target: Targets = None,
    repo: Repo = "",
    branch: Branch = "",
    format: FormatOption = Format.TABLE,
) -> None:
    """List what the bot has installed and rolled back, the newest first."""
    from tasks.stack.log import entries

    records = [
        {
            **{name: getattr(each, name) or None for name in ("action", "module", *_LOG[-2:])},
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(each.at)),
            "target": each.target.node_type,
            "commit": each.commit[:12] if format is Format.TABLE else each.commit,
            "pr": each.pull and each.pull.number,
            "repo": each.origin.repo,
            "repo_id": each.target.repo_id,
            "easyconfig": each.easyconfig,
            "installpath": each.stack,
            "build": each.build_id,
        }
        for each in entries(_open(config), module, target or (), repo, branch)
    ]
    if format is not Format.TABLE:
        print_records(
            records, (*_LOG, "repo", "repo_id", "easyconfig", "installpath", "build"), format
        )
    elif records:
        print_records(records, _LOG, format)
    else:
        say("The bot has installed no such module.")


@stack_app.command()
def rollback(
    module: Annotated[str, typer.Argument(metavar="MODULE", help="Such as zlib/1.3.1.")],
    config: ConfigOption = DEFAULT_CONFIG,
    target: Targets = None,
    repo: Repo = "",
    branch: Branch = "",
    force: Annotated[
        bool, typer.Option("--force", help="Take it away although other modules need it.")
    ] = False,
) -> None:
    """Undo a module's newest installation: bring back what it replaced, or take it away."""
    from tasks.deploy import after_install
    from tasks.stack import rollback as rollbacks

    bot = _open(config)
    planned = rollbacks.planned(bot, module, target or (), repo, branch, force=force)
    for each in planned:
        rollbacks.roll_back(bot, each, _user())
        done = "was taken away" if each.takes_it_away else "is as it was before"
        show(f"{each.entry.target.node_type}: {each.entry.module} {done}.")
        if needing := each.needed_by:
            show(f"  It is needed by {rollbacks.listed(needing)}.")
    after_install.run_waiting(bot, waits=True)
    problems = (bot.store.follow_ups.problems_of(each.entry.build_id) for each in planned)
    if failed := next((its[0] for its in problems if its), ""):
        tell(f"after_install failed. {failed} `eessi-bot stack sync` tries it again.")
        raise typer.Exit(1)


def _open(path: Path) -> "Bot":
    """It asks neither the forge nor Slurm, so it needs no credentials."""
    from eessi_bot.commands.operations import open_store
    from tasks.bot import Bot
    from tools.config.load import ConfigFile
    from tools.forge.connect import open_forge
    from tools.scheduler.slurm import Slurm

    config, store = ConfigFile(path), open_store(path)
    forge, _ = open_forge(config, store.repositories)
    return Bot(config, store, forge, Slurm(lambda: config().slurm))


def _user() -> str:
    """Admins often reach the bot's account through sudo."""
    return os.environ.get("SUDO_USER") or getpass.getuser()
