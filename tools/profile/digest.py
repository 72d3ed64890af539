"""From a job's profile file to all that its report needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.common import safe_files
from tools.model import EasyconfigUsage, JobFiles
from tools.profile import mermaid, phases, plot
from tools.profile.hdf5 import read_hdf5
from tools.profile.model import Granted, Profile
from tools.profile.phases import Position, SerialStretch
from tools.profile.samples_file import read_samples

_KEPT_POINTS = 200


@dataclass(frozen=True)
class Digest:
    profile: Profile
    charts: str = ""
    easyconfigs: tuple[EasyconfigUsage, ...] = ()
    position: Position | None = None
    serial: SerialStretch | None = None


def digest(
    files: JobFiles,
    slurm_first: bool,
    granted: Granted,
    title: str,
    ending: str | None,
    plot_path: Path | None = None,
) -> Digest | None:
    """Also leaves the plot, by default in the job directory. None if there is no profile.

    The job may still be running.
    """
    profile = best_profile(files.samples, files.hdf5, slurm_first)
    if profile is None:
        return None
    if not profile.too_short:
        safe_files.write(plot_path or files.plot, plot.png(profile, granted, title, ending))
    return Digest(
        profile.thinned(_KEPT_POINTS),
        mermaid.charts(profile, granted),
        tuple(phases.by_easyconfig(profile)),
        phases.last_position(profile),
        phases.longest_serial_stretch(profile),
    )


def side_by_side(samples: Sequence[Path]) -> tuple[EasyconfigUsage, ...]:
    """Of easyconfigs that shared a job, and had a sampler each."""
    profiles = filter(None, map(read_samples, samples))
    return tuple(each for profile in profiles for each in phases.by_easyconfig(profile))


def best_profile(samples: Path, hdf5: Path, slurm_first: bool) -> Profile | None:
    ours = read_samples(samples)
    if ours and not ours.samples and not ours.marks:
        ours = None
    if ours and not ours.too_short and not slurm_first:
        return ours
    slurms = read_hdf5(hdf5)
    if ours is None or slurms is None:
        return ours or slurms
    return ours if slurms.too_short else slurms.with_marks_of(ours)
