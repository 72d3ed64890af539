"""The `eessi-bot` program. Each command imports what it needs only when it runs."""

import importlib
import io
import sys
from typing import Annotated

import typer

from tools.common.errors import BotError, as_bot_error

# In the order of the help: the module in `eessi_bot.commands`, and the name in it.
_COMMANDS = {
    "try": "try_branch.try_branch",
    "serve": "serve.serve",
    "event-handler": "event_handler.event_handler",
    "job-manager": "job_manager.job_manager",
    "dashboard": "dashboard.dashboard",
    "init": "init.init",
    "check-config": "check_config.check_config",
    "doctor": "doctor.doctor",
    "builds": "operations.builds",
    "stack": "stack.stack_app",
    "shell": "shell.shell",
    "pause": "operations.pause",
    "resume": "operations.resume",
    "events": "operations.events",
    "retry-event": "operations.retry_event",
    "backup": "operations.backup",
    "clean": "clean.clean",
    "easystack-diff": "easystack_diff.easystack_diff",
    "run": "run.run",
    "follow": "follow.follow",
    "report": "report.report",
    "history": "history.history_app",
    "sizing": "sizing.sizing_app",
}
_ASCII = "ascii", "ansi_x3.4-1968"


def program(wanted: str = "") -> typer.Typer:
    """With all commands, or only the wanted one: a short command is mostly start-up."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(eessi_bot)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module, _, attribute = _COMMANDS[name].partition(".")
        command = getattr(importlib.import_module(f"eessi_bot.commands.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            # What follows the first word of a run's command is the command's, even without `--`.
            app.command(name, context_settings={"allow_interspersed_args": name != "run"})(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"eessi-bot {version('eessi-bot')}")
        raise typer.Exit


def eessi_bot(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Builds the EasyBuild software of a pull request on Slurm, and reports how it went."""


def main() -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # A terminal with the locale `C` nearly always shows UTF-8.
            encoding = "utf-8" if stream.encoding.lower() in _ASCII else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        program("".join(sys.argv[1:2]))(prog_name="eessi-bot")
    except (BotError, OSError) as error:
        sys.exit(f"eessi-bot: {as_bot_error(error)}")
