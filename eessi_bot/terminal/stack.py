"""Ask the running bot about a stack, wait for it, and print what it has found."""

import time
from collections import Counter
from collections.abc import Sequence

from eessi_bot.terminal.build import print_build
from eessi_bot.terminal.lines import console, say, tell
from eessi_bot.terminal.records import Format, print_records
from tasks.bot import Bot
from tasks.builds.cancel import cancel_builds
from tasks.stack.start import targets_named
from tools.comments.headline import headline, problems_afterwards
from tools.comments.view import MAX_ROWS
from tools.common import units
from tools.common.errors import BotError
from tools.model import GAPS, PASSED, Build, Cancel, Result, StackRow, Target
from tools.store.locks import is_running
from tools.store.stack_requests import StackRequest

_COLUMNS = "target", "easyconfig", "module", "state", "note"
_LOOK_GAP_S = 0.2
_TELL_GAP_S = 60
Rows = list[tuple[Target, StackRow]]


def print_status(bot: Bot, request: StackRequest, format: Format) -> bool:
    """Whether every target is equal to the branch."""
    found, is_whole = _compared(bot, request)
    rows = [(target, row) for target, row in found if row.is_listed]
    _print(rows, format, "The branch asks for nothing, and the bot has installed nothing.")
    counts = Counter(row.state for _, row in rows)
    if format is Format.TABLE and rows:
        say(", ".join(f"{count:,} {state}" for state, count in counts.most_common()) + ".")
    return is_whole and not any(state in GAPS for state in counts)


def print_dry_run(bot: Bot, request: StackRequest, format: Format) -> bool:
    """Whether every target could be compared."""
    found, is_whole = _compared(bot, request)
    _print([pair for pair in found if pair[1].is_to_be_built], format, "There is nothing to build.")
    _tell_what_is_left(found)
    return is_whole


def start_sync(bot: Bot, request: StackRequest, *, follow: bool) -> bool:
    """Whether all went well, as far as it has waited."""
    builds = _started(bot, request)
    for each in builds:
        assert each.source
        at = f"{each.origin} at {each.source.head_sha[:12]}"
        say(f"Build {each.id} syncs {each.target.node_type} ({each.target}) with {at}.")
    if paused := bot.store.pause.get():
        say(f"{paused} The sync waits for `eessi-bot resume`.")
    if not follow:
        say("The same command with --follow shows how it goes. `eessi-bot stack cancel` stops it.")
        return True
    try:
        builds = _wait_for(bot, builds)
    except KeyboardInterrupt:
        tell("The sync goes on. `eessi-bot stack cancel` stops it.")
        raise
    for each in builds:
        print()
        print_build(bot.config(), bot.store.records(each, MAX_ROWS))
    _tell_what_is_left([pair for each in builds for pair in _rows_of(bot, each)])
    return all(e.result(True) in PASSED and not problems_afterwards(e) for e in builds)


def _started(bot: Bot, request: StackRequest) -> list[Build]:
    targets_named(bot.config(), request.node_types)
    if not all(is_running(bot.store.directory, e) for e in ("event-handler", "job-manager")):
        raise BotError("The bot is not running.", "Start `eessi-bot serve`, which runs the jobs.")
    requests = bot.store.stack_requests
    request_id = requests.add(request)
    try:
        with console(stderr=True).status("Fetching the branch"):
            while (answer := requests.answer_to(request_id)) is None:
                time.sleep(_LOOK_GAP_S / 2)
    finally:
        requests.remove(request_id)
    if answer.problem:
        raise BotError(answer.problem)
    return [bot.store.builds.get(each) for each in answer.build_ids]


def _compared(bot: Bot, request: StackRequest) -> tuple[Rows, bool]:
    """And whether every target could be compared."""
    if paused := bot.store.pause.get():
        raise BotError(str(paused), "This needs a job on each target, so run `eessi-bot resume`.")
    builds = _started(bot, request)
    try:
        builds = _wait_for(bot, builds, tells=False)
    except KeyboardInterrupt:
        cancel_builds(bot, builds, Cancel(request.by))
        raise
    failed = [each for each in builds if each.result(True) is not Result.COMPARED]
    for each in failed:
        records, report = bot.store.records(each), each.report
        why = report.problem.text if report and report.problem else headline(records, True)
        log = f" Its log is {records.job.log_file()}" if records.job.ref else ""
        tell(f"eessi-bot: {each.target.node_type} could not be compared: {why}{log}")
    return [pair for e in builds if e not in failed for pair in _rows_of(bot, e)], not failed


def _rows_of(bot: Bot, build: Build) -> Rows:
    """Another comparison may have taken the place of this build's by now."""
    views = (e for e in bot.store.stack_views.all() if e.build_id >= build.id)
    its = (e for e in views if (e.origin, e.target) == (build.origin, build.target))
    return [(build.target, row) for view in its for row in bot.store.stack_views.rows(view)]


def _wait_for(bot: Bot, builds: Sequence[Build], *, tells: bool = True) -> list[Build]:
    """Where there is no terminal to update, it `tells` of the progress now and then."""
    told_at, terminal = 0.0, console(stderr=True)
    with terminal.status("Waiting") as progress:
        while any(each.is_open for each in builds):
            lines = "\n".join(_progress(bot, each) for each in builds)
            progress.update(lines)
            if tells and not terminal.is_terminal and time.monotonic() - told_at > _TELL_GAP_S:
                told_at = time.monotonic()
                tell(lines)
            time.sleep(5 * _LOOK_GAP_S if tells else _LOOK_GAP_S)
            builds = [bot.store.builds.get(each.id) for each in builds]
    return list(builds)


def _progress(bot: Bot, build: Build) -> str:
    records = bot.store.records(build)
    told = str(headline(records, True)) if records.job.ref or build.report else "Waiting"
    return f"{build.target.node_type}: {told.replace('`', '')}"


def _print(rows: Rows, format: Format, if_empty: str) -> None:
    has_several_ids = len({target.repo_id for target, _ in rows}) > 1
    columns = [*_COLUMNS, *["repo_id"] * (has_several_ids or format is not Format.TABLE)]
    records = (
        vars(row)
        | {"target": target.node_type, "repo_id": target.repo_id}
        | {"module": row.module or None, "note": row.note.replace("`", "") or None}
        for target, row in rows
    )
    if rows or format is not Format.TABLE:
        print_records(records, columns, format)
    else:
        say(if_empty)


def _tell_what_is_left(rows: Rows) -> None:
    left = [(target, row) for target, row in rows if row.state in GAPS and row.note]
    for target, row in left[:MAX_ROWS]:
        tell(f"{target.node_type}: {row.easyconfig} is {row.state}, and left alone: {row.note}.")
    if forced := sum(row.note.startswith("it was") for _, row in left):
        tell(f"`--force` would build {units.count(forced, 'easyconfig')} of these.")
