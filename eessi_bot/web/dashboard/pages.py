"""The pages: each reads its query string, asks the store, and fills a template."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from flask import Blueprint, abort, render_template, request, url_for

from eessi_bot.web.dashboard import trends
from eessi_bot.web.dashboard.build_pages import add_build_pages
from eessi_bot.web.dashboard.query import PAGE_SIZE, here, number, paging
from eessi_bot.web.dashboard.stack_pages import add_stack_pages
from tools.config.model import Config
from tools.forge.connect import platform_of
from tools.model import UNDER_WAY, Build, Origin, PullRef, Result
from tools.store import findings
from tools.store.overview import Filter, Overview

_QUEUE_SHOWN = 15
_OVER = tuple(each for each in Result if each not in (*UNDER_WAY, Result.COMPARED))
_STATES = {"under way": UNDER_WAY, "over": _OVER} | {each.value: (each,) for each in Result}


def pages(config: Callable[[], Config], state_dir: Path) -> Blueprint:
    routes = Blueprint("pages", __name__)

    def opened() -> Overview:
        return Overview(state_dir, config().deploycfg.require_tests)

    add_build_pages(routes, config, opened)
    add_stack_pages(routes, config, opened)

    @routes.get("/")
    def builds() -> str:
        wanted, before, require_tests = (
            _filter(),
            number("before"),
            config().deploycfg.require_tests,
        )
        queue: list[Build] = []
        with opened() as store:
            if not wanted.results and before is None:
                queue = store.search(replace(wanted, results=UNDER_WAY), _QUEUE_SHOWN + 1)
            listed = replace(wanted, results=wanted.results or _OVER)
            found = store.search(listed, PAGE_SIZE + 1, before)
            return render_template(
                "builds.html",
                queue=list(map(store.records, queue[:_QUEUE_SHOWN])),
                whole_queue=len(queue) > _QUEUE_SHOWN and here(state="under way"),
                builds=list(map(store.records, found[:PAGE_SIZE])),
                is_filtered=wanted != Filter(),
                counts=store.listings.counts(require_tests, *UNDER_WAY),
                require_tests=require_tests,
                failed_events=store.failed_events(),
                states=list(_STATES),
                repositories=store.repositories(),
                node_types=store.node_types(),
                **paging(found),
            )

    @routes.get("/efficiency")
    def efficiency() -> str:
        period = request.args.get("period") or next(iter(trends.PERIODS))
        if period not in trends.PERIODS:
            abort(400, f"`period` should be one of: {', '.join(trends.PERIODS)}.")
        with opened() as store:
            return render_template(
                "efficiency.html",
                trend=trends.trend(store, _filter(), period, time.time()),
                waste=trends.worst_software(store, _filter(), period, time.time()),
                periods=list(trends.PERIODS),
                repositories=store.repositories(),
                node_types=store.node_types(),
            )

    @routes.get("/events")
    def events() -> str:
        with opened() as store:
            found = store.troubles(PAGE_SIZE + 1, number("before"))
            return render_template(
                "events.html",
                troubles=found[:PAGE_SIZE],
                refusals=findings.refusals(store, PAGE_SIZE),
                posts=findings.failed_posts(store, PAGE_SIZE),
                link=partial(_on_the_forge, config()),
                **paging(found),
            )

    return routes


def _on_the_forge(config: Config, pr: Origin, comment_id: int | None = None) -> str:
    if not isinstance(pr, PullRef):
        return url_for("pages.builds", repo=pr.repo)
    return platform_of(config).page_url(config, pr, comment_id)


def _filter() -> Filter:
    state = request.args.get("state", "")
    if state and state not in _STATES:
        abort(400, f"`state` should be one of: {', '.join(_STATES)}.")
    return Filter(
        _STATES.get(state, ()),
        request.args.get("repo", ""),
        number("pr"),
        request.args.get("node", ""),
        request.args.get("q", "").strip(),
    )
