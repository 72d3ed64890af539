"""The `.result` and `.test` files that a repository's check scripts write."""

import configparser
from dataclasses import dataclass
from pathlib import Path

from tools import safe_files
from tools.store.model import Verdict
from tools.units import MIB

_MAX_BYTES = MIB
_VERDICTS: dict[str, Verdict] = {"SUCCESS": "SUCCESS", "FAILURE": "FAILURE"}


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    # HTML, by contract.
    description: str
    artefacts: tuple[str, ...]


def read_section(path: Path, *names: str) -> dict[str, str] | None:
    """The first of these sections in an INI file of a job directory, or None if it is unusable."""
    content = safe_files.read_whole(path, _MAX_BYTES)
    if content is None:
        return None
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_string(content.decode("utf-8-sig", errors="replace"))
    except configparser.ParsingError:
        pass  # a stray line of a description need not cost the verdict
    except AttributeError:  # an indented line after a bare key
        return None
    sections = {name.strip().upper(): parser[name] for name in parser.sections()}
    found = next((sections[name] for name in names if name in sections), None)
    return None if found is None else {key: value or "" for key, value in found.items()}


def read_result(path: Path) -> Result | None:
    # The original batch script writes `[RESULT]` into its fallback test file too.
    values = read_section(path, "TEST", "RESULT")
    if not values:
        return None
    return Result(
        _VERDICTS.get(values.get("status", "").upper(), "UNKNOWN"),
        values.get("comment_description", "").strip(),
        tuple(name for line in values.get("artefacts", "").split("\n") if (name := line.strip())),
    )
