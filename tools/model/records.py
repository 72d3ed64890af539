"""What it takes to show one build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tools.model.amounts import Amounts
from tools.model.build import Build
from tools.model.installation import Installation, Stage
from tools.model.job import Job


@dataclass(frozen=True)
class Records:
    build: Build
    # Its first. People and other bots know the build by that one's id.
    job: Job
    # One of its unfinished jobs that hangs, needs an admin, or waits until Slurm takes it.
    held_up: Job | None = None
    counts: Mapping[Stage, int] = field(default_factory=dict)
    # As many as were asked for: what failed, what is being built, and then the longest.
    installations: Sequence[Installation] = ()
    is_testing: bool = False
    # Of the jobs that have been reported.
    amounts: Amounts = Amounts()
