"""Make the report of each job that has ended: its verdict, its cause, its efficiency, its plots."""

import logging
import re
import time
from dataclasses import replace

from tasks.bot import Bot
from tools import job_links, safe_files, units
from tools.accounting.record import JobRecord
from tools.errors import BotError
from tools.isolated import call_in_child
from tools.profile.digest import Digest, digest
from tools.profile.model import Granted, Profile
from tools.render import status_table
from tools.result_file import Result, read_result
from tools.slurm.options import requested
from tools.slurm.states import is_final
from tools.store.model import Build, Ending, Report, State, Verdict

log = logging.getLogger(__name__)

_MERGE_JOB_WAIT_S = 900
_LOG_TAIL_BYTES = units.MIB
# Two of them, and the rest of the comment, must fit the forge's limit.
_MAX_DESCRIPTION = 24_000
_ENDINGS = {
    "OUT_OF_MEMORY": Ending.OUT_OF_MEMORY,
    "TIMEOUT": Ending.TIME_LIMIT,
    "NODE_FAIL": Ending.NODE_FAILURE,
    "BOOT_FAIL": Ending.NODE_FAILURE,
    "CANCELLED": Ending.CANCELLED,
    "PREEMPTED": Ending.PREEMPTED,
    "DEADLINE": Ending.DEADLINE,
}
# Without cgroups, and at times with them, only the job's output tells.
_OUT_OF_MEMORY = re.compile(
    r"^(slurmstepd\S*|srun:|\[[\dT:.-]+\]) error: "
    r".*(Exceeded (job|step) memory limit|oom[-_]kill event)",
    re.MULTILINE,
)


def report_next(bot: Bot) -> bool:
    """Report one job; False if none is due."""
    build = bot.store.builds.next_due(State.ENDED)
    if build is None:
        return False
    if _awaits_merge_job(build):
        with bot.store.builds.edit(build.id) as build:
            build.not_before = time.time() + 2
        return True
    # A job that never ran has no results, whatever files the pull request brought along.
    result = read_result(build.files.result) if _has_run(build) else None
    test = read_result(build.files.test) if _has_run(build) else None
    try:
        report = _report(bot, build, result, test)
    except Exception:
        log.exception("%s: its report could not be made", build)
        note = "The bot failed to measure this job. An admin will find the cause in its log."
        report = Report(result.verdict if result else "UNKNOWN", notes=(note,))
    config = bot.config()
    try:
        job_links.list_as_finished(config.job_manager.job_ids_dir, build)
    except OSError as error:
        log.warning("%s: its link could not be moved: %s", build, error)
    words = config.finished_job_comments
    finished = _description(result, words.job_result_unknown_fmt, build.files.result.name)
    tested = _description(test, words.job_test_unknown_fmt, build.files.test.name)
    with bot.store.builds.edit(build.id) as build:
        build.state, build.report = State.FINISHED, report
        build.add_row("finished", f"{report.ending}; {finished}" if report.ending else finished)
        build.add_row("test result", tested)
        bot.show(build)
        bot.show_status(build)
    log.info("%s: reported as %s", build, report.ending or report.verdict)
    return True


def _has_run(build: Build) -> bool:
    record = build.record
    return record is None or not is_final(record.state) or bool(record.node_list)


def _awaits_merge_job(build: Build) -> bool:
    waited_s = time.time() - (build.over_since or 0)
    return (
        bool(build.merge_job) and waited_s < _MERGE_JOB_WAIT_S and not build.files.merged.exists()
    )


def _report(bot: Bot, build: Build, result: Result | None, test: Result | None) -> Report:
    record = _completed(build)
    verdict = _verdict(result, record)
    ending = _ending(build, record, verdict)
    if ending and verdict == "UNKNOWN":
        verdict = "FAILURE"
    measured, note = _measure(bot, build, record, ending)
    plots = bot.config().profiling.plots
    charts = measured.charts if measured and plots != "off" else ""
    notes = [note]
    if build.requeues:
        notes.append(
            f"It was requeued {units.count(build.requeues, 'time')}; this is the last run."
        )
    return Report(
        verdict=verdict,
        ending=ending,
        usage=_corrected(record, measured.profile, ending) if measured else record,
        test_verdict=test.verdict if test else None,
        artefacts=result.artefacts if result else (),
        charts=charts,
        plot_wanted=bool(charts) and plots == "image",
        notes=tuple(filter(None, notes)),
    )


