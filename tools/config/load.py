"""Read app.cfg: every error at once, each with its line, and again when the file changes."""

import difflib
import json
import logging
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tools.config.ini import Ini, Problem, read_ini
from tools.config.model import SECTIONS, Config
from tools.config.sections import NodeType
from tools.errors import BotError

log = logging.getLogger(__name__)

REQUIRED = (
    ("github", "app_id"),
    ("github", "private_key"),
    ("bot_control", "command_permission"),
    ("buildenv", "jobs_base_dir"),
)
# Here an empty value means "none". Everywhere else it means the default.
_EMPTY_MEANS_NONE = {"command_permission", "build_permission", "default_targets"}
_FOREIGN_SECTIONS = {"gitlab"}


@dataclass(frozen=True)
class Checked:
    config: Config | None
    errors: list[Problem]
    warnings: list[Problem]


def check_config(path: Path) -> Checked:
    if not path.exists():
        raise BotError(
            f"There is no `{path}`.",
            "Name the file with `--config`, or write one with `eessi-bot init`.",
        )
    ini = read_ini(path)
    values = {
        section: {
            key: value
            for key, value in ini.values.get(section, {}).items()
            if value or key in _EMPTY_MEANS_NONE
        }
        for section in SECTIONS
    }
    errors = [*ini.problems, *_unreadable(ini), *_missing(ini, values)]
    warnings = list(_unknown_names(ini))
    config = None
    try:
        path = path.absolute()
        config = Config.model_validate({**values, "path": path}, context={"directory": path.parent})
    except ValidationError as invalid:
        errors += [_explain(ini, error) for error in invalid.errors() if not _is_missing_key(error)]
    else:
        errors += _unknown_default_targets(ini, config)
        warnings += _doubtful_node_types(ini, config)
    return Checked(None if errors else config, _by_line(errors), _by_line(warnings))


def load_config(path: Path) -> Config:
    checked = check_config(path)
    if checked.config is None:
        raise BotError(
            f"`{path}` has errors:",
            "Mend them, and see with `eessi-bot check-config` that none is left.",
            "\n".join(problem.at(path) for problem in checked.errors),
        )
    for warning in checked.warnings:
        log.warning("%s", warning.at(path))
    return checked.config


class ConfigFile:
    """Call it for the last good version of a file that may be edited while the bot runs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._stamp = self._current_stamp()
        self._config = load_config(path)

    def __call__(self) -> Config:
        with self._lock:
            stamp = self._current_stamp()
            if stamp != self._stamp:
                self._stamp = stamp
                try:
                    self._config = load_config(self._path)
                    log.info("reloaded %s", self._path)
                except BotError as error:
                    log.error("keeping the last good configuration. %s", error)
            return self._config

    def _current_stamp(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns


def did_you_mean(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=0.7)
    return f"; did you mean `{close[0]}`?" if close else ""


def _by_line(problems: list[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: problem.line or 0)


def _unreadable(ini: Ini) -> Iterator[Problem]:
    for (section, key), cause in ini.unreadable.items():
        if section in SECTIONS and key in SECTIONS[section].model_fields:
            yield Problem(ini.line(section, key), f"[{section}] {key}: {cause}")


def _missing(ini: Ini, values: dict[str, dict[str, str]]) -> Iterator[Problem]:
    for section, key in REQUIRED:
        if key not in values[section] and (section, key) not in ini.unreadable:
            yield Problem(ini.line(section, key), f"[{section}] {key}: this key needs a value")


def _is_missing_key(error: ErrorDetails) -> bool:
    return error["type"] == "missing" and error["loc"] in REQUIRED


def _explain(ini: Ini, error: ErrorDetails) -> Problem:
    section, *inside = map(str, error["loc"])
    cause = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if error["type"] == "missing":
        cause = "is missing"
    elif error["type"] == "string_pattern_mismatch":
        cause = f"`{error['input']}` is not valid here (it must match `{error['ctx']['pattern']}`)"
    elif error["type"] != "value_error" and isinstance(error["input"], str):
        cause += f", not `{error['input'][:60]}`"
    where = f"[{section}] {' > '.join(inside)}".strip()
    return Problem(ini.line(section, *inside[:1]), f"{where}: {cause}")


def _unknown_names(ini: Ini) -> Iterator[Problem]:
    for (section, key), line in ini.lines.items():
        if section == "default" or section in _FOREIGN_SECTIONS:
            continue
        if section not in SECTIONS:
            if not key and section in ini.values:
                hint = did_you_mean(section, SECTIONS)
                yield Problem(line, f"the section [{section}] is unknown and ignored{hint}")
        elif key and key not in SECTIONS[section].model_fields:
            homes = [name for name, model in SECTIONS.items() if key in model.model_fields]
            hint = did_you_mean(key, SECTIONS[section].model_fields)
            hint = f"; it belongs in [{homes[0]}]" if homes else hint
            yield Problem(line, f"[{section}] `{key}` is unknown and ignored{hint}")


def _unknown_default_targets(ini: Ini, config: Config) -> Iterator[Problem]:
    for name in config.default_targets:
        if name not in config.node_types:
            yield Problem(
                ini.line("buildenv", "default_targets"),
                f"[buildenv] default_targets: `{name}` is not a node type; "
                f"there are {', '.join(config.node_types)}",
            )


def _doubtful_node_types(ini: Ini, config: Config) -> Iterator[Problem]:
    if config.is_legacy:
        return
    line = ini.line("architecturetargets", "node_type_map")
    for name, written in json.loads(ini.values["architecturetargets"]["node_type_map"]).items():
        for key in sorted(written.keys() - NodeType.model_fields.keys()):
            hint = did_you_mean(key, NodeType.model_fields)
            yield Problem(line, f"node type `{name}`: `{key}` is unknown and ignored{hint}")
        if config.repo_targets.repos_cfg_dir and not written.get("repo_targets"):
            yield Problem(line, f"node type `{name}` has no `repo_targets` and is never used")
