"""From a job's profile file to all that its report needs."""

from dataclasses import dataclass
from functools import partial

from tools import safe_files
from tools.job_files import JobFiles
from tools.profile import mermaid, plot
from tools.profile.hdf5 import read_hdf5
from tools.profile.model import Granted, Profile
from tools.profile.samples_file import read_samples

_KEPT_POINTS = 200


@dataclass(frozen=True)
class Digest:
    profile: Profile
    charts: str = ""


def digest(
    files: JobFiles, slurm_first: bool, granted: Granted, title: str, ending: str | None
) -> Digest | None:
    """Also leaves the plot in the job directory. None if there is no profile."""
    readers = [partial(read_samples, files.samples), partial(read_hdf5, files.hdf5)]
    first, second = reversed(readers) if slurm_first else readers
    profile = first()
    if profile is None or profile.too_short:
        profile = second() or profile
    if profile is None:
        return None
    if profile.too_short:
        return Digest(profile)
    safe_files.write(files.plot, plot.png(profile, granted, title, ending))
    return Digest(profile.thinned(_KEPT_POINTS), mermaid.charts(profile, granted))
