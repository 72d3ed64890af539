"""The options that `report`, `history jobs`, `history report` and `history plot` share."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption, site_config
from tools.common.errors import BotError

if TYPE_CHECKING:
    from tools.history.filters import Filters

DbOption = Annotated[
    Path | None,
    typer.Option("--db", metavar="FILE", help="The history. By default the one of app.cfg's site."),
]

_NAMES = {
    "cluster": "Clusters. Like all lists: with commas, or the option repeated.",
    "user": "Users.",
    "account": "Accounts.",
    "state": "States, such as FAILED or OOM.",
    "outcome": "Outcomes, such as failed, oom or timeout. They also go by what a log showed.",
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


def with_filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the filters' options, in place of its first parameter."""
    own = inspect.signature(command).parameters
    options = {name: kind for name, kind in _filter_options().items() if name not in own}

    def run(**given: Any) -> None:
        from tools.history.filters import Filters

        chosen = {name: given.pop(name) for name in options}
        command(Filters(**{name: value for name, value in chosen.items() if value != []}), **given)

    added = [(name, kind, None) for name, kind in options.items()]
    return _signed(run, command, _parameters(command)[1:], added)


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options, in place of its first two parameters: store, filters."""

    def run(filters: "Filters", db: Path | None, config: Path, verbose: bool, **given: Any) -> None:
        from tools.history.database import IN_MEMORY
        from tools.history.store import HistoryStore

        # The names of the fields are the same in any history, and in none.
        path = Path(IN_MEMORY) if given.get("fields") == "help" else history_path(db, config)
        if verbose:
            lines = [f"Jobs in {path}:", *(filters.describe() or ["all"])]
            print(*lines, sep="\n  ", file=sys.stderr)
        with HistoryStore(path) as store:
            command(store, filters, **given)

    echo = Annotated[bool, typer.Option("--verbose", "-v", help="Echo the filters as understood.")]
    added: list[tuple[str, Any, Any]] = [("db", DbOption, None), ("verbose", echo, False)]
    added.insert(1, ("config", ConfigOption, DEFAULT_CONFIG))
    return with_filter_options(_signed(run, command, _parameters(command)[1:], added))


def _parameters(command: Callable[..., None]) -> list[inspect.Parameter]:
    return list(inspect.signature(command).parameters.values())


def _signed(
    run: Callable[..., None],
    command: Callable[..., None],
    kept: list[inspect.Parameter],
    added: list[tuple[str, Any, Any]],
) -> Callable[..., None]:
    """Typer reads a command's options from these attributes."""
    parameters = kept + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, kind, default in added
    ]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__doc__ = command.__doc__
    return run
