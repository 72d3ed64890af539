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
    token_file: Annotated[
        str, typer.Option(help="For Gitea: a file with the token; by default GITEA_TOKEN has it.")
    ] = "",
    repo: Annotated[
        str,
        typer.Option(
            metavar="OWNER/NAME", help="The repository to look at; by default the bot's first."
        ),
    ] = "",
) -> None:
    """Write a short app.cfg from sinfo, `eb` and the repository. On a terminal it asks the rest."""
    from tasks.admin.init import Answers, refuse_to_overwrite, write_first_config

    refuse_to_overwrite(config)
    given = {"--app-id": app_id, "--private-key": private_key, "--users": users}
    if (app_id or private_key or api_url) if gitea_url else token_file:
        raise BotError(
            "These flags are for different forges.",
            "GitHub takes `--app-id`, `--private-key` and `--api-url`; "
            "Gitea takes `--gitea-url` and `--token-file`.",
        )
    needed = ["--users"] if gitea_url else list(given)
    missing = [flag for flag in needed if not given[flag].strip()]
    # With all that it needs given as flags, it asks nothing.
    if missing and not sys.stdin.isatty():
        raise BotError(f"Missing: `{'`, `'.join(missing)}`.", "Add that, or run it on a terminal.")
    given |= {flag: typer.prompt(_QUESTIONS[flag]).strip() for flag in missing}
    if missing and not jobs_dir:
        jobs_dir = typer.prompt(_QUESTIONS["--jobs-dir"], default=_DEFAULT_JOBS_DIR).strip()
    app_id, private_key, users = given.values()
    answers = Answers(
        users, jobs_dir or _DEFAULT_JOBS_DIR, app_id, private_key, api_url, gitea_url, token_file
    )
    notes = write_first_config(config, answers, repo)

    print(f"Wrote {config}. Check these points in it:")
    print("\n".join(f"- {note}" for note in notes))
    print("`srun --partition=NAME lscpu` shows a node's real CPU.")
    print("Then set GITHUB_APP_SECRET_TOKEN or `source = poll`, and run `eessi-bot doctor`.")
