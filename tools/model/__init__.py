"""A build and its parts: the values that all stages share, and that the store keeps."""

from tools.model.build import (
    AFTER_THE_BUILD,
    INSTALLED,
    NOT_INSTALLED,
    NOT_UPLOADED,
    TEST_RESULT,
    UPLOADED,
    Build,
    Overrides,
    Pack,
    Profiler,
    Progress,
    Row,
    Sizing,
    Source,
    Target,
)
from tools.model.graph import Graph, PlannedBuild, Reason, Software
from tools.model.job_files import JobFiles
from tools.model.plan import Attempt, Failure, Installation, LiveState, Part, Plan, Stage
from tools.model.refs import JobRef, PullRef, PullRequest
from tools.model.report import (
    Cause,
    Earlier,
    EasyconfigUsage,
    Excerpt,
    Kind,
    Outcome,
    Report,
    StoppedAt,
    Verdict,
)
from tools.model.state import BEFORE_QUEUE, BEFORE_SBATCH, LIVE, TRANSITIONS, UNFINISHED, State
