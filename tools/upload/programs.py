"""Run an upload or signing script, on the bot's host or in the repository's container."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.common import process, safe_files, trees
from tools.common.errors import BotError

# For tens of gigabytes on a slow line.
TIMEOUT_S = 4 * 3600


@dataclass(frozen=True)
class Container:
    runtime: tuple[str, ...]
    image: str
    cache_directory: str
    pull_directory: Path
    job_directory: Path

    def command(self, argv: Sequence[str | Path]) -> list[str | Path]:
        # A prefix in a bucket may start with a slash too.
        paths = [Path(word) for word in argv if Path(word).is_absolute() and Path(word).exists()]
        directories = {self.pull_directory, *(path.parent for path in paths)}
        directories |= {each.resolve() for each in directories}
        directories |= {path.resolve().parent for path in paths}
        binds = [word for each in sorted(directories - {Path("/")}) for word in ("--bind", each)]
        return [
            *self.runtime,
            "exec",
            "--contain",
            "--no-home",
            *map(str, binds),
            self.image,
            *argv,
        ]

    def prepare(self) -> dict[str, str]:
        """Make the runtime's scratch directory, and return its environment."""
        scratch = self.job_directory / "previous_tmp" / "upload_step"
        safe_files.make_directory(scratch.parent)
        trees.remove(scratch)
        scratch.mkdir()
        env = {**os.environ, "SINGULARITY_TMPDIR": str(scratch)}
        if self.cache_directory:
            env["SINGULARITY_CACHEDIR"] = os.path.expandvars(self.cache_directory)
        return env


def run_script(
    what: str, argv: Sequence[str | Path], cwd: Path, container: Container | None
) -> None:
    done = process.run(
        container.command(argv) if container else argv,
        cwd=cwd,
        env=container.prepare() if container else None,
        timeout_s=TIMEOUT_S,
    )
    if done.returncode:
        raise BotError(
            f"The {what} script failed with exit status {done.returncode}.",
            "An admin finds its output in the bot's log.",
            process.text(done.stdout + done.stderr),
        )
