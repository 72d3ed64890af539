"""What the tests of a staged build have shown."""

from dataclasses import dataclass, field
from typing import Literal

from tools.model.failure import Cause

# `broken before` fails its sanity check on the live stack too.
DependentState = Literal["works", "broken", "broken before", "unchecked"]


@dataclass(frozen=True)
class Tested:
    # Of `bot/test.sh`. None if it has not run.
    has_script_passed: bool | None = None
    # HTML, from `bot/check-test.sh`.
    description: str = ""
    # The installed modules that need a rebuilt one, the nearest first.
    dependents: dict[str, DependentState] = field(default_factory=dict)
    # How many unchecked ones are not among these.
    more_dependents: int = 0
    causes: tuple[Cause, ...] = ()
