"""How a build stands or ended."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from tools.model.failure import Cause, Kind, Problem
from tools.model.job import Job
from tools.model.tested import Tested
from tools.slurm.ending import Ending


class Result(StrEnum):
    """The worst comes first."""

    FAILED = "failed"
    NOT_SUBMITTED = "not submitted"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"
    WAITING = "waiting"
    RUNNING = "running"
    BUILT = "built"
    # The stack has all that the change asks for.
    UP_TO_DATE = "up to date"
    # The change asks for nothing.
    NOTHING_TO_BUILD = "nothing to build"
    # It has only compared a stack with a branch.
    COMPARED = "compared"

    def with_tests(self, have_failed: bool, are_required: bool) -> "Result":
        return Result.FAILED if self is Result.BUILT and have_failed and are_required else self


UNDER_WAY = (Result.WAITING, Result.RUNNING)
PASSED = (Result.BUILT, Result.UP_TO_DATE, Result.NOTHING_TO_BUILD)


@dataclass(frozen=True)
class Report:
    """Of a build that is over. Ask `Build.result` how it stands, since that may change later."""

    ended_as: Result
    ended_at: float
    # Why it had no job.
    problem: Problem | None = None
    have_tests_failed: bool = False
    # Only with the bot's own builder. Its causes are among those below.
    tested: Tested | None = None
    causes: tuple[Cause, ...] = ()
    artefacts: tuple[str, ...] = ()
    # By artefact: its SHA-256, or nothing if it was not there. Version 1.0 recorded none.
    checksums: dict[str, str] = field(default_factory=dict)
    # Mermaid.
    charts: str = ""
    # The rest is plain text. `reproduce` has shell commands that repeat a failure by hand.
    next_step: str = ""
    reproduce: str = ""
    advice: tuple[str, ...] = ()
    regressions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @staticmethod
    def of_job(job: Job, skips_tests: bool) -> "Report":
        """For a build that has only this job, as far as the job's own report tells."""
        final = job.report
        assert final
        result = Result.FAILED if final.ending or final.verdict == "FAILURE" else Result.UNKNOWN
        result = Result.CANCELLED if final.ending is Ending.CANCELLED else result
        result = Result.BUILT if final.verdict == "SUCCESS" else result
        causes = final.causes
        if result is Result.FAILED:
            first = final.cause or Cause("", Kind.DISK if final.disk_was_full else None)
            name = first.easyconfig or (final.stopped_at.easyconfig if final.stopped_at else "")
            others = (each for each in causes if each is not first)
            causes = replace(first, easyconfig=name, ending=final.ending), *others
        return Report(
            result,
            job.times.ended,
            # EESSI's check script also reports a failure for tests that were skipped on request.
            have_tests_failed=final.test_verdict == "FAILURE" and not skips_tests,
            causes=causes,
            artefacts=final.artefacts,
            checksums=final.checksums,
            next_step=final.next_step,
            regressions=final.regressions,
            notes=final.notes,
        )
