"""`eessi-bot builds`, `pause`, `resume`, `events`, `retry-event` and `backup`.

They need only the store: neither the App's key nor the forge, nor Slurm.
"""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eessi_bot.commands.options import DEFAULT_CONFIG, ConfigOption, site_config
from eessi_bot.terminal.lines import console
from eessi_bot.terminal.records import Format, FormatOption, one_line, print_records
from tools.common import units
from tools.common.errors import BotError

if TYPE_CHECKING:
    from tools.model import Build, Installation, Job
    from tools.store.store import Store

_LARGEST = 2**63 - 1
_MAX_REASON = 500

LimitOption = Annotated[int, typer.Option(min=1, max=_LARGEST, help="The maximum number of rows.")]


def builds(
    config: ConfigOption = DEFAULT_CONFIG,
    state: Annotated[
        list[str] | None,
        typer.Option(
            help="waiting, running, built, up-to-date, nothing-to-build, failed, cancelled, "
            "unknown or not-submitted; repeatable."
        ),
    ] = None,
    repo: Annotated[str, typer.Option(metavar="OWNER/NAME", help="Of this repository.")] = "",
    pr: Annotated[
        int | None, typer.Option(min=1, max=_LARGEST, metavar="N", help="Of this pull request.")
    ] = None,
    node_type: Annotated[str, typer.Option(help="On this node type.")] = "",
    search: Annotated[
        str, typer.Option(help="Words in the job id, owner, target, commit or an easyconfig.")
    ] = "",
    limit: LimitOption = 50,
    format: FormatOption = Format.TABLE,
) -> None:
    """List builds, the newest first."""
    from tools.model import Result
    from tools.store.overview import Filter, Overview

    known = {each.replace(" ", "-"): each for each in Result}
    names = [name.replace(" ", "-") for each in state or () for name in each.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise BotError(f"`--state {unknown[0]}` is not a state.", f"Use {', '.join(known)}.")
    wanted = Filter(tuple(known[name] for name in names), repo, pr, node_type, search)
    require_tests = site_config(config).deploycfg.require_tests
    with Overview(_state_dir(config), require_tests) as store:
        records = [
            _build_record(
                each, store.jobs.of(each.id), store.installations.of(each.id), require_tests
            )
            for each in store.search(wanted, min(limit + 1, _LARGEST))
        ]
    columns = ["id", "created", "repo", "pr", "job_id", "state", "node_type", "target", "owner"]
    if format is not Format.TABLE:
        columns += ["cause", "commit", "directory", "comment_url", "installed"]
    if format is Format.JSON:
        columns += ["jobs", "easyconfigs"]
    _list(records, limit, columns, format, "builds")


def pause(
    config: ConfigOption = DEFAULT_CONFIG,
    reason: Annotated[str, typer.Option(help="The reason. It is shown on pull requests.")] = "",
) -> None:
    """Submit no jobs until `resume`. Build commands are accepted, and wait."""
    if len(reason) > _MAX_REASON:
        raise BotError(f"`--reason` has more than {_MAX_REASON} characters.", "Shorten it.")
    print(open_store(config).pause.begin(one_line(reason).strip()))
    print("Jobs that were already submitted keep running. End the pause with `eessi-bot resume`.")


def resume(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """End a pause, so that the builds that waited are submitted."""
    from tools.model import BEFORE_SBATCH

    store = open_store(config)
    waiting = units.count(store.metrics.jobs_in(*BEFORE_SBATCH), "waiting job")
    print(f"Resumed, with {waiting}." if store.pause.end() else "Submissions were not paused.")


def events(
    config: ConfigOption = DEFAULT_CONFIG,
    failed: Annotated[bool, typer.Option("--failed", help="Only those set aside.")] = False,
    limit: LimitOption = 50,
    format: FormatOption = Format.TABLE,
) -> None:
    """List the comments, pushes, labels and closes that the bot has got, the newest first."""
    from tools.store.overview import Overview

    with Overview(_state_dir(config)) as overview:
        rows = overview.events(min(limit + 1, _LARGEST), only_failed=failed)
    records = [dict(row) | {"received": _utc(row["received_at"])} for row in rows]
    columns = ["id", "received", "repo", "pr", "kind", "sender", "state", "error"]
    if format is not Format.TABLE:
        columns += ["delivery", "failed_tries", "retries"]
    _list(records, limit, columns, format, "events")


def retry_event(
    event: Annotated[
        int, typer.Argument(metavar="ID", min=1, max=_LARGEST, help="From `events --failed`.")
    ],
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Have a failed event handled again. What it had carried out is not repeated."""
    pr = open_store(config).inbox.retry(event)
    print(f"Event {event} of {pr} is in the inbox again. `eessi-bot events` shows its status.")


def backup(
    destination: Annotated[
        str,
        typer.Argument(metavar="FILE-or-DIR", help="In a directory, the file is named by date."),
    ],
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Copy the store and the history, also while the bot runs. It overwrites nothing."""
    from tasks.admin.backup import back_up

    state_dir = _state_dir(config)
    if destination.endswith("/") and not os.path.isdir(destination):  # noqa: PTH112 (never raises)
        raise BotError(f"There is no directory `{destination}`.", "Make it first.")
    with console(stderr=True).status("Copying and checking"):
        written = back_up(state_dir, Path(destination))
    for path in written:
        print(f"Wrote and checked {path} ({units.size(path.stat().st_size)}).")


def _state_dir(config: Path) -> Path:
    """Never makes a store: a pause of one that no bot uses would only seem to work."""
    from tools.store.locks import HostLease

    directory = site_config(config).state_dir
    if not os.path.exists(directory / "bot.sqlite"):  # noqa: PTH110 (never raises)
        raise BotError(
            f"There is no store in `{directory}` that this account can read.",
            "The bot makes it when it first starts. If it has, check `state_dir` in app.cfg.",
        )
    HostLease(directory).check()
    return directory


def open_store(config: Path) -> "Store":
    from tools.store.store import Store

    return Store(_state_dir(config))


def _list(
    records: list[dict[str, object]], limit: int, columns: list[str], format: Format, what: str
) -> None:
    if records or format is not Format.TABLE:
        print_records(records[:limit], columns, format)
    else:
        print(f"There are no such {what}.")
    if len(records) > limit:
        typer.echo(f"There are more {what} than these {limit}: raise `--limit`.", err=True)


def _build_record(
    build: "Build", jobs: "list[Job]", installations: "list[Installation]", require_tests: bool
) -> dict[str, object]:
    return {
        "id": build.id,
        "created": _utc(build.created_at),
        "repo": build.origin.repo,
        "pr": getattr(build.origin, "number", None),
        "job_id": jobs[0].name or None,
        "state": build.result(require_tests),
        "node_type": build.target.node_type,
        "target": str(build.target),
        "owner": build.owner or None,
        "cause": _cause(build, jobs[0]) or None,
        "commit": build.source and build.source.head_sha,
        "directory": build.directory,
        "comment_url": build.comment.url or None,
        "installed": build.is_deployed("install"),
        "jobs": [job.name for job in jobs if job.ref],
        "easyconfigs": [
            {"name": each.easyconfig, "state": each.stage, "job_id": each.job_name or None}
            | {"cause": (each.cause and each.cause.words) or None}
            for each in installations
        ],
    }


def _cause(build: "Build", first_job: "Job") -> str:
    from tools.model import Kind, Result

    report = build.report
    if problem := report.problem if report else first_job.problem:
        return problem.text
    if report is None or report.ended_as is Result.CANCELLED:
        return "cancelled" if report else ""
    if report.ended_as is Result.BUILT:
        return "tests failed" if report.have_tests_failed else ""
    causes = (each.words for each in report.causes if each.kind is not Kind.TEST_STEP)
    return ", ".join(filter(None, dict.fromkeys(causes)))


def _utc(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
