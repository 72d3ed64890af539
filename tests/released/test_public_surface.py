"""public.txt holds the names that the manual shows, so that none of them goes by accident.

Add a line when the manual shows a new name. Remove a line only together with an upgrade step in
CHANGELOG.md. A member of a Python class that the manual does not show needs no line.
"""

import dataclasses
import inspect
from pathlib import Path

import typer

import eessi_bot
from eessi_bot import cli
from eessi_bot.web.webhook import create_app
from tasks.commands.help import COMMANDS
from tools.comments.commands import ARGUMENT_HELP
from tools.config.model import SECTIONS
from tools.config.sections import NodeType
from tools.history.job import FIELDS as HISTORY_FIELDS

PUBLIC = Path(__file__).with_name("public.txt")


def program(command, words):
    yield f"program {words}"
    for parameter in command.params:
        for name in (*parameter.opts, *parameter.secondary_opts):
            yield f"program {words} {name if name.startswith('-') else name.upper()}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from program(subcommand, f"{words} {name}")


def parameters(function, name):
    """With their positions, since callers may rely on those."""
    yield f"python {name}"
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if each.kind is each.KEYWORD_ONLY else position
        need = "required" if each.default is each.empty else "optional"
        if each.name != "self":
            yield f"python {name} parameter {place} {each.name} {need}"


def python_api():
    for name in eessi_bot.__all__:
        value = getattr(eessi_bot, name)
        if inspect.isfunction(value):
            yield from parameters(value, name)
            continue
        yield f"python {name}"
        kind = value if inspect.isclass(value) else type(value)
        if dataclasses.is_dataclass(kind):
            yield from (f"python {name}.{each.name}" for each in dataclasses.fields(kind))
        for position, field in enumerate(getattr(kind, "_fields", ())):
            yield f"python {name}[{position}] {field}"
        for member, content in vars(kind).items():
            if inspect.isfunction(content) and not member.startswith("_"):
                yield from parameters(content, f"{name}.{member}")
            elif isinstance(content, property) and not member.startswith("_"):
                yield f"python {name}.{member}"
    yield from parameters(eessi_bot.SlurmJob, "SlurmJob")


def present():
    routes = create_app(None, None, list).url_map.iter_rules()
    return {
        *program(typer.main.get_command(cli.program()), "eessi-bot"),
        *python_api(),
        *(
            f"route {method} {each.rule}"
            for each in routes
            for method in each.methods & {"GET", "POST"}
        ),
        *(
            f"app.cfg [{name}] {key}"
            for name, model in SECTIONS.items()
            for key in model.model_fields
        ),
        *(f"app.cfg node type {key}" for key in NodeType.model_fields),
        *(f"comment bot: {name}" for name in COMMANDS),
        *(f"comment argument {form.partition(':')[0]}:" for form in ARGUMENT_HELP),
        *(f"history field {name}" for name in HISTORY_FIELDS),
    }


def test_every_listed_name_exists():
    assert set(PUBLIC.read_text().splitlines()) - present() == set()


def test_every_command_key_field_and_exported_name_is_listed():
    shown = {line for line in present() if not line.startswith("python ")}
    shown |= {f"python {name}" for name in eessi_bot.__all__}
    assert shown - set(PUBLIC.read_text().splitlines()) == set()
