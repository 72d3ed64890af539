"""Share a job's waste among its software, so that the shares add up to the job's own figures."""

from collections.abc import Sequence
from typing import NamedTuple

from tools.easybuild.software import software_of
from tools.model import EasyconfigUsage, Job, amounts_of

SURVEY, TESTS, NO_EASYCONFIG = "(finding what is missing)", "(tests)", "(no easyconfig)"


class Share(NamedTuple):
    software: str
    idle_core_s: float
    unused_byte_s: float
    lost_core_s: float


def waste_of(job: Job) -> list[Share]:
    whole = amounts_of(job)
    if not (job.report and job.report.usage and whole.core_s):
        return []
    # Without EasyBuild's marks in its output, all that it was asked for have equal shares.
    used = job.report.easyconfigs or [
        EasyconfigUsage(name, 1, None, None, "unfinished", "") for name in job.work.easyconfigs
    ]
    if not used:
        name = SURVEY if job.work.surveys else TESTS if job.work.tests else NO_EASYCONFIG
        return [Share(name, whole.idle_core_s, whole.unused_byte_s, whole.lost_core_s)]
    # Easyconfigs that were built side by side have held the same cores at the same time.
    held = _split(whole.core_s, [each.duration_s for each in used])
    busy = [(each.cores or 0) * each.duration_s for each in used]
    granted = job.report.usage.memory_bytes or 0
    columns = (
        _split(whole.idle_core_s, [mine - worked for mine, worked in zip(held, busy, strict=True)]),
        _split(
            whole.unused_byte_s, [(granted - (e.peak_rss_bytes or 0)) * e.duration_s for e in used]
        ),
        _split(whole.lost_core_s, [e.duration_s * (e.outcome != "completed") for e in used]),
    )
    names = (software_of(job.work, each.easyconfig).name for each in used)
    return list(map(Share, names, *columns))


def _split(amount: float, weights: Sequence[float]) -> list[float]:
    """In equal parts if no weight is above zero."""
    weights = [max(0, each) for each in weights]
    total = sum(weights)
    return [amount * (each / total if total else 1 / len(weights)) for each in weights]
