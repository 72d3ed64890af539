"""A build: one target of one commit. It is what people ask for, and what they see."""

import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tools.model.installation import Staging
from tools.model.job import Cancel, Job
from tools.model.refs import Origin, PullRef, PullRequest
from tools.model.result import Report, Result


@dataclass(frozen=True)
class Target:
    """What is built, and on which kind of node."""

    node_type: str
    repo_id: str
    arch: str
    accelerator: str = ""
    node_arch: str = ""
    node_accelerator: str = ""
    # The node-side accelerator pattern as typed, which the hook gets.
    accelerator_pattern: str | None = None

    def __str__(self) -> str:
        return "/".join(filter(None, (self.arch, self.accelerator, self.repo_id)))


@dataclass(frozen=True)
class Source:
    """The commits that a job directory is made from. All of them are in the mirror."""

    head_sha: str
    base_sha: str
    base_branch: str
    # The tip of the base branch with the pull request's changes applied.
    tree: str
    origin_url: str

    def is_of(self, pull: PullRequest) -> bool:
        return (self.head_sha, self.base_branch) == (pull.head_sha, pull.base_branch)


@dataclass(frozen=True)
class Overrides:
    """What a command asks of its jobs, apart from the targets."""

    variables: tuple[str, ...] = ()
    submit_args: tuple[str, ...] = ()
    profile: bool | None = None
    pack: bool | None = None
    # Nothing that earlier builds have staged or downloaded for the same origin is used.
    is_fresh: bool = False

    @property
    def skips_tests(self) -> bool:
        settings = [each for each in self.variables if each.startswith("SKIP_TESTS=")]
        return settings[-1:] == ["SKIP_TESTS=yes"]


@dataclass(frozen=True)
class Change:
    """What the commit changes for the build's target."""

    # New or changed, and how many of a very large change are not listed.
    easyconfigs: tuple[str, ...] = ()
    more: int = 0
    # Plain text.
    warnings: tuple[str, ...] = ()
    # In lower case: the repository ids that it does not concern.
    unconcerned: tuple[str, ...] = ()


@dataclass
class Posted:
    """A build's comment. Without `url`, its id is only what a job's metadata file claims."""

    id: int | None = None
    url: str = ""
    # The picture, or the compressed log, is still to be put on the forge.
    wants_plot: bool = False
    wants_log: bool = False
    plot_url: str = ""
    log_url: str = ""
    # Plain text: why one of them could not be.
    note: str = ""


# `pack` makes the tarball for a stack that the bot only reads, and takes the place of `install`.
DeployStep = Literal["sources", "install", "pack", "upload", "after_install", "rollback"]


@dataclass(frozen=True)
class Deploy:
    """One try at a step of the label."""

    step: DeployStep
    at: float
    by: str = ""
    # The id of the label's event, so that a repeat of the event after a crash skips it.
    event: int = 0
    # Plain text: why it was not done.
    problem: str = ""
    # What was staged can never be installed, since it or the stack has changed.
    is_stale: bool = False
    # The bot has started another build in its place.
    is_rebuilt: bool = False
    # For a rollback.
    module: str = ""


@dataclass(frozen=True)
class Sync:
    """A build of a branch compares the stack with that. It may then install what differs."""

    installs: bool
    # It also replaces what people have installed by hand, and redoes what was rolled back.
    force: bool = False
    # The one whose merge has started it.
    pull: PullRef | None = None
    kind: Literal["sync"] = "sync"


@dataclass(frozen=True)
class Rebuild:
    """The label has met a build that no longer fitted the stack. This one is installed instead."""

    approved_by: str
    # Plain text.
    why: str
    number: int
    kind: Literal["rebuild"] = "rebuild"


@dataclass
class Build:
    origin: Origin
    owner: str
    target: Target
    directory: Path
    # None for a job that was taken over from the original bot.
    source: Source | None
    overrides: Overrides = Overrides()
    change: Change = Change()
    # None for one that a command on a pull request has asked for.
    purpose: Sync | Rebuild | None = None
    # Unguessable, so that no comment can claim to be this build's before it exists.
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    id: int = 0
    created_at: float = field(default_factory=time.time)
    # The time of the comment that asked for it or its first attempt; 0 if none did.
    asked_at: float = 0
    is_running: bool = False
    cancel: Cancel | None = None
    # The pull request has another head or base branch by now, and that branch if it is another.
    is_outdated: bool = False
    new_base: str = ""
    # Only with the bot's own builder, once the first job is prepared.
    staging: Staging | None = None
    report: Report | None = None
    comment: Posted = field(default_factory=Posted)
    deploys: list[Deploy] = field(default_factory=list)

    def result(self, require_tests: bool) -> Result:
        """For the comment, the summary, the statuses, the label, the lists and the dashboard."""
        if self.report is None and self.cancel:
            return Result.CANCELLED
        if self.report is None:
            return Result.RUNNING if self.is_running else Result.WAITING
        if self.refused_install and self.refused_install.is_stale:
            return Result.FAILED
        return self.report.ended_as.with_tests(self.report.have_tests_failed, require_tests)

    @property
    def is_open(self) -> bool:
        return self.report is None

    @property
    def sync(self) -> Sync | None:
        return self.purpose if isinstance(self.purpose, Sync) else None

    @property
    def rebuild(self) -> Rebuild | None:
        return self.purpose if isinstance(self.purpose, Rebuild) else None

    @property
    def only_compares(self) -> bool:
        return self.sync is not None and not self.sync.installs

    @property
    def rolled_back(self) -> list[str]:
        return [each.module for each in self.deploys if each.step == "rollback"]

    @property
    def pr(self) -> PullRef:
        """For commands, comments and the label, which see no other builds."""
        assert isinstance(self.origin, PullRef)
        return self.origin

    def is_deployed(self, *steps: DeployStep) -> bool:
        """By any of these."""
        return any(each.step in steps and not each.problem for each in self.deploys)

    def problem_in(self, step: DeployStep) -> str:
        """Of the latest try."""
        return next((each.problem for each in self.deploys[::-1] if each.step == step), "")

    @property
    def refused_install(self) -> Deploy | None:
        """The latest try, unless the build is installed."""
        tries = [each for each in self.deploys if each.step in ("install", "pack")]
        return tries[-1] if tries and not self.is_deployed("install", "pack") else None

    @property
    def artefact(self) -> str:
        """The one that the label uploads; empty if there is none."""
        return self.report.artefacts[0] if self.report and self.report.artefacts else ""

    def name_of(self, job: Job) -> str:
        """For the log."""
        return f"{self.origin} job {job.name}" if job.ref else str(self)

    def __str__(self) -> str:
        return f"{self.origin} build {self.id}"
