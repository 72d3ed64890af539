"""What app.cfg may hold, but is probably not what its author meant.

These read the text and not the parsed values, so that they appear beside the errors they explain.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tools.common.text import did_you_mean
from tools.config.easybuild import NodeEasyBuild
from tools.config.ini import Ini, Problem
from tools.config.model import FORGES, RULES, SECTIONS
from tools.config.sections import DEFAULT_FORGE, NodeType, Signing

_SECTIONS_WITH_ANY_KEYS = {"default", RULES}
_NODE_TYPES = "architecturetargets", "node_type_map"
_LEGACY_TARGETS = "architecturetargets", "arch_target_map"
_LOGIN = re.compile(r"[\w.-]+(\[bot\])?")


def find_warnings(ini: Ini) -> Iterator[Problem]:
    yield from _unknown_names(ini)
    yield from _ignored_forges(ini)
    for (section, key), lines in ini.value_lines.items():
        if section in SECTIONS and key in SECTIONS[section].model_fields:
            for line, text in lines:
                continues = line != ini.line(section, key)
                if warning := _warning_about_line(section, key, text, continues):
                    yield Problem(line, f"[{section}] {key}: {warning}")
    yield from _unknown_members(ini, *_NODE_TYPES, NodeType.model_fields)
    yield from _unknown_members(ini, *_NODE_TYPES, NodeEasyBuild.model_fields, "easybuild")
    yield from _unknown_members(ini, "deploycfg", "signing", Signing.model_fields)
    yield from _repeated_node_types(ini)
    yield from _unused_node_types(ini)


def written_map(ini: Ini, section: str, key: str) -> dict[str, Any]:
    """A JSON map as it was written; empty if the value is anything else."""
    try:
        value = json.loads(ini.values[section][key])
    except (KeyError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _ignored_forges(ini: Ini) -> Iterator[Problem]:
    if ini.values.get("git", {}).get("hosting_platform"):
        return
    for name, model in FORGES.items():
        key = model.required_keys[0]
        if name != DEFAULT_FORGE and ini.values.get(name, {}).get(key):
            ignored = f"[{name}] is ignored without `hosting_platform = {name}` in [git]"
            yield Problem(ini.line(name, key), ignored)


def _unknown_names(ini: Ini) -> Iterator[Problem]:
    for (section, key), line in ini.lines.items():
        if section in _SECTIONS_WITH_ANY_KEYS:
            continue
        if section not in SECTIONS:
            if not key:
                hint = did_you_mean(section, [*SECTIONS, RULES])
                yield Problem(line, f"the section [{section}] is unknown and ignored{hint}")
        # The original's example has a list of `- name: meaning` among its keys.
        elif key and key not in SECTIONS[section].model_fields and not key.startswith("- "):
            homes = [name for name, model in SECTIONS.items() if key in model.model_fields]
            hint = did_you_mean(key, SECTIONS[section].model_fields)
            hint = f"; it belongs in [{homes[0]}]" if homes else hint
            yield Problem(line, f"[{section}] `{key}` is unknown and ignored{hint}")


def _warning_about_line(section: str, key: str, text: str, continues: bool) -> str | None:
    start = re.match(r"(\w+) *[=:]", text)
    if continues and start and start[1].lower() in SECTIONS[section].model_fields:
        return f"`{start[1]}` is indented, so it is part of this value and not a key"
    is_template = section.endswith("_comments") or key.endswith(("_comment", "_fmt"))
    if not is_template and re.search(r"^[^'\"]*\s[#;]", text):
        return "a comment needs a line of its own; here it is part of the value"
    if key.endswith("_permission"):
        for word in text.replace(",", " ").split():
            if not _LOGIN.fullmatch(word):
                return f"`{word}` can't be a login; write logins without quotes or `@`"
    is_command = key.endswith("_command") or key == "after_install"
    if is_command or key in ("slurm_params", "node_type_map", "arch_target_map"):
        arguments = text.partition(" ")[2] if is_command and not continues else text
        if variable := re.search(r"\$\{?\w+\}?", re.sub(r"'[^']*'", "", arguments)):
            return f"`{variable[0]}` is passed on as written, since no shell runs; write its value"
    return None


def _unknown_members(
    ini: Ini, section: str, key: str, known: Iterable[str], inner: str = ""
) -> Iterator[Problem]:
    """Of each entry of a JSON map, or of the entry's own map `inner`."""
    for name, entry in written_map(ini, section, key).items():
        names = [name, inner] if inner else [name]
        members = entry.get(inner) if inner and isinstance(entry, dict) else entry
        for member in members if isinstance(members, dict) else ():
            if member not in known:
                yield Problem(
                    ini.line_in_json(section, key, [*names, member]),
                    f"[{section}] {' > '.join([key, *names])}: `{member}` is unknown and ignored"
                    + did_you_mean(member, known),
                )


def _repeated_node_types(ini: Ini) -> Iterator[Problem]:
    for section, key in (_NODE_TYPES, _LEGACY_TARGETS):
        if written_map(ini, section, key):
            pairs = json.loads(ini.values[section][key], object_pairs_hook=list)
            for name, count in Counter(name for name, _ in pairs).items():
                if count > 1:
                    line = ini.line_in_json(section, key, [name])
                    yield Problem(line, f"node type `{name}` is repeated; only the last counts")


def _unused_node_types(ini: Ini) -> Iterator[Problem]:
    if not ini.values.get("repo_targets", {}).get("repos_cfg_dir"):
        return
    for name, entry in written_map(ini, *_NODE_TYPES).items():
        if isinstance(entry, dict) and not entry.get("repo_targets"):
            line = ini.line_in_json(*_NODE_TYPES, [name])
            yield Problem(line, f"node type `{name}` has no `repo_targets` and is never used")
    repositories = written_map(ini, "repo_targets", "repo_target_map")
    for name in written_map(ini, *_LEGACY_TARGETS):
        if not repositories.get(name):
            line = ini.line_in_json(*_LEGACY_TARGETS, [name])
            yield Problem(line, f"`{name}` has no entry in `repo_target_map` and is never used")
