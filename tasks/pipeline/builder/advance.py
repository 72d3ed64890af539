"""Move a graph on, whenever one of its parts has news. Each step starts from what is stored."""

import logging
import time
from dataclasses import replace
from functools import partial

from tasks import failures
from tasks.bot import Bot, Queue
from tasks.pipeline.builder import results
from tasks.pipeline.builder.finish import finish, give_up
from tasks.pipeline.builder.parts import add_part, max_jobs
from tasks.pipeline.builder.start import queue_wait_s
from tasks.pipeline.cancel import cancel_builds
from tasks.pipeline.progress import is_worth_an_edit
from tasks.pipeline.waiting import tell_of_wait
from tools.builder import grouping, staging
from tools.comments.header import header
from tools.comments.plan import progress_text
from tools.common.errors import TemporaryError
from tools.common.log_lines import about
from tools.easybuild.software import split
from tools.model import (
    BEFORE_QUEUE,
    TEST_RESULT,
    UNFINISHED,
    Build,
    Graph,
    Installation,
    Part,
    Plan,
    PlannedBuild,
    Progress,
    State,
)
from tools.sizing.policy import expected
from tools.slurm.options import requested

log = logging.getLogger(__name__)

# A job that builds several easyconfigs has news without a change of state.
_LOOK_GAP_S = 10
# On a shared file system, what a job has written may show here only later.
_FILES_SETTLE_S = 120
# It is stored, so never reword it.
_NOT_NEEDED = "a job that it needs did not succeed"


def graph_queue(bot: Bot) -> Queue:
    return Queue(lambda: bot.store.builds.due(State.IN_PARTS), partial(_work_on, bot))


def _work_on(bot: Bot, build_id: int) -> None:
    # First, so that news which comes meanwhile makes it due again.
    bot.store.builds.look_at(build_id, time.time() + _LOOK_GAP_S)
    build = bot.store.builds.get(build_id)
    try:
        with about(build):
            _advance(bot, build)
    except (TemporaryError, OSError) as error:
        failures.logged(f"{build}: will be looked at again", error)
    except Exception as error:
        give_up(bot, build, failures.logged(build, error))


def _advance(bot: Bot, build: Build) -> None:
    """Nothing else changes a plan, so it is worked on outside the store's lock."""
    plan = build.plan
    assert plan
    parts = [bot.store.builds.get(each) for each in plan.open_parts]
    for part in parts:
        _read(bot, build, plan, part)
    _block(plan)
    with bot.store.builds.edit(build.id) as build:
        build.plan, rows = plan, len(build.rows)
        _withdraw(bot, build, plan, parts)
        if not build.cancelled_by:
            _survey_again(bot, build, plan, parts)
            _add_parts(bot, build, plan, parts)
        _mirror(bot, build, plan, parts)
        _show_progress(bot, build, plan, parts, has_new_rows=len(build.rows) > rows)
    if not plan.open_parts:
        finish(bot, build)
    if any(part.directory == build.directory for part in parts):
        tell_of_wait(bot, build)


def _read(bot: Bot, build: Build, plan: Plan, part: Build) -> None:
    assert part.part
    is_over = part.state not in UNFINISHED
    if part.job:
        plan.jobs[part.job.id] = part.id
    if part.part.surveys and not plan.is_surveyed and (is_over or part.state is State.RUNNING):
        staging.read_survey(plan)
        _note_expectations(bot, build, plan)
        _block(plan)
        for each in plan.in_stage("waiting") if part.part.builds_all else ():
            each.part = part.id
    if part.state is State.RUNNING:
        results.follow(plan, part)
    # Slurm may have cancelled it because of an earlier part, whose end is still to be read.
    if not is_over or (not part.cancelled_by and set(part.part.after) & set(plan.open_parts)):
        return
    if part.succeeded and time.time() - (part.over_since or 0) < _FILES_SETTLE_S:
        ended = {name for name, e in results.follow(plan, part).items() if e.state != "building"}
        own = {each.easyconfig for each in plan.installations if each.part == part.id}
        if not plan.is_surveyed or own - ended:
            return
    has_run = bool(part.record and part.record.node_list)
    was_doomed = not has_run and bool(set(part.part.after) & set(plan.failed_parts))
    was_withdrawn = was_doomed or part.cancelled_because == _NOT_NEEDED or bool(build.cancelled_by)
    results.take_in(bot, plan, part, was_withdrawn=was_withdrawn)
    if part.part.surveys and (plan.problem or not plan.is_surveyed) and not part.part.retry:
        plan.problem = plan.problem or results.cause_of(part)
        # No log or plot would add anything to a refusal.
        plan.failures += [] if plan.needs_admin else [results.failure_of(part)]


def _note_expectations(bot: Bot, build: Build, plan: Plan) -> None:
    node_type, cores = build.target.node_type, requested(build.options).cpus or 1
    with bot.store.measurements.history() as history:
        for each in plan.installations:
            software = each.software or split(each.easyconfig)
            each.expected_s = expected(history, software, node_type, cores)[0]
    plan.queue_wait_s = queue_wait_s(bot, build)


