"""`eessi-bot history`."""

import gc
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eessi_bot.commands.history_options import DbOption, history_path, with_filters
from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption, site_config
from eessi_bot.terminal.records import Format, FormatOption
from tools.common.errors import BotError

if TYPE_CHECKING:
    from tools.history.filters import Filters
    from tools.history.store import HistoryStore
    from tools.slurm.record import JobRecord

history_app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Store and query the job history."
)

_TABLE_FIELDS = "job_id,user,name,state,outcome,submit,elapsed_s,cpus,cpu_efficiency,mem_efficiency"
_BUILD_FIELDS = (
    "job_id,pr,node_type,state,outcome,elapsed_s,cpu_efficiency,mem_efficiency,easyconfigs"
)
_MOST_PROBLEMS_SHOWN = 1000
_OVERUSE_SHOWN = 10

LimitOption = Annotated[
    int | None, typer.Option(min=0, max=10**12, metavar="N", help="Print only the first N.")
]


class Grouping(StrEnum):
    USER = "user"
    ACCOUNT = "account"
    PARTITION = "partition"
    CLUSTER = "cluster"
    NODE_TYPE = "node-type"
    SOFTWARE = "software"


class Rank(StrEnum):
    CORE = "cpu"
    GIB = "memory"
    GPU = "gpu"


@history_app.command()
def collect(
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Go back this far: 2026-01-31 or 30d.")
    ] = None,
    all_users: Annotated[bool, typer.Option("--all-users", "-a", help="Everyone's jobs.")] = False,
    user: Annotated[str, typer.Option(metavar="LIST", help="These users' jobs.")] = "",
    account: Annotated[str, typer.Option(metavar="LIST", help="These accounts' jobs.")] = "",
    cluster: Annotated[str, typer.Option(metavar="LIST", help="On these clusters, or all.")] = "",
    extra_fields: Annotated[
        str, typer.Option(metavar="LIST", help="Further sacct fields to keep.")
    ] = "",
    db: DbOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Copy jobs from sacct, from where the last run stopped; by default your own."""
    from tools.history import collect as collector
    from tools.history import values
    from tools.slurm.client import Client

    try:
        start = None if since is None else max(values.moment(since), 2 * collector.DAY_S)
    except ValueError as error:
        raise BotError(f"`--since` can't be `{since}`.", f"Give {error}.") from None
    problems = _Problems("sacct's output")
    with _writable(db, config) as store, _progress("Collecting") as show:
        read = collector.collect(
            store,
            Client() if db else site_config(config).slurm,
            collector.selection(all_users, *map(values.names, (user, account, cluster))),
            since=start,
            extra_fields=values.names(extra_fields),
            on_problem=problems.report,
            on_progress=show,
        )
        summary = _summary(store, read, problems.count)
    print(summary)


@history_app.command("import")
def import_dumps(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Output of `sacct -P`, also gzipped; - for a pipe."),
    ],
    cluster: Annotated[
        str | None, typer.Option(metavar="NAME", help="For files without a Cluster column.")
    ] = None,
    db: DbOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Add saved sacct output. Doing so twice changes nothing."""
    from tools.history.dump import read_dump

    # Records form no cycles, and looking for some would take a tenth of the time.
    gc.set_threshold(100_000)
    for path in files:
        name = "standard input" if str(path) == "-" else str(path)
        problems = _Problems(name)
        with _opened(path) as source, _progress(f"Importing {name}") as show:
            try:
                records = _followed(read_dump(source, problems.report), source, cluster, show)
                # Before the history is opened, so that a wrong file leaves no empty one behind.
                first = list(islice(records, 1))
            except BotError as error:
                raise BotError(f"{name}: {error.message}", error.hint) from None
            if problems.count and not first:
                raise BotError(f"No job in {name} can be read.", problems.hint)
            with _writable(db, config) as store:
                read = store.add(chain(first, records))
                summary = _summary(store, read, problems.count)
        print(f"{name}: {summary}", flush=True)


