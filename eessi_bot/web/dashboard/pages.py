"""The pages: each reads its query string, asks the store, and fills a template."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from werkzeug import Response as BaseResponse

from eessi_bot.web.dashboard import job_files, trends
from eessi_bot.web.dashboard.timeline import timeline
from tasks.pipeline.logs import logs_of
from tools.comments import outcome
from tools.comments import plan as graph
from tools.comments.report import easyconfig_rows
from tools.config.model import Config
from tools.easybuild.logs.pages import whole
from tools.model import Build, PullRef
from tools.store import findings
from tools.store.overview import LARGEST_ID, Filter, Overview, Trouble
from tools.store.summary import UNDER_WAY, DisplayState

PAGE_SIZE = 50
_QUEUE_SHOWN = 15
_OVER = tuple(each for each in DisplayState if each not in UNDER_WAY)
_STANDINGS = {"under way": UNDER_WAY, "over": _OVER} | {
    each.value: (each,) for each in DisplayState
}
_BUILD = f"/builds/<int(max={LARGEST_ID}):build_id>"


def pages(config: Callable[[], Config], state_dir: Path) -> Blueprint:
    routes = Blueprint("pages", __name__)

    @routes.get("/")
    def builds() -> str:
        wanted, before = _filter(), _number("before")
        queue: list[Build] = []
        with Overview(state_dir) as store:
            if not wanted.states and before is None:
                queue = store.builds(replace(wanted, states=UNDER_WAY), _QUEUE_SHOWN + 1)
            listed = replace(wanted, states=wanted.states or _OVER)
            found = store.builds(listed, PAGE_SIZE + 1, before)
            return render_template(
                "builds.html",
                queue=queue[:_QUEUE_SHOWN],
                whole_queue=len(queue) > _QUEUE_SHOWN and _here(state="under way"),
                builds=found[:PAGE_SIZE],
                is_filtered=wanted != Filter(),
                counts={each.value: store.count(each) for each in UNDER_WAY},
                failed_events=store.failed_events(),
                states=list(_STANDINGS),
                repositories=store.repositories(),
                node_types=store.node_types(),
                **_paging(found),
            )

    def stored(build_id: int) -> Build:
        with Overview(state_dir) as store:
            return store.build(build_id) or abort(404, f"There is no build {build_id}.")

    @routes.get(_BUILD)
    def build(build_id: int) -> str:
        build = stored(build_id)
        report, shows_logs = build.report, config().reports.log_excerpts
        return render_template(
            "build.html",
            build=build,
            report=report,
            next_step=outcome.next_step(build),
            timeline=timeline(build),
            usage=outcome.usage_rows(report.usage) if report and report.usage else [],
            easyconfigs=report and easyconfig_rows(report.easyconfigs, report.earlier, "stopped"),
            graph=graph,
            has_plot=job_files.plot(build) is not None,
            shows_logs=shows_logs,
            log=job_files.log_tail(build) if shows_logs else "",
        )

    @routes.get("/jobs/<job_id>")
    def job(job_id: str) -> BaseResponse:
        with Overview(state_dir) as store:
            found = store.builds(Filter(text=f"job {job_id}"), 1) if job_id[0].isdecimal() else []
        if not found:
            abort(404, "No build has this job id.")
        return redirect(url_for("pages.build", build_id=found[0].id))

    @routes.get(f"{_BUILD}/log")
    def whole_log(build_id: int) -> Response:
        build = stored(build_id)
        if not (build.job and config().reports.log_excerpts):
            abort(404, "There is no log to show.")
        text = "".join(whole(logs_of(config(), build), build.directory))
        return Response(text or abort(404, "The log is gone."), mimetype="text/plain")

    @routes.get(f"{_BUILD}/plot.png")
    def plot(build_id: int) -> Response:
        picture = job_files.plot(stored(build_id)) or abort(404, "This build has no plot.")
        return Response(picture, mimetype="image/png")

    @routes.get("/efficiency")
    def efficiency() -> str:
        period = request.args.get("period") or next(iter(trends.PERIODS))
        if period not in trends.PERIODS:
            abort(400, f"`period` should be one of: {', '.join(trends.PERIODS)}.")
        with Overview(state_dir) as store:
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
        with Overview(state_dir) as store:
            found = store.troubles(PAGE_SIZE + 1, _number("before"))
            return render_template(
                "events.html",
                troubles=found[:PAGE_SIZE],
                refusals=findings.refusals(store, PAGE_SIZE),
                posts=findings.failed_posts(store, PAGE_SIZE),
                link=partial(_on_the_forge, config()),
                **_paging(found),
            )

    return routes


def _on_the_forge(config: Config, pr: PullRef, comment_id: int | None = None) -> str:
    page = f"{config.gitea.url.rstrip('/')}/{pr.repo}/pulls/{pr.number}"
    if config.git.hosting_platform == "github":
        site = re.sub(r"(?<=//)api\.|(/api/v3)?/?$", "", config.github.api_url)
        page = f"{site}/{pr.repo}/pull/{pr.number}"
    return f"{page}#issuecomment-{comment_id}" if comment_id else page


def _filter() -> Filter:
    state = request.args.get("state", "")
    if state and state not in _STANDINGS:
        abort(400, f"`state` should be one of: {', '.join(_STANDINGS)}.")
    return Filter(
        _STANDINGS.get(state, ()),
        request.args.get("repo", ""),
        _number("pr"),
        request.args.get("node", ""),
        request.args.get("q", "").strip(),
    )


def _number(name: str) -> int | None:
    text = request.args.get(name, "").strip().removeprefix("#")
    if text and not re.fullmatch(r"[0-9]{1,18}", text):
        abort(400, f"`{name}` should be a number.")
    return int(text) if text else None


def _paging(found: Sequence[Build | Trouble]) -> dict[str, str]:
    """By id, so that a page neither shifts when builds arrive nor slows down with its depth."""
    return {
        "older": _here(before=str(found[PAGE_SIZE - 1].id)) if len(found) > PAGE_SIZE else "",
        "newest": _here() if request.args.get("before") else "",
    }


def _here(**changes: str) -> str:
    kept = {name: request.args.get(name) for name in ("q", "state", "repo", "pr", "node")}
    query = urlencode({name: value for name, value in (kept | changes).items() if value})
    return url_for(request.endpoint or "") + (query and f"?{query}")
