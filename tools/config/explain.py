"""pydantic's errors in plain words, each at its line of app.cfg."""

import re

from pydantic_core import ErrorDetails

from tools.config.ini import Ini, Problem
from tools.config.values import JsonSyntaxError

# By the first word of the error's type.
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "`true` or `false`",
    "string": "text in double quotes",
    "path": "text in double quotes",
    "tuple": "a list in `[...]`",
    "dict": "a map in `{...}`",
    "model": "a map in `{...}`",
}


def explain(ini: Ini, error: ErrorDetails) -> Problem:
    section, *inside = (part for part in error["loc"] if part != "[key]")
    names = [part if isinstance(part, str) else f"item {part + 1}" for part in inside]
    key = names[0] if names else ""
    reason = error.get("ctx", {}).get("error")
    if isinstance(reason, JsonSyntaxError):
        line = ini.line_at(str(section), key, reason.offset)
    else:
        # The name of a missing member would only be found in a later entry.
        present = names[1:-1] if error["type"] == "missing" else names[1:]
        line = ini.line_in_json(str(section), key, present)
    where = f"[{section}] {' > '.join(names)}".strip()
    return Problem(line, f"{where}: {_cause(error)}")


def _cause(error: ErrorDetails) -> str:
    kind, given = error["type"], error["input"]
    if kind == "missing":
        return "is missing"
    if kind == "value_error":
        return error["msg"].removeprefix("Value error, ").replace(" from app.cfg", "")
    if kind == "too_short":
        return "is empty"
    if kind == "string_too_short":
        cause = f"should have at least {error['ctx']['min_length']} characters"
    elif expected := _EXPECTED.get(kind.partition("_")[0]):
        cause = f"should be {expected}"
    else:
        cause = error["msg"].removeprefix("Input ").replace("'", "`")
    if not isinstance(given, str):
        return cause
    cause += f", not `{' '.join(given.split())[:60]}`"
    return cause + ("; a comment needs a line of its own" if re.search(r"\s[#;]", given) else "")