@history_app.command("jobs")
@with_filters
def list_jobs(
    store: "HistoryStore",
    filters: "Filters",
    fields: Annotated[
        str, typer.Option(metavar="LIST", help="What to print; `all`; `help` lists the fields.")
    ] = "",
    sort: Annotated[
        str, typer.Option(metavar="LIST", help="Fields; -elapsed_s puts the longest first.")
    ] = "",
    limit: LimitOption = None,
    arrays: Annotated[bool, typer.Option("--arrays", help="Sum up each array instead.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """List jobs, in order of submission."""
    from eessi_bot.terminal.history import print_history
    from tools.history.job import FIELDS, not_one_of
    from tools.history.listing import ARRAY_FIELDS, array_summaries, job_fields
    from tools.history.values import names

    known = ARRAY_FIELDS if arrays else FIELDS
    if fields == "help":
        print(*known, sep="\n")
        return
    if not fields and format is Format.TABLE and not arrays:
        is_about_builds = filters.builds or filters.repository or filters.pr or filters.easyconfig
        fields = _BUILD_FIELDS if is_about_builds else _TABLE_FIELDS
    chosen = [name for each in names(fields) for name in (known if each == "all" else [each])]
    chosen = list(dict.fromkeys(chosen or known))
    if not arrays:
        print_history(job_fields(store, filters, chosen, names(sort), limit), chosen, format)
    elif wrong := [name for name in chosen if name not in known]:
        raise not_one_of(wrong[0], "a field of array summaries", known)
    else:
        print_history(array_summaries(store, filters, names(sort), limit), chosen, format)
    if format is Format.TABLE and any("mem" in name or "rss" in name for name in chosen):
        _note_page_cache(store, filters)


@history_app.command("report")
@with_filters
def report(
    store: "HistoryStore",
    filters: "Filters",
    by: Annotated[Grouping, typer.Option(help="What to group by.")] = Grouping.USER,
    rank: Annotated[Rank, typer.Option(help="Which waste to rank by.")] = Rank.CORE,
    overuse: Annotated[
        bool, typer.Option("--overuse", help="List only jobs that used more than they reserved.")
    ] = False,
    limit: LimitOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Rank groups of ended jobs by the hours that they reserved and did not use."""
    from eessi_bot.terminal.history import print_history
    from tools.history import waste

    if overuse:
        print_history(waste.overuse(store, filters, limit), waste.OVERUSE_FIELDS, format)
        return
    groups = waste.waste_by(store, filters, by.name.lower(), rank.name.lower())
    fields = waste.report_fields(by.name.lower())
    if format is Format.TABLE and not any(group["gpu_hours"] for group in groups):
        fields = [name for name in fields if "gpu" not in name]
    print_history(groups[:limit], fields, format)
    if format is Format.TABLE:
        _note_page_cache(store, filters)
    if format is Format.TABLE and (count := sum(group["overused"] for group in groups)):
        more = f"; `--overuse` lists all {count}" if count > _OVERUSE_SHOWN else ""
        print(f"\nJobs that used more than they reserved{more}:")
        print_history(waste.overuse(store, filters, _OVERUSE_SHOWN), waste.OVERUSE_FIELDS, format)


@history_app.command("plot")
@with_filters
def plot(
    store: "HistoryStore",
    filters: "Filters",
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file.")
    ] = Path("history.png"),
) -> None:
    """Draw efficiency over time, and requested against used."""
    if output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise BotError(f"`{output}` is not a picture's name.", "Use .png, .svg or .pdf.")
    from tools.history.plot import figure

    try:
        figure(store, filters).savefig(output, dpi=150)
    except OSError as error:
        raise BotError(f"`{output}` can't be written: {error.strerror}.") from error
    print(f"Wrote {output}.")


def _note_page_cache(store: "HistoryStore", filters: "Filters") -> None:
    from tools.history.listing import counts_page_cache

    if counts_page_cache(store, filters):
        print("\nSlurm's memory figure includes page cache here, so a job may need much less.")


class _Problems:
    def __init__(self, source: str) -> None:
        self._source = source
        self.count, self.hint = 0, "Save it again with `sacct -P`."

    def report(self, line: int, what: str) -> None:
        self.count += 1
        if "SLURM_TIME_FORMAT" in what:
            self.hint = "Save it again with `SLURM_TIME_FORMAT=%s sacct -P`."
        if self.count <= _MOST_PROBLEMS_SHOWN:
            print(f"{self._source}, line {line}: {what}", file=sys.stderr)


def _summary(store: "HistoryStore", read: int, problems: int) -> str:
    now = store.count()
    skipped = f", {problems:,} unreadable" if problems else ""
    return f"{read:,} read, {max(0, store.added):,} new{skipped}; {now:,} jobs in {store.path}."


def _writable(db: Path | None, config: Path) -> "HistoryStore":
    from tools.history.store import HistoryStore

    path = history_path(db, config)
    try:
        # The bot's state directory is private, whoever makes it.
        path.parent.mkdir(mode=0o777 if db else 0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BotError(f"`{path.parent}` can't be made: {error.strerror}.") from error
    return HistoryStore(path, create=True)


def _opened(path: Path) -> io.BufferedReader:
    try:
        return open(0 if str(path) == "-" else path, "rb", closefd=str(path) != "-")
    except OSError as error:
        raise BotError(f"`{path}` can't be read: {error.strerror}.") from error


def _followed(
    records: Iterable["JobRecord"],
    source: io.BufferedReader,
    cluster: str | None,
    show: Callable[[int, int | None], None],
) -> Iterator["JobRecord"]:
    # The reader closes the file at its end, which is ahead of the records.
    size = os.fstat(source.fileno()).st_size if not source.closed and source.seekable() else None
    for number, record in enumerate(records):
        if not number % 2000 and not source.closed:
            show(source.tell() if size else number, size)
        record.cluster = record.cluster or cluster
        yield record


@contextmanager
def _progress(what: str) -> Iterator[Callable[[int, int | None], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task(escape(what), total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
