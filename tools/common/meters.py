"""What this process has counted and timed since it was last added to the store.

Like logging, it is there for any module. Only the store's sums are shown, so they cover every
process and outlast a restart.
"""

import json
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

BUCKETS_S = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600, math.inf)

# A name, and its labels as JSON.
Key = tuple[str, str]

_lock = threading.Lock()
_added: dict[Key, float] = defaultdict(float)
_latest: dict[Key, float] = {}


def key(name: str, **labels: str) -> Key:
    return name, json.dumps(labels, sort_keys=True)


def count(name: str, /, **labels: str) -> None:
    with _lock:
        _added[key(name, **labels)] += 1


def gauge(name: str, value: float, /, **labels: str) -> None:
    with _lock:
        _latest[key(name, **labels)] = value


def latency(name: str, seconds: float) -> None:
    # Its start may be on another host's clock.
    seconds = max(seconds, 0)
    bucket = next(bound for bound in BUCKETS_S if seconds <= bound)
    with _lock:
        _added[key(name, le=str(bucket))] += 1
        _added[key(f"{name}_sum")] += seconds


@contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.monotonic()
    try:
        yield
    finally:
        latency(name, time.monotonic() - began)


@contextmanager
def taken() -> Iterator[tuple[dict[Key, float], dict[Key, float]]]:
    """The amounts to add and the values to set. If the block fails, they are kept for the next."""
    with _lock:
        added, latest = dict(_added), dict(_latest)
        _added.clear()
        _latest.clear()
    try:
        yield added, latest
    except BaseException:
        with _lock:
            for each, amount in added.items():
                _added[each] += amount
            _latest.update(latest | _latest)
        raise
