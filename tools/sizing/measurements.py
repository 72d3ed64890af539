"""What earlier builds used, arranged for the questions that the policy asks."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from tools.model import Software
from tools.model.cores import Slowdowns

BUILDS_PER_GROUP = 20
BUILDS_PER_SITE = 200
JOBS_PER_SITE = 100
# A build is in five groups, so this holds at least the 10,000 latest builds.
MAX_GROUPS = 50_000
# Page cache grows until the limit stops it, and the kernel frees it in batches.
_NEAR_LIMIT = 0.8
_ENOUGH_EXACT = 10


@dataclass(frozen=True, slots=True)
class Measurement:
    """One easyconfig in one job. If it did not finish, its numbers are lower bounds."""

    software: Software
    node_type: str
    cores: int | None
    peak_bytes: int | None
    duration_s: float
    finished: bool = True
    killed_for_memory: bool = False
    includes_page_cache: bool = False
    limit_bytes: int | None = None
    was_dependency: bool = False
    job: int = 0
    # Its peak counts each page once and includes shared memory, which other methods get wrong.
    is_exact: bool = False
    used_cores: float | None = None
    slowdowns: Slowdowns = ()
    # Sizing had taken some of the node type's cores away.
    had_fewer_cores: bool = False
    # Other easyconfigs were built beside it, so it had only a part of `cores`.
    shared_cores: bool = False

    @property
    def complete(self) -> bool:
        return self.finished and not self.killed_for_memory

    @property
    def filled_by_cache(self) -> bool:
        """The peak may be mostly page cache. All that it tells is that the limit was enough."""
        if not (self.includes_page_cache and self.peak_bytes and self.limit_bytes):
            return False
        return self.peak_bytes >= _NEAR_LIMIT * self.limit_bytes

    @property
    def reliable_peak(self) -> int | None:
        """The peak, if it says what the build needs."""
        return None if self.filled_by_cache else self.peak_bytes or None


class MeasurementIndex:
    """The latest builds of each easyconfig, each software and the site, oldest first.

    A `node_type` of None means any. Not safe to use from several threads at once.
    """

    def __init__(self, measurements: Iterable[Measurement] = ()) -> None:
        self._groups: OrderedDict[Hashable, list[Measurement]] = OrderedDict()
        self._site: dict[str | None, deque[Measurement]] = {}
        self._peaks: deque[int] = deque(maxlen=BUILDS_PER_SITE)
        self._exact_peaks: deque[int] = deque(maxlen=BUILDS_PER_SITE)
        self._dependency_s: OrderedDict[int, float] = OrderedDict()
        for measurement in measurements:
            self.add(measurement)

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(self, measurement: Measurement) -> None:
        """Learn from a build that is newer than all added before."""
        software = measurement.software
        self._add_to_group((software, measurement.node_type), measurement)
        for node_type in (measurement.node_type, None):
            self._add_to_group((*_release(software), node_type), measurement)
            self._add_to_group((software.name, node_type), measurement)
            if measurement.complete:
                if node_type not in self._site:
                    self._site[node_type] = deque(maxlen=BUILDS_PER_SITE)
                self._site[node_type].append(measurement)
        if measurement.complete and (peak := measurement.reliable_peak):
            self._peaks.append(peak)
            if measurement.is_exact:
                self._exact_peaks.append(peak)
        spent = measurement.duration_s if measurement.was_dependency else 0
        self._dependency_s[measurement.job] = self._dependency_s.get(measurement.job, 0) + spent
        if len(self._dependency_s) > JOBS_PER_SITE:
            self._dependency_s.popitem(last=False)

    def of_easyconfig(self, software: Software, node_type: str) -> Sequence[Measurement]:
        return self._groups.get((software, node_type), ())

    def of_version(self, software: Software, node_type: str | None) -> Sequence[Measurement]:
        """Builds of this version and suffix, with any toolchain."""
        return self._groups.get((*_release(software), node_type), ())

    def of_software(self, name: str, node_type: str | None) -> Sequence[Measurement]:
        return self._groups.get((name, node_type), ())

    def of_site(self, node_type: str | None) -> Sequence[Measurement]:
        """Finished builds of any software."""
        return self._site.get(node_type, ())

    def site_peaks(self) -> Sequence[int]:
        """The reliable peaks of finished builds of any software, on any node type."""
        return self._exact_peaks if len(self._exact_peaks) >= _ENOUGH_EXACT else self._peaks

    def dependency_times(self) -> Sequence[float]:
        """For each recent job, the seconds spent on what its pull request did not name."""
        return list(self._dependency_s.values())

    def _add_to_group(self, key: Hashable, measurement: Measurement) -> None:
        group = self._groups.setdefault(key, [])
        group.append(measurement)
        if len(group) > BUILDS_PER_GROUP:
            # A run of compile errors must not push out the builds that were measured.
            failed = [at for at, build in enumerate(group) if not build.complete]
            del group[failed[0] if len(failed) > BUILDS_PER_GROUP // 4 else 0]
        self._groups.move_to_end(key)
        if len(self._groups) > MAX_GROUPS:
            self._groups.popitem(last=False)


def without_outdated(builds: Sequence[Measurement]) -> list[Measurement]:
    """Leave out inexact memory measurements that are older than the latest exact one."""
    latest = max((each.job for each in builds if each.is_exact and each.peak_bytes), default=0)
    return [each for each in builds if each.is_exact or each.job >= latest]


def _release(software: Software) -> tuple[str, str, str]:
    return software.name, software.version, software.suffix