def _completed(build: Build) -> JobRecord:
    """The scheduler's record. Without accounting it has gaps, which the job's own files fill."""
    record = build.record or JobRecord(build.files.job_id)
    if not is_final(record.state):
        started, status = _number_in(build, "started"), _number_in(build, "done")
        has_ended = started is not None and status is not None
        elapsed_s = (
            max(0, int(build.files.done.lstat().st_mtime) - (started or 0)) if has_ended else None
        )
        record = replace(record, state=None, exit_status=status, elapsed_s=elapsed_s)
    asked = requested(build.options)
    return replace(
        record,
        cpus=record.cpus or asked.cpus,
        gpus=record.gpus or asked.gpus,
        memory_bytes=record.memory_bytes or asked.memory_bytes,
    )


def _number_in(build: Build, marker: str) -> int | None:
    content = (safe_files.read_whole(getattr(build.files, marker), 20) or b"").strip()
    return int(content) if content.isdigit() else None


def _verdict(result: Result | None, record: JobRecord) -> Verdict:
    if result and result.verdict != "UNKNOWN":
        return result.verdict
    return "FAILURE" if record.exit_status or record.exit_signal else "UNKNOWN"


def _ending(build: Build, record: JobRecord, verdict: Verdict) -> Ending | None:
    ending = _ENDINGS.get(record.state or "")
    if build.cancelled_by and record.state in (None, "CANCELLED"):
        return Ending.CANCELLED
    # A build that succeeded in a job that ran to its end has got over any such kill.
    got_over_it = verdict == "SUCCESS" and record.state == "COMPLETED"
    if ending in (None, Ending.CANCELLED) and not got_over_it:
        output = safe_files.read_tail(build.log_file("error"), _LOG_TAIL_BYTES)
        if record.step_out_of_memory or _OUT_OF_MEMORY.search(output):
            return Ending.OUT_OF_MEMORY
    return ending


def _measure(
    bot: Bot, build: Build, record: JobRecord, ending: Ending | None
) -> tuple[Digest | None, str]:
    """The profile, and a note on where the figures come from. A failure here is only a note."""
    if not _has_run(build):
        return None, ""
    if build.profiler == "off":
        return None, "Profiling was off, so a peak may have been missed."
    if build.profiler in ("slurm", "both") and build.job and not build.merge_job:
        try:
            bot.scheduler.merge_profile(build.job, build.files.hdf5)
        except (BotError, OSError) as error:
            log.warning("%s: Slurm's profile could not be merged: %s", build, error)
    # The sampler sees only the first node.
    slurm_first = build.profiler == "slurm" or (record.nodes or 1) > 1
    granted = Granted(record.cpus, record.memory_bytes)
    title = f"Job {build.files.job_id}: {build.target}"
    try:
        stopped_by = ending.value if ending else None
        measured = call_in_child(digest, build.files, slurm_first, granted, title, stopped_by)
    except (BotError, OSError) as error:
        log.warning("%s: its profile could not be read: %s", build, error)
        return None, "There are no plots, since the job's profile could not be read."
    is_brief = (record.elapsed_s or 0) < 3 * bot.config().profiling.interval
    if measured is None and not is_brief:
        return None, "There are no plots, since the job left no profile."
    if measured is None or measured.profile.too_short:
        return Digest(Profile("sampler", 0, ())), "The job was too short to be sampled."
    profiler = "Slurm" if measured.profile.source == "slurm" else "the bot's sampler"
    return measured, f"Profiled by {profiler}."


def _corrected(record: JobRecord, profile: Profile, ending: Ending | None) -> JobRecord:
    if profile.too_short:
        return replace(record, cpu_used_s=None, peak_memory_bytes=None, max_rss_bytes=None)
    elapsed_s = record.elapsed_s or round(profile.duration_s)
    cpu_used_s = record.cpu_used_s
    # Accounting loses the time of a killed job's children.
    if ending or record.exit_signal or not cpu_used_s:
        cpu_used_s = max(cpu_used_s or 0, profile.cpu_seconds)
    gpu_used_s = record.gpu_used_s
    if profile.gpu_busy is not None and record.gpus:
        gpu_used_s = profile.gpu_busy * record.gpus * elapsed_s
    return replace(
        record,
        elapsed_s=elapsed_s,
        cpu_used_s=cpu_used_s,
        peak_memory_bytes=max(record.peak_memory_bytes or 0, profile.peak_rss_bytes),
        gpu_used_s=gpu_used_s,
        gpu_memory_bytes=profile.peak_gpu_memory_bytes or record.gpu_memory_bytes,
    )


def _description(result: Result | None, unknown: str, filename: str) -> str:
    if result is None:
        return unknown.format(filename=filename)
    if len(status_table.cell(result.description)) > _MAX_DESCRIPTION:
        return f"{result.verdict}; the description in `{filename}` is too long to show"
    return result.description or result.verdict
