"""The `.result` and `.test` files that a repository's check scripts write."""

import re
from dataclasses import dataclass
from pathlib import Path

from tools.common import safe_files
from tools.common.units import MIB
from tools.model import Verdict

_MAX_BYTES = MIB
_VERDICTS: dict[str, Verdict] = {"SUCCESS": "SUCCESS", "FAILURE": "FAILURE"}


@dataclass(frozen=True)
class ResultFile:
    verdict: Verdict
    # HTML, by contract.
    description: str
    artefacts: tuple[str, ...]


def read_section(path: Path, *names: str) -> dict[str, str] | None:
    """The first of these sections in an INI file of a job directory, or None if it is unusable."""
    content = safe_files.read_whole(path, _MAX_BYTES)
    if content is None:
        return None
    sections = _sections(content.decode("utf-8-sig", errors="replace"))
    found = next((sections[name] for name in names if name in sections), None)
    return None if found is None else {key: "\n".join(found[key]).rstrip() for key in found}


def _sections(text: str) -> dict[str, dict[str, list[str]]]:
    """The lines of each value, as configparser reads them, except that a stray line is only an
    empty key. configparser itself can be kept busy for hours by a megabyte of spaces."""
    sections: dict[str, dict[str, list[str]]] = {}
    section: dict[str, list[str]] = {}
    value: list[str] | None = None
    key_indent = 0
    for line in text.split("\n"):
        words, indent = line.strip(), len(line) - len(line.lstrip())
        if words.startswith(("#", ";")):
            continue
        if value is not None and (not words or indent > key_indent):
            value.append(words)
        elif title := re.match(r"\[(.+)\]", words):
            section, value = sections.setdefault(title[1].strip().upper(), {}), None
        elif words:
            key, *rest = re.split("[=:]", words, maxsplit=1)
            value = section[key.strip().lower()] = [part.strip() for part in rest]
            key_indent = indent
    return sections


def read_result(path: Path) -> ResultFile | None:
    # The original batch script writes `[RESULT]` into its fallback test file too.
    values = read_section(path, "TEST", "RESULT")
    if not values:
        return None
    return ResultFile(
        _VERDICTS.get(values.get("status", "").upper(), "UNKNOWN"),
        # The scripts are written for configparser, which wants a percent sign twice.
        values.get("comment_description", "").strip().replace("%%", "%"),
        tuple(name for line in values.get("artefacts", "").split("\n") if (name := line.strip())),
    )
