"""The names of the files that belong to one job, inside its working directory."""

from dataclasses import dataclass
from pathlib import Path

from tools.common import safe_files
from tools.common.units import MIB


@dataclass(frozen=True)
class JobFiles:
    directory: Path
    job_id: str

    def _own(self, suffix: str) -> Path:
        return self.directory / f"_bot_job{self.job_id}.{suffix}"

    @property
    def output(self) -> Path:
        return self.directory / f"slurm-{self.job_id}.out"

    @property
    def metadata(self) -> Path:
        return self._own("metadata")

    @property
    def result(self) -> Path:
        return self._own("result")

    @property
    def test(self) -> Path:
        return self._own("test")

    @property
    def started(self) -> Path:
        return self._own("started")

    @property
    def done(self) -> Path:
        return self._own("done")

    @property
    def unconfined(self) -> Path:
        """Says why the scripts of `eessi-bot try` ran without a sandbox."""
        return self._own("unconfined")

    @property
    def refused(self) -> Path:
        """Says why there was no sandbox, so that the scripts did not run."""
        return self._own("refused")

    @property
    def kept_logs(self) -> Path:
        """A directory with the logs that confined scripts wrote outside the job directory."""
        return self._own("kept")

    @property
    def left(self) -> Path:
        """A packed build's step is over, with this exit status."""
        return self._own("left")

    @property
    def cancel(self) -> Path:
        """Tells a packed build's allocation to stop it."""
        return self._own("cancel")

    @property
    def snapshot(self) -> Path:
        """The directory as the job found it, from which it starts again after a requeue."""
        return self._own("snapshot")

    @property
    def logs(self) -> Path:
        """Lists the files that the latest attempt's output went to."""
        return self._own("logs")

    def earlier_log(self, attempt: int | str) -> Path:
        return self.directory / f"{self.output.name}.attempt{attempt}"

    @property
    def samples(self) -> Path:
        return self._own("profile.txt")

    @property
    def hdf5(self) -> Path:
        return self._own("profile.h5")

    @property
    def merged(self) -> Path:
        """Says that the job which merges Slurm's profile is done, with or without a result."""
        return self._own("profile.merged")

    @property
    def plot(self) -> Path:
        return self._own("png")

    @property
    def packed_logs(self) -> Path:
        return self._own("log.gz")

    def read_plot(self) -> bytes | None:
        return safe_files.read_whole(self.plot, 5 * MIB)
