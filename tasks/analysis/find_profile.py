"""Find the profile of any job."""

import logging
import os
import tempfile
from pathlib import Path

from tools.common.errors import BotError
from tools.model import JobFiles
from tools.profile.model import Profile
from tools.profile.sources import best_profile
from tools.runs.profile import profile_of_tasks
from tools.slurm.client import Client
from tools.slurm.record import JobRecord

log = logging.getLogger(__name__)

_CLOCK_MARGIN_S = 300


def profile_of(record: JobRecord, cluster: str, asks_slurm: bool = True) -> Profile | None:
    """From the bot's files in the work directory, else Slurm's own. It changes neither."""
    if record.start is None:
        return None
    if of_tasks := _of_attempt(record, profile_of_tasks(record)):
        return of_tasks
    # The sampler sees only the first node.
    slurm_first = (record.nodes or 1) > 1
    files = JobFiles(Path(record.work_dir or os.devnull), record.job_id_raw or record.job_id)
    found = _of_attempt(record, best_profile(files.samples, files.hdf5, slurm_first))
    is_enough = found and (found.source == "slurm" or not (slurm_first or found.too_short))
    if is_enough or not asks_slurm:
        return found
    with tempfile.TemporaryDirectory() as scratch:
        merged = Path(scratch, "merged.h5")
        try:
            if "hdf5" in Client().settings(cluster).get("AcctGatherProfileType", ""):
                # `-S` keeps the files of the nodes.
                owner = [f"--user={record.user}"] if record.user else []
                Client().merge_profile(files.job_id, merged, "-S", *owner)
        except BotError as error:
            log.info("job %s: Slurm's profile could not be merged: %s", record.job_id, error)
        return _of_attempt(record, best_profile(files.samples, merged, slurm_first)) or found


def _of_attempt(record: JobRecord, profile: Profile | None) -> Profile | None:
    """Files are named by the id alone, which another cluster or an older job may have too."""
    if profile is None or not profile.samples:
        return profile
    earliest, latest = (record.start or 0) - _CLOCK_MARGIN_S, record.end or float("inf")
    return profile if earliest <= profile.started_at <= latest + _CLOCK_MARGIN_S else None
