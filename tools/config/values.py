"""The kinds of value that app.cfg holds, as pydantic types that take the written text."""

import json
import os
import re
import shlex
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
)

from tools.common.errors import BotError
from tools.slurm.options import parse_options
from tools.slurm.rules import MEMORY_OPTIONS
from tools.slurm.values import parse_memory, parse_time_limit

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_JSON_MISTAKES = {
    "Expecting ',' delimiter": "a comma or a closing bracket is missing",
    "Expecting ':' delimiter": "a colon is missing",
    "Expecting value": "expected text in double quotes, a list or a map",
    "Invalid control character at": "a quote is not closed on its line",
    "Invalid \\escape": "write a backslash twice",
    "Extra data": "something follows the last bracket",
}


class Section(BaseModel):
    """A field's docstring is its entry in the configuration reference."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)


def from_text(convert: Callable[[str], object]) -> BeforeValidator:
    def validate(value: object) -> object:
        try:
            return convert(value) if isinstance(value, str) else value
        except BotError as error:
            raise ValueError(f"{error.message} {error.hint}".strip()) from error

    return BeforeValidator(validate)


class UnsetVariableError(ValueError):
    pass


class JsonSyntaxError(ValueError):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


def expand(text: str) -> str:
    expanded = os.path.expanduser(os.path.expandvars(text))  # noqa: PTH111
    if unset := re.search(r"\$\{?(\w+)", expanded):
        raise UnsetVariableError(f"the variable `{unset[1]}` is not set")
    return expanded


def _expand_on_host(text: str, info: ValidationInfo) -> str:
    return text if (info.context or {}).get("keep_variables") else expand(text)


def _host_path(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str):
        return value
    if value.startswith(("'", '"')):
        raise ValueError("write the path without quotes")
    if "\n" in value:
        raise ValueError("the path runs on over the next line; remove that line's indentation")
    directory: Path = (info.context or {}).get("directory", Path.cwd())
    return directory / _expand_on_host(value, info)


def is_listed(login: str, logins: Iterable[str]) -> bool:
    """A forge ignores letter case."""
    return login.lower() in map(str.lower, logins)


def split_quoted(text: str) -> list[str]:
    try:
        # As in a shell, a backslash at the end of a line only joins it with the next.
        return shlex.split(text.replace("\\\n", " "))
    except ValueError as error:
        raise ValueError("a quote is not closed") from error


def unquote(text: str) -> str:
    """Less the quotes that were meant for a shell."""
    return " ".join(split_quoted(text))


def _command(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str):
        return value
    words = split_quoted(value)
    if not words:
        return ()
    if operator := re.search(r"&&|[|;<>`]|\$\(", _QUOTED.sub("", value)):
        raise ValueError(
            f"`{operator[0]}` needs a shell, and the bot uses none; put the command in a script"
        )
    if re.match(r"\w+=", words[0]):
        return ["env", *words]
    return [_expand_on_host(words[0], info), *words[1:]]


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise JsonSyntaxError(f"not valid JSON: {_json_mistake(error)}", error.pos) from error
    except RecursionError as error:
        raise ValueError("not valid JSON: it is nested too deeply") from error


def _json_mistake(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos], error.doc[error.pos :]
    if not after:
        return "it ends too soon; a closing bracket is missing, or its line is not indented"
    if (before.rstrip().endswith(",") and after[0] in "]}") or re.match(r",\s*[]}]", after):
        cause = "no comma may come before a closing bracket"
    elif after[0] in "'\u2018\u2019\u201c\u201d":
        cause = 'text needs plain double quotes (")'
    elif after[0] in "#;":
        cause = "a comment needs a line of its own"
    else:
        cause = _JSON_MISTAKES.get(error.msg, error.msg.lower().removesuffix(" at"))
    return f"{cause}, near `{' '.join((before[-25:] + after[:15]).split())}`"


def _slurm_params(text: str) -> str:
    for option in parse_options(text, "app.cfg"):
        if option.name in MEMORY_OPTIONS:
            parse_memory(option.value or "")
        elif option.name == "time":
            parse_time_limit(option.value or "")
    return text


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError) as error:
        raise ValueError(f"`{text}` is not a regular expression: {error}") from error
    return text


def shaped(pattern: str, expected: str) -> AfterValidator:
    """Text that matches a pattern, which `expected` puts into words."""

    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"should be {expected}, not `{text}`")
        return text

    return AfterValidator(validate)


@dataclass(frozen=True)
class Template(AfterValidator):
    """Keeps the placeholders' names for the configuration reference."""

    names: tuple[str, ...] = ()


def placeholders(*names: str) -> Template:
    """A `str.format` template that may use only these names."""

    def validate(template: str) -> str:
        try:
            used = [name for _, name, _, _ in string.Formatter().parse(template)]
        except ValueError as error:
            raise ValueError("a brace is unmatched; write `{{` or `}}` for a brace") from error
        for name in used:
            if name is not None and name not in names:
                allowed = ", ".join(f"`{{{known}}}`" for known in names)
                raise ValueError(f"`{{{name}}}` is not a placeholder here; there are {allowed}")
        try:
            template.format(**dict.fromkeys(names, ""))
        except (ValueError, LookupError, AttributeError) as error:
            raise ValueError("a placeholder's format is not valid; write just `{name}`") from error
        return template

    return Template(validate, names)


AnyCase = from_text(str.lower)
Json = from_text(parse_json)
HostPath = Annotated[Path, BeforeValidator(_host_path)]
# Meant for the compute node, where its variables get their values.
JobPath = Annotated[str, from_text(os.path.expanduser)]
Command = Annotated[tuple[str, ...], BeforeValidator(_command)]
Words = Annotated[tuple[str, ...], from_text(lambda text: text.replace(",", " ").split())]
SlurmParams = Annotated[str, from_text(_slurm_params)]
Regex = Annotated[str, from_text(_regex)]
InSeconds = from_text(lambda text: re.sub(r"(?<=\d) *s$", "", text))
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), InSeconds]
Size = Annotated[int, from_text(parse_memory)]
Url = Annotated[str, from_text(unquote), shaped(r"https?://\S+", "an `https://` address")]