def _block(plan: Plan) -> None:
    causes: dict[str, str] = {}
    for each in plan.installations:
        cause = next((causes[name] for name in each.needs if name in causes), "")
        if cause and each.stage in ("waiting", "blocked"):
            each.stage, each.problem = "blocked", cause
        if each.stage in ("failed", "blocked"):
            causes[each.easyconfig] = cause or (each.software or split(each.easyconfig)).name


def _is_hopeless(part: Build) -> bool:
    """Slurm would keep it in the queue for ever, and all that comes after it."""
    progress = part.progress
    is_for_dependency = part.pending_reason.startswith("Dependency")
    return bool(
        progress and progress.hopeless and not progress.needs_admin and not is_for_dependency
    )


def _withdraw(bot: Bot, build: Build, plan: Plan, parts: list[Build]) -> None:
    """Slurm would cancel some of these too, but only in its own time."""
    doomed, instance = set(plan.failed_parts), bot.config().github.app_name
    for part in parts:
        assert part.part
        if part.id not in plan.open_parts:
            continue
        if build.cancelled_by:
            by, because = build.cancelled_by, build.cancelled_because
        elif _is_hopeless(part):
            by, because = instance, "it could never start"
        elif doomed & set(part.part.after) and part.state in (*BEFORE_QUEUE, State.QUEUED):
            by, because = instance, _NOT_NEEDED
        else:
            continue
        doomed.add(part.id)
        if not part.cancelled_by:
            cancel_builds(bot, [part], by=by, because=because)
            part.cancelled_by = by


def _survey_again(bot: Bot, build: Build, plan: Plan, parts: list[Build]) -> None:
    for part in parts if not (plan.is_surveyed or plan.open_parts) else ():
        if part.part and part.part.retry:
            add_part(bot, build, replace(part.part, retry=None), part.graph, part.part.retry)


def _add_parts(bot: Bot, build: Build, plan: Plan, parts: list[Build]) -> None:
    most = max_jobs(bot)
    by_name = {each.easyconfig: each for each in plan.installations}
    free = [each for each in plan.in_stage("waiting") if not each.part]
    if not free or len(plan.open_parts) >= most:
        return
    withdrawn = {part.id for part in parts if part.cancelled_by}
    for group in _groups(plan, free, is_one_job=most == 1):
        names = {each.easyconfig for each in group}
        needed = [by_name[name] for each in group for name in each.needs if name not in names]
        after = {each.part for each in needed if not each.is_staged}
        if len(plan.open_parts) >= most or after & {0, *withdrawn}:
            continue
        part = Part(build.id, tuple(sorted(after)), is_parallel=most == 1 and len(group) > 1)
        builds = tuple(PlannedBuild(e.easyconfig, (), e.reason, e.software) for e in group)
        part_id = add_part(bot, build, part, Graph(builds, is_complete=True), group[0].attempt)
        for each in group:
            each.part = part_id


def _groups(plan: Plan, free: list[Installation], *, is_one_job: bool) -> list[list[Installation]]:
    """One that is tried again has a job of its own."""
    alone = [[each] for each in free if each.attempt]
    rest = {each.easyconfig: each for each in free if not each.attempt}
    if is_one_job:
        return [*alone, list(rest.values())] if rest else alone
    work = grouping.Work(
        {name: each.needs for name, each in rest.items()},
        {name: each.expected_s or grouping.GUESSED_S for name, each in rest.items()},
    )
    found = grouping.groups(work, plan.queue_wait_s)
    return [*alone, *([rest[name] for name in group] for group in found)]


def _mirror(bot: Bot, build: Build, plan: Plan, parts: list[Build]) -> None:
    """For the pull request and for other bots, the first job stands for the build."""
    first = next((part for part in parts if part.directory == build.directory), None)
    if first is None:
        return
    if first.job and first.state not in BEFORE_QUEUE:
        build.job, build.link, build.submitted_at = first.job, first.link, first.submitted_at
        build.header = build.header or header(bot.config(), build)
        build.rows = [row for row in first.rows if row.status not in ("finished", TEST_RESULT)]
    build.warnings += [each for each in first.warnings if each not in build.warnings]
    if first.state is State.NOT_SUBMITTED:
        build.refusal, build.explanation = first.refusal, first.explanation
    if first.waits_for:
        build.waits_for = first.waits_for


def _show_progress(
    bot: Bot, build: Build, plan: Plan, parts: list[Build], *, has_new_rows: bool
) -> None:
    live = [part for part in parts if part.id in plan.open_parts and not part.cancelled_by]
    told = (part.progress for part in live if part.progress)
    stuck = next((each for each in told if each.needs_admin or each.is_stalled), None)
    present = stuck or Progress(progress_text(plan, live), time.time())
    has_news = is_worth_an_edit(build, present, bot.config().job_manager.poll_interval)
    if plan.open_parts and (has_new_rows or has_news):
        build.progress = present
        bot.show(build)
