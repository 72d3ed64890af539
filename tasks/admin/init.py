"""Write a site's first app.cfg."""

import contextlib
import json
import os
import platform
import shlex
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from tasks.admin.first_look import first_look
from tasks.admin.node_types import Proposal, propose
from tools.builder import site_eb
from tools.common.errors import BotError
from tools.config.load import check_config
from tools.config.model import Config
from tools.config.sections import DEFAULT_FORGE
from tools.forge.connect import PLATFORMS
from tools.slurm.client import Client

# Always, since Slurm may not reveal that CPUs differ, and a command can name any target.
_PER_TARGET = "/{arch}/{accelerator}"
_PATH_KEYS = "private_key", "token_file"
_TEMPLATE = """\
# eessi-bot's configuration. `eessi-bot check-config` finds mistakes, `eessi-bot doctor` tries it.
# The webhook secret is not kept here: set {secret} in the bot's environment.

{forge}
[bot_control]
# A build runs the pull request's code under the bot's account, so list only people who will read
# a change before they build it.
command_permission = {users}

[buildenv]
# The compute nodes must see this directory under the same path.
jobs_base_dir = {jobs_dir}
# Options for every job. Without them a job gets Slurm's default, often one CPU.
#slurm_params = --account=stack --cpus-per-task=8 --mem=32G
# What a bare `bot: build` builds on.
default_targets = {default_target}

[architecturetargets]
{notes}
node_type_map = {{
{node_types}
    }}

[easybuild]
# For a repository without bot/build.sh. The label bot:deploy installs into installpath.
{easybuild}

[deploycfg]
# Who may set the label bot:deploy. Until you name them, nobody can install or upload a build.
#deploy_permission = {users}
"""


@dataclass(frozen=True)
class Answers:
    users: str
    jobs_dir: str
    platform: str
    # The keys of that platform's section.
    forge_keys: Mapping[str, str]


def platform_for(flags: Collection[str]) -> str:
    """The one that these flags of `init` are for. Without any, the default."""
    if not flags:
        return DEFAULT_FORGE
    taken = {name: dict(each.init_flags) for name, each in PLATFORMS.items()}
    fitting = [name for name in taken if taken[name].keys() >= set(flags)]
    if len(fitting) != 1:
        ways = (f"{PLATFORMS[name].title} takes `{'`, `'.join(taken[name])}`" for name in taken)
        fault = "do not say which forge it is" if fitting else "are for different forges"
        raise BotError(f"These flags {fault}.", f"{'; '.join(ways)}.")
    return fitting[0]


def refuse_to_overwrite(path: Path) -> None:
    if os.path.lexists(path):
        raise BotError(f"`{path}` exists already.", "Edit it, or name a new file with `--config`.")


def write_first_config(path: Path, answers: Answers, repo: str = "") -> list[str]:
    """Returns what had to be guessed, and what stands in the way of a build."""
    proposal = _proposal()
    easybuild, note = _easybuild_keys()

    def text_with(keys: dict[str, str]) -> str:
        lines = [easybuild, *(f"{key} = {value}" for key, value in keys.items())]
        return _render(answers, proposal, "\n".join(lines))

    keys, seen = first_look(lambda keys: _checked(text_with(keys), path)[0], repo)
    text = text_with(keys)
    warnings = _checked(text, path)[1]
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BotError(f"Cannot write `{path}`: {error.strerror}.") from error
    nobody = "Nobody may use the label `bot:deploy` until you set `deploy_permission`."
    return [*proposal.notes, note, *seen, nobody, *warnings]


def _checked(text: str, path: Path) -> tuple[Config, list[str]]:
    """With its warnings."""
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "app.cfg")
        draft.write_text(text, encoding="utf-8")
        checked = check_config(draft, any_host=True)
    if checked.errors or not checked.config:
        detail = "\n".join(problem.text for problem in checked.errors)
        raise BotError("These values would not work, so nothing was written:", detail=detail)
    config = checked.config.model_copy(update={"path": path.absolute()})
    return config, [warning.text for warning in checked.warnings]


def _proposal() -> Proposal:
    try:
        return propose(Client().node_groups(hidden_too=False), platform.machine())
    except BotError as error:
        proposal = propose([], platform.machine())
        proposal.notes.insert(0, f"No partition is known: {error.message}")
        return proposal


def _easybuild_keys() -> tuple[str, str]:
    """And what the admin should know about them."""
    program, path = shutil.which("eb"), ""
    if program is None:
        note = "`eb` was not found. Without `bot/build.sh` a build needs `[easybuild] command`."
        return f"#command = /path/to/eb\n#installpath = /apps{_PER_TARGET}", note
    command = f"command = {shlex.quote(str(Path(program).absolute()))}"
    with contextlib.suppress(BotError):
        path = site_eb.settings([str(Path(program).absolute())]).get("installpath", "")
    if not path.startswith("/"):
        note = f"`{program}` did not show its install path. Set `[easybuild] installpath`."
        return f"{command}\n#installpath = /apps{_PER_TARGET}", note
    note = (
        f"`{program}` builds, and `bot:deploy` installs into `{path}{_PER_TARGET}`, a stack for "
        f"each target. If all your nodes are alike, `installpath = {path}` extends that stack."
    )
    return f"{command}\ninstallpath = {path}{_PER_TARGET}", note


def _render(answers: Answers, proposal: Proposal, easybuild: str) -> str:
    entries = [f'    "{name}": {json.dumps(node)}' for name, node in proposal.node_types.items()]
    text = _TEMPLATE.format(
        forge=_forge_sections(answers),
        secret=PLATFORMS[answers.platform].webhooks.secret_variable,
        users=" ".join(answers.users.replace(",", " ").replace("@", "").split()),
        jobs_dir=_anchored(answers.jobs_dir),
        default_target=next(iter(proposal.node_types)),
        notes="\n".join(f"# {note}" for note in proposal.notes),
        easybuild=easybuild,
        node_types=",\n".join(entries),
    )
    return text.replace("%", "%%")


def _forge_sections(answers: Answers) -> str:
    name, keys = answers.platform, answers.forge_keys
    lines = [] if name == DEFAULT_FORGE else ["[git]", f"hosting_platform = {name}", ""]
    lines += [f"[{name}]"]
    lines += [f"{k} = {_anchored(v) if k in _PATH_KEYS else v}" for k, v in keys.items()]
    if (variable := PLATFORMS[name].token_variable) and "token_file" not in keys:
        lines.append(f"# Without a token_file, the token comes from {variable}.")
    return "\n".join(lines) + "\n"


def _anchored(path: str) -> str:
    """A relative path is meant from here, but would be read from where app.cfg is."""
    return path if path.startswith(("~", "$")) else str(Path(path).absolute())
