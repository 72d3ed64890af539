"""Builds, their jobs and their installations: the records that the store keeps.

A new field needs a default, so that older rows still load. Any other change needs a migration.
"""

from tools.model.amounts import Amounts, amounts_of
from tools.model.build import (
    Build,
    Change,
    Deploy,
    DeployStep,
    Overrides,
    Posted,
    Rebuild,
    Source,
    Sync,
    Target,
)
from tools.model.estimate import Estimate, Expected, Reason, Software
from tools.model.failure import Cause, Excerpt, Kind, Problem
from tools.model.final_report import (
    Advice,
    Attempt,
    Earlier,
    EasyconfigUsage,
    FinalReport,
    Outcome,
    StoppedAt,
    Verdict,
)
from tools.model.installation import FirstFormat, Installation, Live, LiveState, Stage, Staging
from tools.model.job import (
    Cancel,
    CancelReason,
    Job,
    Pack,
    Profiler,
    Progress,
    Setup,
    Sizing,
    Times,
    Wait,
    Work,
)
from tools.model.job_files import JobFiles
from tools.model.job_state import (
    BEFORE_QUEUE,
    BEFORE_SBATCH,
    LIVE,
    TRANSITIONS,
    UNFINISHED,
    JobState,
)
from tools.model.records import Records
from tools.model.refs import (
    REPOSITORY_NAME,
    BranchRef,
    JobRef,
    Origin,
    PullRef,
    PullRequest,
    Remote,
    repository_at,
    repository_path,
)
from tools.model.result import PASSED, UNDER_WAY, Report, Result
from tools.model.stack import (
    GAPS,
    FollowUp,
    Inputs,
    LogEntry,
    StackRow,
    StackState,
    StackView,
    Undo,
    Written,
)
from tools.model.tested import DependentState, Tested
