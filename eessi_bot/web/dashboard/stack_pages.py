"""The pages of the stack: software against targets, and what the bot has installed and undone."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import get_args

from flask import Blueprint, abort, render_template, request

from eessi_bot.web.dashboard import matrix
from eessi_bot.web.dashboard.query import PAGE_SIZE, here, number, paging
from tasks.site.targets import native_targets
from tools.config.model import Config
from tools.model import GAPS, BranchRef, StackState, StackView, Target
from tools.store import stack_queries
from tools.store.overview import Overview
from tools.store.repositories import Repositories

_ALL: tuple[StackState, ...] = get_args(StackState)
_STATES: dict[str, tuple[StackState, ...]] = {"any gap": GAPS} | {each: (each,) for each in _ALL}
_LINES = 100
_RECENT = 10


def add_stack_pages(
    routes: Blueprint, config: Callable[[], Config], opened: Callable[[], Overview]
) -> None:
    @routes.get("/stack")
    def stack() -> str:
        targets = native_targets(config(), config().node_types)
        with opened() as store:
            if views := stack_queries.views_of(store.stack_views.all(), targets):
                return _comparison(store, views, targets)
            return render_template("no_stack.html", **_history(store, config(), _RECENT))

    @routes.get("/stack/log")
    def stack_log() -> str:
        with opened() as store:
            return render_template("stack_log.html", **_history(store, config(), PAGE_SIZE))


def _comparison(store: Overview, views: Sequence[StackView], targets: Sequence[Target]) -> str:
    origins = _origins(views)
    origin = origins.get(request.args.get("origin") or next(iter(origins)))
    if origin is None:
        abort(404, "No target has been compared with that branch yet.")
    state, node = request.args.get("state", ""), request.args.get("node", "")
    if state and state not in _STATES:
        abort(400, f"`state` should be one of: {', '.join(_STATES)}.")
    node_types = list(dict.fromkeys(each.node_type for each in targets))
    if node and node not in node_types:
        abort(404, "app.cfg has no such node type.")
    names = {each: _name(each, targets) for each in targets if node in ("", each.node_type)}
    columns = [
        matrix.column_of(store, each, names[each.target])
        for each in views
        if each.origin == origin and each.target in names
    ]
    compared = {each.view.target for each in columns}
    found = matrix.matching(store, columns, request.args.get("q", ""), _STATES.get(state, _ALL))
    pages = max(1, -(-len(found) // _LINES))
    # A sync closes gaps while somebody looks through them, so a page may be gone.
    page = min(number("page") or 1, pages)
    start = (page - 1) * _LINES

    def command(verb: str, wanted: Sequence[Target]) -> list[str]:
        repo = Repositories(store.database).present_name(origin.repo)
        chosen = list(dict.fromkeys(each.node_type for each in wanted))
        words = ["eessi-bot", "stack", verb, "--repo", repo, "--branch", origin.branch]
        return words + [w for each in chosen if chosen != node_types for w in ("--target", each)]

    return render_template(
        "stack.html",
        origin=origin,
        origins=list(origins),
        columns=columns,
        never_compared=[name for target, name in names.items() if target not in compared],
        syncs=[
            each
            for each in store.builds.open()
            if each.origin == origin and each.target in names and not each.only_compares
        ],
        sync_command=command("sync", [each.view.target for each in columns if each.gaps]),
        status_command=command("status", list(names)),
        lines=matrix.lines_of(store, columns, found[start : start + _LINES]),
        start=start,
        total=len(found),
        previous=page > 1 and here(page=str(page - 1)),
        following=page < pages and here(page=str(page + 1)),
        states=list(_STATES),
        node_types=node_types,
        here=here,
    )


def _origins(views: Sequence[StackView]) -> dict[str, BranchRef]:
    """The store does not know the default branch. It is likely the one that most targets were
    compared with, or else the one that was compared first."""
    counts = Counter(each.origin for each in sorted(views, key=lambda view: view.id))
    return {str(origin): origin for origin, _ in counts.most_common()}


def _name(target: Target, targets: Sequence[Target]) -> str:
    has_several_ids = len({each.repo_id for each in targets}) > 1
    return target.node_type + f" for {target.repo_id}" * has_several_ids


def _history(store: Overview, config: Config, most: int) -> dict[str, object]:
    module, text = request.args.get("module", ""), request.args.get("q", "")
    found = stack_queries.log(store, most + 1, number("before"), module=module, text=text)
    entries = found[:most]
    return {
        "module": module,
        "entries": entries,
        "current": stack_queries.current_ids(store, entries),
        "node_types": config.node_types,
        **paging(found),
    }
