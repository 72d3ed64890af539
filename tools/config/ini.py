"""An INI file as configparser reads it, with the line of every key."""

import configparser
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tools.common.errors import BotError
from tools.common.text import decode
from tools.common.units import MIB

_MAX_BYTES = MIB


@dataclass(frozen=True)
class Problem:
    line: int | None
    text: str

    def at(self, path: Path) -> str:
        return f"{path}:{self.line}: {self.text}" if self.line else f"{path}: {self.text}"


@dataclass
class Ini:
    """Section and key names are in lower case. The key "" stands for a section's header."""

    values: dict[str, dict[str, str]] = field(default_factory=dict)
    lines: dict[tuple[str, str], int] = field(default_factory=dict)
    # The number and text of each line of a value, less blank lines and comments.
    value_lines: dict[tuple[str, str], list[tuple[int, str]]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    # Values with a stray `%`. They only matter if the key is one that we read.
    unreadable: dict[tuple[str, str], str] = field(default_factory=dict)

    def line(self, section: str, key: str = "") -> int | None:
        return self.lines.get((section, key)) or self.lines.get((section, ""))

    def line_in_json(self, section: str, key: str, names: Iterable[str]) -> int | None:
        """Follow the names of nested members down a value, as far as they can be found."""
        rest = self.value_lines.get((section, key), [])
        line = self.line(section, key)
        for name in names:
            at = next((at for at, (_, text) in enumerate(rest) if f'"{name}"' in text), None)
            if at is None:
                break
            rest = rest[at:]
            line = rest[0][0]
        return line

    def line_at(self, section: str, key: str, offset: int) -> int | None:
        """The line that holds this character of a value."""
        before = self.values[section][key][: offset + 1]
        count = sum(1 for text in before.split("\n") if text)
        lines = self.value_lines.get((section, key), [])[:count]
        return lines[-1][0] if lines else self.line(section, key)


def read_ini(path: Path) -> Ini:
    ini = Ini()
    parser = _LocatingParser(ini)
    parser.read_text(_read_text(path))
    for written in parser.sections():
        section = written.strip().lower()
        values = ini.values.setdefault(section, {})
        for key in parser[written]:
            try:
                values[key] = parser.get(written, key).strip()
            except configparser.InterpolationError:
                ini.unreadable[section, key] = "holds a single `%`; write `%%` for a percent sign"
    return ini


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise BotError(f"Cannot read `{path}`: {error.strerror}.") from error
    if len(content) > _MAX_BYTES:
        raise BotError(f"`{path}` is larger than 1 MiB.", "Is it the right file?")
    text = decode(content)
    if "\0" in text:
        raise BotError(f"`{path}` is not a text file.", "Is it the right file? Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", text)


class _LocatingParser(configparser.ConfigParser):
    """configparser keeps no positions, but calls `optionxform` just as it meets each key."""

    def __init__(self, ini: Ini) -> None:
        self._ini = ini
        self._key_met = ""
        super().__init__(strict=False)

    def read_text(self, text: str) -> None:
        try:
            self.read_file(self._follow(text))
        except configparser.ParsingError as error:
            self._ini.problems += [
                Problem(line, "this is not `key = value`; indent it if it continues a value")
                for line, _ in error.errors
            ]

    def optionxform(self, optionstr: str) -> str:
        self._key_met = optionstr.lower()
        return self._key_met

    def _follow(self, text: str) -> Iterator[str]:
        """Hand the parser each line, and note afterwards what it made of it."""
        section, key, key_indent = None, "", 0
        for number, line in enumerate(text.split("\n"), start=1):
            content = line.strip()
            indent = len(line) - len(line.lstrip())
            if not content or content[0] in "#;":
                yield line
            elif section is not None and key and indent > key_indent:
                self._ini.value_lines[section, key].append((number, content))
                yield line
            elif header := self.SECTCRE.match(content):
                section, key = header["header"].strip().lower(), ""
                self._ini.lines.setdefault((section, ""), number)
                yield line
            elif section is None:
                self._ini.problems.append(Problem(number, "this comes before any `[section]`"))
                yield ""
            else:
                self._key_met, key_indent = "", indent
                yield line
                if self._key_met:
                    key = self._key_met
                    self._note_key(section, key, number, content)

    def _note_key(self, section: str, key: str, number: int, content: str) -> None:
        first = self._ini.lines.setdefault((section, key), number)
        if first != number:
            problem = f"`{key}` is already set on line {first}; keep one of the two"
            self._ini.problems.append(Problem(number, problem))
        value = content[len(key) :].lstrip()[1:].strip()
        self._ini.value_lines[section, key] = [(number, value)] if value else []
