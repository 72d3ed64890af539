"""`eessi-bot check-config`."""

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption


def check_config(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """List every mistake in app.cfg. It reads nothing else, so it works on any machine."""
    from tools.common import units
    from tools.config import load

    checked = load.check_config(config, any_host=True)
    problems = [("error", each) for each in checked.errors]
    problems += [("warning", each) for each in checked.warnings]
    for kind, problem in sorted(problems, key=lambda pair: pair[1].line or 0):
        place = f"{config}:{problem.line}" if problem.line else config
        typer.echo(f"{place}: {kind}: {problem.text}", err=True)
    warnings = units.count(len(checked.warnings), "warning")
    if checked.config is None:
        errors = units.count(len(checked.errors), "error")
        typer.echo(f"{config} can't be used: {errors}, {warnings}.", err=True)
        raise typer.Exit(1)
    node_types = units.count(len(checked.config.node_types), "node type")
    print(f"{config} is valid: {node_types}, {warnings}. `eessi-bot doctor` tries it out.")
