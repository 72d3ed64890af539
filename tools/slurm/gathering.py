"""How a cluster measures its jobs, from `scontrol show config`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Gathering:
    # With cgroups, accounting keeps the CPU time of a killed job's children.
    uses_cgroups: bool = False
    includes_cache: bool = False
    # MaxRSS is the kernel's own peak, so no true figure is above it.
    is_kernel_peak: bool = False
    # Slurm adds up the RSS of a job's processes, and kills the job if that is above its limit.
    limits_summed_rss: bool = False
    # A job may not ask to be sampled more rarely than this.
    interval_s: int | None = None


UNKNOWN = Gathering(includes_cache=True)


def gathering_of(settings: Mapping[str, str]) -> Gathering:
    parameters = settings.get("JobAcctGatherParams", "").lower()
    interval = re.search(r"(?:^|task=)(\d+)", settings.get("JobAcctGatherFrequency", ""))
    interval_s = (int(interval[1]) or None) if interval else None
    if "cgroup" not in settings.get("JobAcctGatherType", ""):
        kills = "overmemorykill" in parameters and not re.search("usepss|noshare", parameters)
        return Gathering(limits_summed_rss=kills, interval_s=interval_s)
    version = tuple(map(int, re.findall(r"\d+", settings.get("SLURM_VERSION", "99"))[:2]))
    # With `autodetect` it is taken for version 2, which today's systems have.
    if "v1" in settings.get("CgroupPlugin", ""):
        has_cache = version >= (24, 11)
    else:
        has_cache = version >= (23, 11) and "no_file_cache" not in parameters
    return Gathering(True, has_cache, has_cache and version >= (24, 11), interval_s=interval_s)
