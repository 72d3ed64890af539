"""The `eessi-bot` program. Each command imports what it needs only when it runs."""

import sys
from typing import Annotated

import typer

from eessi_bot.commands.check_config import check_config
from eessi_bot.commands.clean import clean
from eessi_bot.commands.dashboard import dashboard
from eessi_bot.commands.doctor import doctor
from eessi_bot.commands.easystack_diff import easystack_diff
from eessi_bot.commands.event_handler import event_handler
from eessi_bot.commands.follow import follow
from eessi_bot.commands.history import history_app
from eessi_bot.commands.init import init
from eessi_bot.commands.job_manager import job_manager
from eessi_bot.commands.operations import backup, builds, events, pause, resume, retry_event
from eessi_bot.commands.report import report
from eessi_bot.commands.run import run
from eessi_bot.commands.serve import serve
from eessi_bot.commands.sizing import sizing_app
from eessi_bot.commands.try_branch import try_branch
from tools.common.errors import BotError, as_bot_error

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("try")(try_branch)
app.command()(serve)
app.command()(event_handler)
app.command()(job_manager)
app.command()(dashboard)
app.command()(init)
app.command()(check_config)
app.command()(doctor)
app.command()(builds)
app.command()(pause)
app.command()(resume)
app.command()(events)
app.command()(retry_event)
app.command()(backup)
app.command()(clean)
app.command()(easystack_diff)
# What follows the first word of the command is the command's, with or without `--`.
app.command(context_settings={"allow_interspersed_args": False})(run)
app.command()(follow)
app.command()(report)
app.add_typer(history_app, name="history")
app.add_typer(sizing_app, name="sizing")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"eessi-bot {version('eessi-bot')}")
        raise typer.Exit


@app.callback()
def eessi_bot(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Builds the EasyBuild software of a pull request on Slurm, and reports how it went."""


def main() -> None:
    try:
        app(prog_name="eessi-bot")
    except (BotError, OSError) as error:
        sys.exit(f"eessi-bot: {as_bot_error(error)}")
