"""Read a job's profile from the better of its two files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.model import EasyconfigUsage
from tools.profile import phases
from tools.profile.hdf5 import read_hdf5
from tools.profile.model import Granted, Profile
from tools.profile.samples_file import read_samples


@dataclass(frozen=True)
class ProfileFiles:
    samples: Path
    hdf5: Path | None
    granted: Granted
    slurm_first: bool = False
    # The job was so brief that Slurm can't have more samples than the sampler has.
    is_brief: bool = False
    # Only this one's part of the job is wanted.
    easyconfig: str = ""

    def read(self) -> Profile | None:
        """The job may still be running."""
        # Reading Slurm's file takes a process of its own, and would be most of a brief job's cost.
        if self.hdf5 is None or (self.is_brief and not self.slurm_first):
            profile = read_samples(self.samples)
        else:
            profile = best_profile(self.samples, self.hdf5, self.slurm_first)
        return phases.part_for(profile, self.easyconfig) if profile and self.easyconfig else profile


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
