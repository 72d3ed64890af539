"""The pages of one build: the build with its easyconfigs, each of its jobs, its logs and plots."""

from collections.abc import Callable
from itertools import islice

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from werkzeug import Response as BaseResponse

from eessi_bot.web.dashboard import job_files
from eessi_bot.web.dashboard.moments import moments
from tasks.builds.logs import logs_of, logs_of_installations
from tasks.builds.profiles import profile_of_easyconfig
from tasks.builds.standing import is_newest
from tools.comments.easyconfigs import names
from tools.comments.outcome import job_headline
from tools.comments.view import view_of, view_of_job
from tools.common.isolated import call_in_child
from tools.config.model import Config
from tools.easybuild.logs.pages import whole
from tools.model import Build, Job
from tools.profile import drawing
from tools.store.overview import LARGEST_ID, Overview

_BUILD = f"/builds/<int(max={LARGEST_ID}):build_id>"
_MAX_ROWS = 2000
_MAX_LOGS = 20


def add_build_pages(
    routes: Blueprint, config: Callable[[], Config], opened: Callable[[], Overview]
) -> None:
    def stored(store: Overview, build_id: int) -> Build:
        return store.builds.find(build_id) or abort(404, f"There is no build {build_id}.")

    @routes.get(_BUILD)
    def build(build_id: int) -> str:
        with opened() as store:
            records = store.records(stored(store, build_id), _MAX_ROWS)
            build = records.build
            jobs = store.jobs.of(build_id) if build.staging else []
            others = store.builds.of(build.origin)
        is_last = is_newest(build, others)
        later = (e for e in others if e.rebuild and e.id > build.id and e.target == build.target)
        is_superseded = build.refused_install and build.refused_install.is_rebuilt
        return render_template(
            "build.html",
            records=records,
            view=view_of(config(), records, is_newest=is_last),
            rebuild=next(later, None) if is_superseded else None,
            moments=moments(config(), records),
            jobs=[(each, _task_of(each), job_headline(each)) for each in jobs[:_MAX_ROWS]],
            has_plot=job_files.plot(records) is not None,
            **_of_log(config(), None if build.staging else records.job),
        )

    @routes.get(f"{_BUILD}/jobs/<int(max={LARGEST_ID}):number>")
    def job_of_build(build_id: int, number: int) -> str:
        with opened() as store:
            records, jobs = store.records(stored(store, build_id)), store.jobs.of(build_id)
        job = jobs[number] if number < len(jobs) else abort(404, "This build has no such job.")
        view = view_of_job(config(), job)
        return render_template(
            "job.html",
            records=records,
            job=job,
            task=_task_of(job),
            view=view,
            **_of_log(config(), job),
        )

    @routes.get("/jobs/<job_id>")
    def job(job_id: str) -> BaseResponse:
        with opened() as store:
            found = store.jobs.named(job_id) or abort(404, "No build has this job id.")
        return redirect(url_for("pages.build", build_id=found[-1].build_id))

    @routes.get(f"{_BUILD}/log")
    def whole_log(build_id: int) -> Response:
        if not config().reports.log_excerpts:
            abort(404, "There is no log to show.")
        with opened() as store:
            build = stored(store, build_id)
            logs = logs_of(config(), store, build)
            if name := request.args.get("easyconfig"):
                logs = logs_of_installations(
                    config(), store, store.installations.named(build_id, [name])
                )
            text = "".join(whole(islice(logs, _MAX_LOGS), build.directory))
        return Response(
            text or abort(404, "There is no such log, or it is gone."), mimetype="text/plain"
        )

    @routes.get(f"{_BUILD}/plot.png")
    def plot(build_id: int) -> Response:
        with opened() as store:
            records, name = store.records(stored(store, build_id)), request.args.get("easyconfig")
            if name and records.job.ref:
                job, files = profile_of_easyconfig(config(), store, records.build, name)
                picture = call_in_child(
                    drawing.png, files, f"{name.removesuffix('.eb')} in job {job.name}", None
                )
            else:
                picture = job_files.plot(records)
        return Response(picture or abort(404, "There is no such plot."), mimetype="image/png")


def _task_of(job: Job) -> str:
    if job.work.tests:
        return f"Tests {names(job.work.tests)}"
    if job.work.only_surveys:
        return "Finds what is missing"
    return names(job.work.easyconfigs) or "Finds what is missing, and builds it"


def _of_log(config: Config, job: Job | None) -> dict[str, object]:
    shows_logs = config.reports.log_excerpts
    return {
        "require_tests": config.deploycfg.require_tests,
        "shows_logs": shows_logs,
        "log": job_files.log_tail(job) if job and shows_logs else "",
    }
