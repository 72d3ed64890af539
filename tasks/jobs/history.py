"""Copy our finished jobs into the history, and other jobs too if the site wants them."""

import logging
import time
from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot
from tools.common.errors import BotError
from tools.common.isolated import call_in_child_within
from tools.config.model import HISTORY_FILE
from tools.history import collect
from tools.history.store import HistoryJob, HistoryStore
from tools.model import Build, Job, PullRef
from tools.slurm.client import Client
from tools.slurm.record import OUTCOMES

log = logging.getLogger(__name__)

_REST_AFTER_ERROR_S = 60
# What is left by then is the next run's.
_COLLECT_TIMEOUT_S = 1800


class Historian:
    """Its troubles are logged, but they don't make the bot unhealthy: no build depends on it."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._path = bot.store.directory / HISTORY_FILE
        self._rest_until = self._collect_at = 0.0

    def step(self) -> bool:
        if time.monotonic() < self._rest_until:
            return False
        try:
            return self._record_next_job() or self._collect_if_due()
        except BotError as error:
            log.warning("the history is behind: %s", error)
            self._rest_until = time.monotonic() + _REST_AFTER_ERROR_S
            return False

    def _record_next_job(self) -> bool:
        job = self._bot.store.jobs.next_for_history()
        if job is None:
            return False
        # Adding it again, after a crash just before the mark, changes nothing.
        if entry := _entry(self._bot.store.builds.get(job.build_id), job):
            with HistoryStore(self._path, create=True) as history:
                history.add_build(entry)
        self._bot.store.jobs.mark_in_history(job.id)
        return True

    def _collect_if_due(self) -> bool:
        config = self._bot.config()
        wanted = config.history
        if wanted.collect == "off" or time.monotonic() < self._collect_at:
            return False
        self._collect_at = time.monotonic() + wanted.collect_interval
        options = collect.selection(wanted.collect == "all", clusters=wanted.clusters)
        # Parsing a busy day here would hold the interpreter's lock against the other workers.
        if problem := call_in_child_within(
            _COLLECT_TIMEOUT_S, _collect, self._path, options, config.slurm
        ):
            log.warning("collecting jobs for the history: %s", problem)
        return False


def _collect(path: Path, options: list[str], slurm: Client) -> str:
    """What went wrong, if anything."""
    problems: list[str] = []
    try:
        with HistoryStore(path, create=True) as history:
            collect.collect(
                history, slurm, options, on_problem=lambda _, what: problems.append(what)
            )
    except BotError as error:
        return str(error)
    return f"{len(problems)} of sacct's lines can't be read: {problems[0]}" if problems else ""


def _entry(build: Build, job: Job) -> HistoryJob | None:
    """None for a job that the original bot had finished, of which nothing was measured."""
    record = (job.report and job.report.usage) or job.record
    if record is None:
        return None
    built = [each.easyconfig for each in job.report.easyconfigs] if job.report else []
    if job.report and (ending := job.report.ending):
        record = replace(record, found_outcome=str(ending))
    elif job.report and record.state == "OUT_OF_MEMORY":  # it got through all the same
        record = replace(record, found_outcome=OUTCOMES["COMPLETED"])
    return HistoryJob(
        replace(record, submit=record.submit or int(job.times.sbatch or build.created_at)),
        repository=build.origin.repo,
        pr=build.origin.number if isinstance(build.origin, PullRef) else None,
        node_type=build.target.node_type,
        easyconfigs=() if job.work.only_surveys else tuple(job.work.named or built),
        directory=job.directory,
    )
