"""The rows that a build has in its comment's table. They are derived, and never read back.

A row is known by its time and its status, so those must stay the same once it has been shown.
"""

from collections.abc import Iterator

from tools.comments.easyconfigs import counted
from tools.comments.header import placeholders
from tools.comments.markdown import code, prose
from tools.comments.status_table import FINISHED, TEST_RESULT, Row, date
from tools.common import units
from tools.common.text import clipped
from tools.config.model import Config
from tools.model import PASSED, Deploy, Records, Report, Result


def rows_of(config: Config, records: Records) -> list[Row]:
    rows = sorted(_of_job(config, records), key=lambda row: row.at)
    if report := records.build.report:
        texts = _of_graph(records, report) if records.build.staging else _of_scripts(records)
        ends = zip((FINISHED, TEST_RESULT), texts, strict=True)
        rows += [Row(report.ended_at, status, text) for status, text in ends if text]
    return rows + [_of_deploy(records, each) for each in records.build.deploys]


def _of_job(config: Config, records: Records) -> Iterator[Row]:
    job, words = records.job, config.submitted_job_comments
    # The options of a job that was taken over are not known.
    is_delayed = bool(job.options) and all(option.name != "hold" for option in job.options)
    if job.times.queued:
        text = (
            words.awaits_release_delayed_begin_msg
            if is_delayed
            else words.awaits_release_hold_release_msg
        )
        yield Row(
            job.times.queued, "submitted", text.format(**placeholders(config, records.build, job))
        )
    if at := job.times.released:
        extra_info = f" (eligible from {date(at + config.begin_delay_s)})" if is_delayed else ""
        text = config.new_job_comments.awaits_launch.format(extra_info=extra_info)
        yield Row(at, "received" if is_delayed else "released", text)
    running = config.running_job_comments.running_job.format(job_id=job.name)
    requeued = "Slurm put the job back in the queue"
    # In this order, where a requeue and a start have the same time.
    yield from (Row(at, "running", running) for at in job.times.starts[:1])
    yield from (Row(at, "requeued", requeued) for at in job.times.requeues)
    yield from (Row(at, "running", running) for at in job.times.starts[1:])


def _of_scripts(records: Records) -> tuple[str, str]:
    report = records.job.report
    return (report.description, report.test_description) if report else ("", "")


def _of_graph(records: Records, report: Report) -> tuple[str, str]:
    """Other bots look for the words SUCCESS and FAILURE."""
    if not records.job.ref:
        return "", ""
    if report.ended_as is Result.COMPARED:
        return "The stack was compared with the branch.", ""
    verdict = "✅ SUCCESS" if report.ended_as in PASSED else "❌ FAILURE"
    details = prose(counted(records.counts) or "Nothing was built")
    finished = f"<details><summary>{verdict}</summary>{details}.</details>"
    lead = "cancelled; " if report.ended_as is Result.CANCELLED else ""
    return lead + finished, _of_tests(records, report)


def _of_tests(records: Records, report: Report) -> str:
    if not report.tested:
        is_skipped = records.build.overrides.skips_tests
        return "Skipped on request." if is_skipped else "No tests ran besides EasyBuild's own."
    verdict = "❌ FAILURE" if report.have_tests_failed else "✅ SUCCESS"
    if report.tested.description:
        return f"{verdict}<br>" * report.have_tests_failed + report.tested.description
    return verdict


def _of_deploy(records: Records, deploy: Deploy) -> Row:
    build, name = records.build, code(clipped(records.build.artefact or "*.tar.gz", 255))
    counts = records.counts
    done = counts.get("installed", 0) + counts.get("packed", 0) or sum(counts.values())
    modules = units.count(done, "module")
    installpath = code(str(build.staging and build.staging.installpath))
    status, failed, text = {
        "sources": ("sources kept", "sources not kept", "They are in the site's source path."),
        "install": ("installed", "not installed", f"{modules} in {installpath}."),
        "pack": ("packed", "not packed", f"{modules} in {name}, in the job's directory."),
        "upload": ("uploaded", "not uploaded", f"{name} arrived in the bucket."),
        "after_install": ("after install", "after install failed", "The site's command has run."),
        "rollback": ("rolled back", "", f"{code(deploy.module)}, by {code(deploy.by)}."),
    }[deploy.step]
    if deploy.problem:
        return Row(
            deploy.at, failed, f"{name}: " * (deploy.step == "upload") + prose(deploy.problem)
        )
    return Row(deploy.at, status, text)
