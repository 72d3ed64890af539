"""The kinds of value that app.cfg holds, as pydantic types that take the written text."""

import json
import os
import re
import shlex
import string
from collections.abc import Callable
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

from tools.errors import BotError
from tools.slurm.options import parse_options
from tools.slurm.values import parse_memory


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


def expand(text: str) -> str:
    expanded = os.path.expanduser(os.path.expandvars(text))  # noqa: PTH111
    if unset := re.search(r"\$\{?(\w+)", expanded):
        raise ValueError(f"the variable `{unset[1]}` is not set")
    return expanded


def _host_path(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str):
        return value
    directory: Path = (info.context or {}).get("directory", Path.cwd())
    return directory / expand(value)


def split_quoted(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ValueError("a quote is not closed") from error


def _command(text: str) -> list[str]:
    program, *arguments = split_quoted(text)
    return [expand(program), *arguments]


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        near = " ".join(text[max(0, error.pos - 25) : error.pos + 15].split())
        raise ValueError(f"not valid JSON: {error.msg.lower()} near `{near}`") from error


def _slurm_params(text: str) -> str:
    parse_options(text, "app.cfg")
    return text


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"`{text}` is not a regular expression: {error}") from error
    return text


def placeholders(*names: str) -> AfterValidator:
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
        template.format(**dict.fromkeys(names, ""))
        return template

    return AfterValidator(validate)


AnyCase = from_text(str.lower)
Json = from_text(parse_json)
HostPath = Annotated[Path, BeforeValidator(_host_path)]
# Meant for the compute node, where its variables get their values.
JobPath = Annotated[str, from_text(os.path.expanduser)]
Command = Annotated[tuple[str, ...], from_text(_command)]
Words = Annotated[tuple[str, ...], from_text(lambda text: text.replace(",", " ").split())]
SlurmParams = Annotated[str, from_text(_slurm_params)]
Regex = Annotated[str, from_text(_regex)]
Seconds = Annotated[
    float, Field(gt=0, allow_inf_nan=False), from_text(lambda text: text.removesuffix("s").strip())
]
Size = Annotated[int, from_text(parse_memory)]
Url = Annotated[str, Field(pattern=r"^https?://\S+$")]
