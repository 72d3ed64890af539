"""A graph whose last part is over: its verdict, its picture and its rows."""

import contextlib
import logging
import time
from dataclasses import replace

from tasks.bot import Bot
from tasks.failures import explain
from tasks.pipeline.cancel import cancel_builds
from tasks.pipeline.logs import pack_logs
from tasks.pipeline.next_step import how_to_reproduce
from tasks.pipeline.refusal import refuse
from tasks.pipeline.targets import command_for
from tools.builder import time_line
from tools.comments.markdown import prose
from tools.comments.plan import counts
from tools.common import safe_files
from tools.common.errors import BotError
from tools.common.isolated import call_in_child
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.jobdir.config import ini_text
from tools.model import TEST_RESULT, Build, EasyconfigUsage, Kind, Plan, Report, State, Verdict
from tools.slurm.ending import Ending

log = logging.getLogger(__name__)

_SIGNS = {"SUCCESS": "✅", "FAILURE": "❌", "UNKNOWN": "⚪"}
# No push would help with these.
_NO_FAULT = {Kind.DOWNLOAD, Kind.MEMORY, Kind.DISK, Kind.LOCK, Kind.RATE_LIMIT}
_NO_FAULT |= {Kind.SITE, Kind.REPLACED}


def finish(bot: Bot, build: Build) -> None:
    config, plan = bot.config(), build.plan
    assert plan
    if build.job is None:
        _end_without_job(bot, build)
        return
    was_cut_short = any(each.is_open for each in plan.installations) or not plan.is_surveyed
    was_cancelled = bool(build.cancelled_by) and was_cut_short
    for each in plan.in_stage("waiting", "building"):
        each.stage = "cancelled"
    verdict = _verdict(plan)
    is_uploaded = verdict == "SUCCESS" and not plan.test_only and has_bucket(config)
    artefacts = (_artefact_name(config, build),) if is_uploaded else ()
    is_drawn = config.profiling.plots != "off" and bool(time_line.bars(plan))
    report = Report(
        verdict,
        Ending.CANCELLED if was_cancelled else None,
        artefacts=artefacts,
        easyconfigs=tuple(
            EasyconfigUsage(e.easyconfig, e.end - e.start, e.cores, e.peak_bytes, "completed", "")
            for e in plan.in_stage("built")
        ),
        next_step=_next_step(build, plan, verdict, was_cancelled),
        charts=time_line.gantt(plan, build.submitted_at) if is_drawn else "",
        plot_wanted=is_drawn and _draw(build, plan) and config.profiling.plots == "image",
    )
    if verdict == "FAILURE" and not (was_cancelled or plan.needs_admin):
        failed = [each.easyconfig for each in plan.in_stage("failed")]
        parts = dict.fromkeys(each.part for each in plan.failures)
        report = replace(report, reproduce=how_to_reproduce(build, failed))
        jobs = [each for each in map(bot.store.builds.get, parts) if each.job]
        report = replace(report, log_wanted=pack_logs(bot, build, jobs))
    description = (
        f"<details><summary>{_SIGNS[verdict]} {verdict}</summary>"
        f"{prose(counts(plan) or 'Nothing was built')}.</details>"
    )
    values = {
        "comment_description": description,
        "status": verdict,
        "artefacts": "".join(artefacts),
    }
    with contextlib.suppress(OSError):  # the directory may be gone
        safe_files.write(build.files.result, ini_text({"RESULT": values}).encode())
    with bot.store.builds.edit(build.id) as build:
        build.state, build.plan, build.report = State.FINISHED, plan, report
        build.over_since = at = max([time.time(), *(row.at for row in build.rows)])
        build.add_row("finished", f"cancelled; {description}" if was_cancelled else description, at)
        build.add_row(TEST_RESULT, "No tests ran besides EasyBuild's own.", at)
        bot.show(build)
        bot.show_status(build)
    log.info("%s: reported as %s", build, report.ending or verdict)


def give_up(bot: Bot, build: Build, error: BotError) -> None:
    """After a fault of the bot's own, so that no job is left behind."""
    with bot.store.builds.edit(build.id) as build:
        assert build.plan
        parts = map(bot.store.builds.get, build.plan.open_parts)
        cancel_builds(bot, parts, by=bot.config().github.app_name, because="the bot failed")
        build.plan.problem, build.plan.open_parts = f"{error.message} {error.hint}".rstrip(". "), []
        build.refusal, build.explanation = str(error), explain(bot.config(), error)
    finish(bot, build)


def has_bucket(config: Config) -> bool:
    settings = config.deploycfg
    return bool(settings.bucket_name or settings.endpoint_url or settings.artefact_upload_script)


def _end_without_job(bot: Bot, build: Build) -> None:
    if build.explanation:
        refuse(bot, build, BotError(build.refusal), build.explanation)
        return
    with bot.store.builds.edit(build.id) as build:
        build.state = State.NOT_SUBMITTED
        bot.show_status(build)


def _verdict(plan: Plan) -> Verdict:
    if plan.problem or not plan.is_surveyed or not all(e.is_staged for e in plan.installations):
        return "FAILURE"
    return "SUCCESS" if plan.installations else "UNKNOWN"


def _next_step(build: Build, plan: Plan, verdict: Verdict, was_cancelled: bool) -> str:
    if verdict == "SUCCESS":
        return "" if plan.test_only else "The label `bot:deploy` installs it."
    if verdict == "UNKNOWN":
        return "To build an entry again, give it the option `rebuild: true`."
    is_kept = any(each.is_staged for each in plan.installations)
    what = "only what failed or changed" if is_kept else "it again"
    again = f"`{command_for(build.target, 'retry')}` builds {what}."
    if plan.needs_admin:
        return f"After that, {again}"
    is_no_fault = plan.failures and all(f.was_killed or f.kind in _NO_FAULT for f in plan.failures)
    return (
        again
        if was_cancelled or plan.problem or is_no_fault
        else f"After you have pushed a fix, {again}"
    )


def _artefact_name(config: Config, build: Build) -> str:
    target, node = build.target, config.node_types.get(build.target.node_type)
    version = read_repositories(config).settings(target.repo_id).get("repo_version")
    platform = [target.arch, *(["accel", target.accelerator] if target.accelerator else [])]
    words = [
        "eessi",
        version or target.repo_id,
        "software",
        node.os if node else "linux",
        *platform,
    ]
    return f"{'-'.join(words).replace('/', '-')}-{int(time.time())}.tar.gz"


def _draw(build: Build, plan: Plan) -> bool:
    """One picture for all, since each costs writes."""
    title = f"Job {build.job_name}: {build.target}"
    try:
        png = call_in_child(time_line.png, plan, build.submitted_at, title)
        safe_files.write(build.files.plot, png)
    except (BotError, OSError) as error:
        log.warning("%s: its time line could not be drawn: %s", build, error)
        return False
    return True
