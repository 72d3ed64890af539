"""`GET /metrics` for Prometheus. It is read from the store, so it covers both halves of the bot."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import get_args

from flask import Blueprint, Response
from prometheus_client import generate_latest
from prometheus_client.core import (
    CollectorRegistry,
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from tasks.site.targets import native_targets
from tools.common import meters
from tools.common.errors import BotError
from tools.config.model import Config
from tools.model import JobState, Result, StackState
from tools.store import stack_queries
from tools.store.store import Store

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_LATENCIES = {
    "webhook_seconds": "Verifying, storing and answering a webhook.",
    "event_seconds": "From an event's receipt until it has been handled.",
    "comment_to_sbatch_seconds": "From a build command's comment until Slurm has its job.",
    "job_end_to_result_seconds": "From a job's end until its result is on the pull request.",
}
# Shown from the start, since Prometheus sees no increase in a series' first value.
_SLURM_COMMANDS = ("sbatch", "squeue", "sacct", "scontrol", "scancel")

Stored = Mapping[meters.Key, float]


def blueprint(config: Callable[[], Config], store: Store) -> Blueprint:
    registry = CollectorRegistry()
    registry.register(_StoreCollector(config, store))
    routes = Blueprint("metrics", __name__)

    @routes.get("/metrics")
    def metrics() -> Response:
        try:
            return Response(generate_latest(registry), content_type=_CONTENT_TYPE)
        except BotError as error:
            return Response(f"{error}\n", 503, mimetype="text/plain")

    return routes


class _StoreCollector(Collector):
    def __init__(self, config: Callable[[], Config], store: Store) -> None:
        self._config, self._store = config, store

    def collect(self) -> Iterator[Metric]:
        yield from _present_state(self._store, self._config().deploycfg.require_tests)
        yield from _stacks(self._store, self._config())
        stored = self._store.metrics.meters()
        yield from _outside_systems(stored)
        for name, meaning in _LATENCIES.items():
            yield _histogram(name, meaning, stored)


def _present_state(store: Store, require_tests: bool) -> Iterator[Metric]:
    figures = store.metrics
    oldest = figures.oldest_waiting_event()
    age_s = max(0, time.time() - oldest) if oldest else 0
    yield _gauge("inbox_waiting", "Events that are still to be handled.", store.inbox.waiting())
    yield _gauge("inbox_oldest_seconds", "The age of the oldest of them.", age_s)
    yield _gauge("inbox_failed", "Events that were set aside.", figures.failed_events())
    yield _gauge(
        "outbox_waiting", "Updates that wait to be sent to the forge.", store.outbox.waiting()
    )
    yield _gauge("paused", "1 while submissions are paused.", store.pause.get() is not None)
    builds = GaugeMetricFamily("eessi_bot_builds", "Builds by result.", labels=["state"])
    for result, count in store.listings.counts(require_tests, *Result).items():
        builds.add_metric([result.value], count)
    yield builds
    jobs = GaugeMetricFamily("eessi_bot_jobs", "Jobs by state.", labels=["state"])
    for state in JobState:
        jobs.add_metric([state.value], figures.jobs_in(state))
    yield jobs


def _stacks(store: Store, config: Config) -> Iterator[Metric]:
    failed = store.metrics.failed_follow_ups()
    yield _gauge("after_install_failed", "Builds whose `after_install` has failed.", failed)
    try:
        targets = native_targets(config, config.node_types)
    except BotError:  # a mistake in repos.cfg must not take the other metrics away
        return
    labels = ["repo", "branch", "target", "repo_id"]
    modules = GaugeMetricFamily(
        "eessi_bot_stack_modules", "The rows of `stack status`.", labels=[*labels, "state"]
    )
    compared = GaugeMetricFamily(
        "eessi_bot_stack_compared_timestamp_seconds",
        "When the target was last compared with the branch.",
        labels=labels,
    )
    for view in stack_queries.views_of(store.stack_views.all(), targets):
        values = [view.origin.repo, view.origin.branch, view.target.node_type, view.target.repo_id]
        counts = stack_queries.counts(store.database, view)
        for state in get_args(StackState):
            modules.add_metric([*values, state], counts.get(state, 0))
        compared.add_metric(values, view.at)
    yield from (modules, compared)


def _outside_systems(stored: Stored) -> Iterator[Metric]:
    errors = CounterMetricFamily(
        "eessi_bot_slurm_errors", "Calls of Slurm's commands that failed.", labels=["command"]
    )
    counted = dict.fromkeys(_SLURM_COMMANDS, 0.0) | _by_label(stored, "slurm_errors", "command")
    for command, value in counted.items():
        errors.add_metric([command], value)
    yield errors
    remaining = GaugeMetricFamily(
        "eessi_bot_forge_rate_limit_remaining",
        "Requests left, by the forge's last answer.",
        labels=["owner"],
    )
    for owner, value in _by_label(stored, "rate_limit_remaining", "owner").items():
        remaining.add_metric([owner], value)
    yield remaining
    writes, behind = (stored.get(meters.key(name), 0) for name in ("forge_writes", "forge_behind"))
    yield _gauge("forge_writes_last_hour", "Writes that count against the rate limit.", writes)
    yield _gauge("outbox_behind", "1 while the rate limit holds posts back.", behind)
    yield _gauge(
        "last_slurm_poll_timestamp_seconds",
        "When a poll last covered every live job.",
        stored.get(meters.key("slurm_polled_at"), 0),
    )


def _histogram(name: str, meaning: str, stored: Stored) -> Metric:
    counts = (stored.get(meters.key(name, le=str(bound)), 0) for bound in meters.BUCKETS_S)
    buckets = zip(map(floatToGoString, meters.BUCKETS_S), accumulate(counts), strict=True)
    total_s = stored.get(meters.key(f"{name}_sum"), 0)
    return HistogramMetricFamily(f"eessi_bot_{name}", meaning, list(buckets), total_s)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"eessi_bot_{name}", meaning, value)


def _by_label(stored: Stored, name: str, label: str) -> dict[str, float]:
    return {json.loads(key[1])[label]: value for key, value in stored.items() if key[0] == name}
