"""The options that `history jobs`, `report` and `plot` share."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption, site_config
from tools.common.errors import BotError

DbOption = Annotated[
    Path | None,
    typer.Option("--db", metavar="FILE", help="The history. By default the one of app.cfg's site."),
]

_NAMES = {
    "cluster": "Clusters. Like all lists: with commas, or the option repeated.",
    "user": "Users.",
    "account": "Accounts.",
    "state": "States, such as FAILED or OOM.",
    "partition": "Partitions.",
    "node": "Ran on any node of this hostlist, such as c[01-03,07].",
    "job": "Job ids, also of a whole array or heterogeneous job.",
    "name": "Job names or globs.",
    "kind": "Types of job: regular, array, het.",
    "gpu_type": "GPU types, such as a100.",
    "repository": "Builds of these repositories, as owner/name.",
    "pr": "Builds of these pull requests.",
    "node_type": "Builds on these node types.",
    "easyconfig": "Builds of these easyconfigs: zlib, zlib-1.3.1 or a glob.",
}
_BOUNDS = {
    "runtime": ("TIME", "run time, such as 1h30m"),
    "cores": ("N", "reserved cores"),
    "memory": ("SIZE", "reserved memory, such as 4G"),
    "gpus": ("N", "reserved GPUs"),
    "cpu_efficiency": ("SHARE", "CPU efficiency, such as 50%"),
    "mem_efficiency": ("SHARE", "memory efficiency"),
    "gpu_efficiency": ("SHARE", "GPU efficiency"),
    "time_efficiency": ("SHARE", "share of the time limit"),
}


def history_path(db: Path | None, config: Path) -> Path:
    if db:
        return db
    if not config.exists():
        raise BotError(
            f"There is no `{config}` to say where the history is.",
            "Name the history with `--db FILE`, or a site with `--config FILE`.",
        )
    return site_config(config).history_path


def _filter_options() -> dict[str, Any]:
    def text(metavar: str, help: str) -> Any:
        return Annotated[str | None, typer.Option(metavar=metavar, help=help)]

    options = {
        "since": text("WHEN", "Submitted then or later: 2026-01-31, 2026-01-31T14:00 or 7d."),
        "until": text("WHEN", "Submitted then or earlier. A date includes its whole day."),
    }
    for name, help in _NAMES.items():
        flags = ("--type", "--kind") if name == "kind" else (f"--{name.replace('_', '-')}",)
        options[name] = Annotated[list[str] | None, typer.Option(*flags, metavar="LIST", help=help)]
    for name, (metavar, what) in _BOUNDS.items():
        options[f"min_{name}"] = text(metavar, f"The least {what}.")
        options[f"max_{name}"] = text(metavar, f"The most {what}.")
    options["builds"] = Annotated[bool | None, typer.Option(help="Only the bot's builds, or none.")]
    return options


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options, in place of its first two parameters: store, filters."""
    options = _filter_options()

    def run(db: Path | None, config: Path, verbose: bool, **given: Any) -> None:
        from tools.history.database import IN_MEMORY
        from tools.history.filters import Filters
        from tools.history.store import HistoryStore

        chosen = {name: given.pop(name) for name in options}
        filters = Filters(**{name: value for name, value in chosen.items() if value != []})
        # The names of the fields are the same in any history, and in none.
        path = Path(IN_MEMORY) if given.get("fields") == "help" else history_path(db, config)
        if verbose:
            lines = [f"Jobs in {path}:", *(filters.describe() or ["all"])]
            print(*lines, sep="\n  ", file=sys.stderr)
        with HistoryStore(path) as store:
            command(store, filters, **given)

    echo = Annotated[bool, typer.Option("--verbose", "-v", help="Echo the filters as understood.")]
    shared: list[tuple[str, Any, Any]] = [
        ("db", DbOption, None),
        ("config", ConfigOption, DEFAULT_CONFIG),
    ]
    shared += [("verbose", echo, False), *((name, kind, None) for name, kind in options.items())]
    parameters = list(inspect.signature(command).parameters.values())[2:] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, kind, default in shared
    ]
    # Typer reads a command's options from these.
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__doc__ = command.__doc__
    return run
