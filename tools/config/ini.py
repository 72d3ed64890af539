"""An INI file as configparser reads it, with the line of every key."""

import codecs
import configparser
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tools.errors import BotError
from tools.units import MIB

_MAX_BYTES = MIB
_SECTION_HEADER = re.compile(r"\s*\[([^\]\"]+)\]")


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
    problems: list[Problem] = field(default_factory=list)
    # Values with a stray `%`. They only matter if the key is one that we read.
    unreadable: dict[tuple[str, str], str] = field(default_factory=dict)

    def line(self, section: str, key: str = "") -> int | None:
        return self.lines.get((section, key)) or self.lines.get((section, ""))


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
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", errors="replace").encode()
    # Line by line, so that one Latin-1 comment doesn't spoil the UTF-8 in a template.
    return "\n".join(map(_decode, content.removeprefix(codecs.BOM_UTF8).splitlines()))


def _decode(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", errors="replace")


class _LocatingParser(configparser.ConfigParser):
    """configparser keeps no positions, but calls `optionxform` just as it meets each key."""

    def __init__(self, ini: Ini) -> None:
        self._ini = ini
        self._position: tuple[str, int] | None = None
        super().__init__(strict=False)

    def read_text(self, text: str) -> None:
        try:
            self.read_file(self._follow(text))
        except configparser.ParsingError as error:
            self._ini.problems += [
                Problem(line, "this is not `key = value`; indent it if it continues a value")
                for line, _ in error.errors
            ]
        finally:
            self._position = None

    def _follow(self, text: str) -> Iterator[str]:
        section = ""
        for number, line in enumerate(text.split("\n"), start=1):
            if header := _SECTION_HEADER.match(line):
                section = header[1].strip().lower()
                self._ini.lines.setdefault((section, ""), number)
            elif not section and line.strip() and line.strip()[0] not in "#;":
                self._ini.problems.append(Problem(number, "this comes before any `[section]`"))
                line = ""
            self._position = section, number
            yield line

    def optionxform(self, optionstr: str) -> str:
        key = optionstr.lower()
        if self._position and key:
            section, number = self._position
            first = self._ini.lines.setdefault((section, key), number)
            if first != number:
                problem = f"`{key}` is already set on line {first}; keep one of the two"
                self._ini.problems.append(Problem(number, problem))
        return key
