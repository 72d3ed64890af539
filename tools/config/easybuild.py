"""The section `[easybuild]` of app.cfg, and what a node type may set for itself."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from tools.common.units import GIB
from tools.config.values import (
    Command,
    HostPath,
    Section,
    Size,
    from_text,
    shaped,
    split_quoted,
    unquote,
)

_OF_THE_TARGET = "arch", "accelerator", "repo_id"
_OF_THE_CHANGE = *_OF_THE_TARGET, "installpath", "modulepath", "tarball"


def filled(text: str, values: Mapping[str, object]) -> str:
    """Other braces stay, since options of `eb` may have them."""
    return re.sub(r"{(\w+)}", lambda found: str(values.get(found[1], found[0])), text)


def _using_only(*names: str) -> AfterValidator:
    def validate(value: object) -> object:
        if re.search(r"(?<!\$){\w+}", filled(str(value), dict.fromkeys(names, ""))):
            *first, last = (f"`{{{each}}}`" for each in names)
            raise ValueError(f"can use only {', '.join(first)} and {last}")
        return value

    return AfterValidator(validate)


def _eb_options(words: tuple[str, ...]) -> tuple[str, ...]:
    if words and not words[0].startswith("-"):
        raise ValueError(
            "should be options of `eb`, such as `--module-naming-scheme=HierarchicalMNS`"
        )
    return words


def _robot_paths(text: str) -> str:
    if re.search(r",|[^:\s]\s*\n\s*[^:\s]", text):
        raise ValueError("needs a colon between two directories, also at the end of a line")
    return ":".join(os.path.expanduser(each.strip()) for each in unquote(text).split(":"))  # noqa: PTH111


def _filled_paths(written: str, values: Mapping[str, object]) -> str:
    """An empty placeholder must not turn a directory of the checkout into an absolute one, nor
    into an empty entry, which would put EasyBuild's own easyconfigs before the site's."""
    paths = []
    for each in written.split(":"):
        path = filled(each, values) if each.startswith("/") else filled(each, values).lstrip("/")
        paths += [path] if path or not each else []
    return ":".join(paths)


def _not_empty(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; give a directory, or leave the key out")
    return text


_FOR_TARGET = _using_only(*_OF_THE_TARGET)
_Command = Annotated[Command, Field(min_length=1), _FOR_TARGET]
_InstallPath = Annotated[HostPath, from_text(_not_empty), _FOR_TARGET]
_Options = Annotated[tuple[str, ...], from_text(split_quoted), AfterValidator(_eb_options)]
_RobotPaths = Annotated[
    str,
    from_text(_robot_paths),
    shaped(r"(?!(.*:)?\.\.(/|:|$)).*", "absolute, or inside the checkout"),
    _FOR_TARGET,
]


class NodeEasyBuild(Section):
    command: _Command | None = None
    """Replaces `[easybuild] command`."""
    installpath: _InstallPath | None = None
    """Replaces `[easybuild] installpath`."""
    robot_paths: _RobotPaths | None = None
    """Replaces `[easybuild] robot_paths`."""
    options: _Options = ()
    """Come after `[easybuild] options`."""


class EasyBuild(Section):
    command: _Command = ("eb",)
    """The site's EasyBuild, on the compute nodes. `site_config_script` and `load_modules` come
    first. This and the next three keys can use `{arch}`, `{accelerator}` and `{repo_id}`."""
    installpath: _InstallPath | None = None
    """The stack. By default a directory for each target in `stack` in `jobs_base_dir`. Node types
    with different CPUs or accelerators cannot share one."""
    options: _Options = ()
    """More options for `eb`. A relative path lies in the checkout."""
    robot_paths: _RobotPaths = ""
    """Directories of easyconfigs, separated by colons. A relative one lies in the checkout.
    EasyBuild's own fill an empty part, and come last if none is absolute. By default `easyconfigs`,
    or all of a repository that has no easystack."""
    max_jobs: Annotated[int, Field(ge=1, le=1000)] = 50
    """The most Slurm jobs of one build at a time. With 1, it builds in parallel in one job."""
    failed_builds_size: Size = 20 * GIB
    """Room for the directories of failed builds, for `eessi-bot shell`. With 0, none is kept."""
    install: bool = True
    """With `false` the stack is only read, and the label makes a tarball."""
    after_install: Annotated[Command, _using_only(*_OF_THE_CHANGE)] = ()
    """A command that runs on the bot's host after each change to a stack. It can also use
    `{installpath}`, `{modulepath}` and `{tarball}`."""
    sync_on_merge: bool = False
    """After a merge into the default branch, install what is staged and run `stack sync`."""

    def for_target(self, own: NodeEasyBuild, target: Mapping[str, object]) -> Self:
        """`target` has the values of the placeholders."""
        installpath = own.installpath or self.installpath
        robot_paths = self.robot_paths if own.robot_paths is None else own.robot_paths
        values = {name: target[name] for name in _OF_THE_TARGET}
        update = {
            "command": tuple(filled(each, values) for each in own.command or self.command),
            "installpath": installpath and Path(filled(str(installpath), values)),
            "options": tuple(filled(each, values) for each in (*self.options, *own.options)),
            "robot_paths": _filled_paths(robot_paths, values),
        }
        return self.model_copy(update=update)
