"""What a job that tests has found. scripts/job/builder/testing.py writes it."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from tools.builder.staging import LOGS
from tools.common import safe_files
from tools.common.units import MIB
from tools.model import DependentState, Job

_LogsName = Annotated[str, Field(pattern=r"^[\w-]*$")]


class ScriptRun(BaseModel):
    # The one that has decided, and its exit status if that was how it did.
    script: str
    status: int
    passed: bool
    logs: _LogsName
    # Easyconfigs. None if it has passed, or if later runs have narrowed the fault down.
    blames: list[str]


class Dependent(BaseModel):
    state: DependentState
    easyconfig: str = ""
    # Empty for licensed software.
    logs: _LogsName = ""
    has_hung: bool = False
    # The rebuilt easyconfigs that it rests on.
    blames: list[str] = []


class Results(BaseModel):
    runs: list[ScriptRun] = []
    dependents: dict[str, Dependent] = {}
    passed: list[str] = []
    # Why nothing could be tested.
    problem: str = ""


def read_results(job: Job) -> Results | None:
    content = safe_files.read_whole(job.directory / "_bot_tests.json", 32 * MIB)
    try:
        return Results.model_validate_json(content) if content else None
    except ValidationError:
        return Results(problem="their job has written an invalid result")


def output_in(job: Job, logs: str) -> Path | None:
    """None unless everybody may read it."""
    directory = job.directory / LOGS / logs
    return directory / "output.txt" if logs and not (directory / "restricted").exists() else None
