"""A build, as the store keeps it. New fields need a default, so that older rows still load."""

import secrets
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tools.model.graph import Graph
from tools.model.job_files import JobFiles
from tools.model.plan import Attempt, Part, Plan
from tools.model.refs import JobRef, PullRef, PullRequest
from tools.model.report import Report
from tools.model.state import State
from tools.slurm.log_path import expanded
from tools.slurm.options import Option, Requested, value_of
from tools.slurm.record import JobRecord

Profiler = Literal["slurm", "sampler", "both", "off"]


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
    # Nothing that earlier builds have staged or downloaded for this pull request is used.
    is_fresh: bool = False


# Of a status table's rows. Other bots read these words, so they never change.
TEST_RESULT, UPLOADED, NOT_UPLOADED = "test result", "uploaded", "not uploaded"
INSTALLED, NOT_INSTALLED = "installed", "not installed"
AFTER_THE_BUILD = UPLOADED, NOT_UPLOADED, INSTALLED, NOT_INSTALLED


@dataclass(frozen=True)
class Row:
    """A line of a job comment's status table. `text` is Markdown."""

    at: float
    status: str
    text: str


@dataclass(frozen=True)
class Sizing:
    """What earlier builds suggest, whether or not it was applied."""

    options: tuple[Option, ...]
    # Plain text.
    evidence: tuple[str, ...]
    # What the job would ask for without it.
    otherwise: Requested


@dataclass(frozen=True)
class Pack:
    """A build's place in a shared allocation, which is known by `directory`."""

    directory: Path
    number: int
    builds: int
    slots: int
    options: tuple[Option, ...]


@dataclass(frozen=True)
class Progress:
    """Why a job waits or what it is doing, as plain text, and when that was seen."""

    text: str
    at: float
    hopeless: bool = False
    needs_admin: bool = False
    # It runs, but has done nothing for a long time.
    is_stalled: bool = False


@dataclass
class Build:
    pr: PullRef
    owner: str
    target: Target
    directory: Path
    # None for a job that was taken over from the original bot.
    source: Source | None
    # The name is stored.
    wishes: Overrides = Overrides()
    # Unguessable, so that no comment can claim to be this build's before it exists.
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    id: int = 0
    state: State = State.NEW
    created_at: float = field(default_factory=time.time)
    # The time of the comment that asked for it or its first attempt; 0 if none did.
    asked_at: float = 0
    told_of_pause: bool = False
    # Its next step waits until then.
    not_before: float = 0
    failed_tries: int = 0
    # Plain text.
    warnings: list[str] = field(default_factory=list)
    # Those that the pull request names.
    easyconfigs: list[str] = field(default_factory=list)
    # How many of a very large change are not listed there.
    more_easyconfigs: int = 0
    graph: Graph = field(default_factory=Graph)
    attempt: Attempt | None = None
    # In lower case: the repository ids that the change does not concern.
    unconcerned: list[str] = field(default_factory=list)
    # The pull request has another head or base branch by now.
    is_outdated: bool = False
    # That base branch, if it is another.
    new_base: str = ""
    # With the bot's own builder, the build has a plan, and each of its jobs is stored as a part.
    plan: Plan | None = None
    part: Part | None = None

    options: list[Option] = field(default_factory=list)
    sizing: Sizing | None = None
    # Slurm rejected what sizing had chosen, so the build goes without.
    is_unsized: bool = False
    profiler: Profiler = "off"
    script: Path | None = None
    # The event with whose other builds it is to be packed.
    pack_event: int | None = None
    pack: Pack | None = None
    # A packed build's is that of the allocation, and with a plan it is that of the first part.
    job: JobRef | None = None
    merge_job: JobRef | None = None
    merge_job_tried: bool = False
    # The link named after the job id.
    link: Path | None = None
    cancelled_by: str = ""
    # Plain text, where it was not a command that cancelled it.
    cancelled_because: str = ""
    # Why it was not submitted, or has not reached the queue yet, as plain text.
    refusal: str = ""
    # Why it was not submitted, as Markdown.
    explanation: str = ""
    # If it has had to wait for Slurm: the line, which it shares with builds that go the same way.
    line: str = ""
    # Why, as Markdown.
    waits_for: str = ""
    waits_since: float = 0
    hook_timed_out: bool = False
    submitted_at: float = 0

    pending_reason: str = ""
    # As last shown in the comment.
    progress: Progress | None = None
    requeues: int = 0
    # When the scheduler was first seen to be done with it.
    over_since: float | None = None
    record: JobRecord | None = None
    report: Report | None = None

    # Empty where the comment's own first lines are to be kept.
    header: str = ""
    rows: list[Row] = field(default_factory=list)
    comment_id: int | None = None
    comment_url: str = ""

    @property
    def files(self) -> JobFiles:
        assert self.job, "only a submitted build has job files"
        return JobFiles(self.directory, self.job.id)

    @property
    def job_name(self) -> str:
        """What people call it: the job id, with `.N` for a packed build."""
        return self.files.job_id + (f".{self.pack.number}" if self.pack else "")

    def log_file(self, stream: Literal["output", "error"] = "output") -> Path:
        """`slurm-ID.out`, unless the site's options name another file."""
        pattern = value_of(self.options, stream) or value_of(self.options, "output")
        if not pattern or self.pack:
            return self.files.output
        record = self.record or JobRecord(self.files.job_id)
        return expanded(pattern, replace(record, work_dir=str(self.directory))) or self.files.output

    @property
    def all_easyconfigs(self) -> list[str]:
        """Also the named ones that the base needed already, since that is only an estimate."""
        planned = (each.easyconfig for each in self.graph.builds)
        return list(dict.fromkeys([*planned, *self.easyconfigs]))

    @property
    def has_begun_in_parts(self) -> bool:
        return self.state is State.IN_PARTS and any(row.status == "running" for row in self.rows)

    @property
    def succeeded(self) -> bool:
        return self.report is not None and self.report.verdict == "SUCCESS"

    @property
    def skips_tests(self) -> bool:
        settings = [each for each in self.wishes.variables if each.startswith("SKIP_TESTS=")]
        return settings[-1:] == ["SKIP_TESTS=yes"]

    @property
    def have_tests_failed(self) -> bool:
        """EESSI's check script also reports a failure for tests that were skipped on request."""
        return bool(self.report and self.report.test_verdict == "FAILURE" and not self.skips_tests)

    def add_row(self, status: str, text: str, at: float | None = None) -> None:
        self.rows.append(Row(at or time.time(), status, text))

    def __str__(self) -> str:
        return f"{self.pr} job {self.job_name}" if self.job else f"{self.pr} build {self.id}"
