"""Read app.cfg: every error at once, each with its line, and again when the file changes."""

import logging
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tools.common.errors import BotError
from tools.config.explain import explain
from tools.config.ini import Ini, Problem, read_ini
from tools.config.model import FORGES, RULES, SECTIONS, Config
from tools.config.sections import DEFAULT_FORGE
from tools.config.stacks import mixed_stack
from tools.config.values import UnsetVariableError
from tools.config.warnings import find_warnings, written_map
from tools.slurm.rules import split_rule

log = logging.getLogger(__name__)

REQUIRED = (
    *((name, key) for name, model in FORGES.items() for key in model.required_keys),
    ("bot_control", "command_permission"),
    ("buildenv", "jobs_base_dir"),
)
# Here an empty value means "none". Everywhere else it means the default.
_EMPTY_MEANS_NONE = {"command_permission", "build_permission", "default_targets"}


@dataclass(frozen=True)
class Checked:
    config: Config | None
    errors: list[Problem]
    warnings: list[Problem]


def check_config(path: Path, *, any_host: bool = False) -> Checked:
    """With `any_host`, a variable that is not set here may well be set where the bot runs."""
    if not os.path.lexists(path):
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
    if forge := FORGES.get(_forge(values)):
        values["profiling"].setdefault("plots", forge.default_plots)
    # Less the keys that configparser copies in from [DEFAULT].
    rules = ini.values.get(RULES, {})
    values[RULES] = {key: value for key, value in rules.items() if (RULES, key) in ini.lines}
    errors = [*ini.problems, *_unreadable(ini), *_missing(ini, values), *_unknown_targets(ini)]
    warnings = list(find_warnings(ini))
    config, invalid = _validate(values, path.absolute(), keep_variables=False)
    if any_host and (unset := list(filter(_is_unset_variable, invalid))):
        warnings += [explain(ini, error) for error in unset]
        config, invalid = _validate(values, path.absolute(), keep_variables=True)
    errors += [explain(ini, error) for error in invalid if not _is_reported(ini, error)]
    if config and (cause := mixed_stack(config)):
        line = ini.line("easybuild", "installpath")
        errors.append(Problem(line, f"[easybuild] installpath: {cause}"))
    return Checked(None if errors else config, _by_line(errors), _by_line(warnings))


def load_config(path: Path) -> Config:
    checked = check_config(path)
    if checked.config is None:
        raise BotError(
            f"`{path}` has errors:",
            "Fix them, and see with `eessi-bot check-config` that none is left.",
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
        self._config = self._at_start = load_config(path)

    def __call__(self) -> Config:
        with self._lock:
            stamp = self._current_stamp()
            if stamp != self._stamp:
                self._stamp = stamp
                try:
                    self._config = load_config(self._path)
                    log.info("reloaded %s", self._path)
                    self._warn_of_restart()
                except BotError as error:
                    log.error("keeping the last good configuration. %s", error)
            return self._config

    def _warn_of_restart(self) -> None:
        in_use = _read_only_at_start(self._at_start)
        for name, value in _read_only_at_start(self._config).items():
            if value != in_use[name]:
                message = "%s changes from %s to %s only with a restart"
                log.warning(message, name, in_use[name] or "none", value or "none")

    def _current_stamp(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_only_at_start(config: Config) -> dict[str, object]:
    return {
        "[git] hosting_platform": config.git.hosting_platform,
        "the store's directory ([buildenv] state_dir)": config.state_dir,
        "[event_handler] log_path": config.event_handler.log_path,
        "[job_manager] log_path": config.job_manager.log_path,
    }


def _validate(
    values: dict[str, dict[str, str]], path: Path, *, keep_variables: bool
) -> tuple[Config | None, list[ErrorDetails]]:
    context = {"directory": path.parent, "keep_variables": keep_variables}
    try:
        return Config.model_validate({**values, "path": path}, context=context), []
    except ValidationError as invalid:
        return None, invalid.errors()


def _by_line(problems: list[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: problem.line or 0)


def _unreadable(ini: Ini) -> Iterator[Problem]:
    for (section, key), cause in ini.unreadable.items():
        if section == RULES or (section in SECTIONS and key in SECTIONS[section].model_fields):
            yield Problem(ini.line(section, key), f"[{section}] {key}: {cause}")


def _forge(values: dict[str, dict[str, str]]) -> str:
    return values["git"].get("hosting_platform", DEFAULT_FORGE).lower()


def _missing(ini: Ini, values: dict[str, dict[str, str]]) -> Iterator[Problem]:
    for section, key in REQUIRED:
        if section in FORGES.keys() - {_forge(values)}:
            continue
        if key not in values[section] and (section, key) not in ini.unreadable:
            yield Problem(ini.line(section, key), f"[{section}] {key}: this key needs a value")


def _is_unset_variable(error: ErrorDetails) -> bool:
    return isinstance(error.get("ctx", {}).get("error"), UnsetVariableError)


def _is_reported(ini: Ini, error: ErrorDetails) -> bool:
    """Whether this error only repeats that a key is missing or unreadable."""
    if len(error["loc"]) == 1:
        section = str(error["loc"][0])
        return any((section, key) in ini.unreadable for key in SECTIONS[section].model_fields)
    return error["type"] == "missing" and error["loc"] in REQUIRED


def _unknown_targets(ini: Ini) -> Iterator[Problem]:
    section = "architecturetargets"
    known = written_map(ini, section, "node_type_map") | written_map(
        ini, section, "arch_target_map"
    )
    for name in ini.values.get("buildenv", {}).get("default_targets", "").replace(",", " ").split():
        if known and name not in known:
            yield Problem(
                ini.line("buildenv", "default_targets"),
                f"[buildenv] default_targets: `{name}` is not a node type; "
                f"there are {', '.join(known)}",
            )
    for key in ini.values.get(RULES, {}):
        pattern, node_type = split_rule(key)
        cause = ""
        if " " in pattern:
            cause = "write one pattern, and optionally `on` and a node type, before the `=`"
        elif known and node_type and node_type not in map(str.lower, known):
            cause = f"`{node_type}` is not a node type; there are {', '.join(known)}"
        if cause:
            yield Problem(ini.line(RULES, key), f"[{RULES}] {key}: {cause}")
