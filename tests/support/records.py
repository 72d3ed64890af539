"""Builds that are put straight into a store."""

import time
from dataclasses import fields
from pathlib import Path

from tools.model import Build, Job, JobState, PullRef, Report, Result, Target

_OF_JOB = {each.name for each in fields(Job)} - {"directory", "cancel"}


def add_build(store, top=Path("/jobs"), origin=None, target=None, source=None, **named):
    """Each of `named` goes to its job if that has such a field. Returns the job."""
    origin, target = origin or PullRef("o/r", 1), target or Target("zen4", "default", "x")
    of_job = {name: named.pop(name) for name in _OF_JOB & named.keys()}
    report, state = of_job.pop("report", None), of_job.pop("state", JobState.QUEUED)
    directory = (
        top / origin.directory_name / "event_1" / (of_job["ref"].id if of_job.get("ref") else "run")
    )
    build = Build(
        origin, "alice", target, directory, source, is_running=state == "running", **named
    )
    job = Job(directory, state=JobState.ENDED if report else state, **of_job)
    if state is JobState.NOT_SUBMITTED:
        build.report = Report(Result.NOT_SUBMITTED, time.time(), job.problem)
    store.builds.add(build, job)
    return finish(store, job, report) if report else job


def finish(store, job, report):
    """A job that has ended, and its build."""
    with store.jobs.edit(job.id) as job:
        job.state, job.report = JobState.FINISHED, report
        job.times.ended = job.times.ended or (report.usage and report.usage.end) or time.time()
    with store.builds.edit(job.build_id) as build:
        build.report = Report.of_job(job, skips_tests=False)
    return job
