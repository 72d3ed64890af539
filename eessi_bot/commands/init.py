"""`eessi-bot init`."""

import sys
from typing import Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption
from tools.common.errors import BotError

_DEFAULT_JOBS_DIR = "~/jobs"
_QUESTIONS = {
    "--app-id": "The GitHub App's id",
    "--private-key": "The App's private key, a PEM file",
    "--users": "Logins that may send commands, separated by spaces or commas",
    "--jobs-dir": "A directory for jobs, which the compute nodes see too",
}


def init(
    config: ConfigOption = DEFAULT_CONFIG,
    app_id: Annotated[str, typer.Option(help=f"{_QUESTIONS['--app-id']}.")] = "",
    private_key: Annotated[str, typer.Option(help=f"{_QUESTIONS['--private-key']}.")] = "",
    users: Annotated[str, typer.Option(help=f"{_QUESTIONS['--users']}.")] = "",
    jobs_dir: Annotated[
        str, typer.Option(help=f"{_QUESTIONS['--jobs-dir']}; by default {_DEFAULT_JOBS_DIR}.")
    ] = "",
    api_url: Annotated[
        str, typer.Option(help="For GitHub Enterprise Server: https://HOST/api/v3.")
    ] = "",
    gitea_url: Annotated[
        str, typer.Option(help="A Gitea or Forgejo server, to use instead of GitHub.")
    ] = "",
    gitlab_url: Annotated[
        str, typer.Option(help="A GitLab server, to use instead of GitHub.")
    ] = "",
    token_file: Annotated[
        str, typer.Option(help="For Gitea and GitLab: a file with the bot's access token.")
    ] = "",
    repo: Annotated[
        str,
        typer.Option(
            metavar="OWNER/NAME", help="The repository to look at; by default the bot's first."
        ),
    ] = "",
) -> None:
    """Write a short app.cfg from sinfo, `eb` and the repository. On a terminal it asks the rest."""
    from tasks.admin.init import Answers, platform_for, refuse_to_overwrite, write_first_config
    from tools.config.model import FORGES
    from tools.forge.connect import PLATFORMS

    refuse_to_overwrite(config)
    flags = {"--app-id": app_id, "--private-key": private_key, "--api-url": api_url}
    flags |= {"--gitea-url": gitea_url, "--gitlab-url": gitlab_url, "--token-file": token_file}
    name = platform_for([flag for flag, value in flags.items() if value.strip()])
    platform, given = PLATFORMS[name], flags | {"--users": users}
    needed = [flag for flag, key in platform.init_flags if key in FORGES[name].required_keys]
    missing = [flag for flag in (*needed, "--users") if not given[flag].strip()]
    # With all that it needs given as flags, it asks nothing.
    if missing and not sys.stdin.isatty():
        raise BotError(f"Missing: `{'`, `'.join(missing)}`.", "Add that, or run it on a terminal.")
    given |= {flag: typer.prompt(_QUESTIONS[flag]).strip() for flag in missing}
    if missing and not jobs_dir:
        jobs_dir = typer.prompt(_QUESTIONS["--jobs-dir"], default=_DEFAULT_JOBS_DIR).strip()
    keys = {key: given[flag] for flag, key in platform.init_flags if given[flag]}
    answers = Answers(given["--users"], jobs_dir or _DEFAULT_JOBS_DIR, name, keys)
    notes = write_first_config(config, answers, repo)

    print(f"Wrote {config}. Check these points in it:")
    print("\n".join(f"- {note}" for note in notes))
    print("`srun --partition=NAME lscpu` shows a node's real CPU.")
    secret = platform.webhooks.secret_variable
    print(f"Then set {secret} or `source = poll`, and run `eessi-bot doctor`.")
