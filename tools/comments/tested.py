"""What the tests of a staged build have shown, as plain text."""

from collections.abc import Iterator, Sequence

from tools.comments.easyconfigs import names
from tools.common import units
from tools.model import DependentState, Report, Tested

_MAX_NAMES = 20
_LEADS: dict[DependentState, str] = {
    "broken": "Broken by this build",
    "works": "Sanity check passed",
    "broken before": "Not counted, since the check also fails on the live stack",
    "unchecked": "Not checked",
}
_WHY_UNCHECKED = " The bot checks the nearest 50 that EasyBuild has installed."


def lines_of(tested: Tested) -> Iterator[str]:
    if tested.has_script_passed:
        yield "The repository's own tests have passed."
    if tested.dependents:
        total = len(tested.dependents) + tested.more_dependents
        need = f"{units.count(total, 'installed module')} {'need' if total > 1 else 'needs'}"
        yield " ".join([f"{need} what is rebuilt.", *_by_state(tested)])


def _by_state(tested: Tested) -> Iterator[str]:
    for state, lead in _LEADS.items():
        modules: Sequence[str] = [name for name, its in tested.dependents.items() if its == state]
        is_rest = state == "unchecked"
        if total := len(modules) + tested.more_dependents * is_rest:
            yield f"{lead}: {names(modules, _MAX_NAMES, total)}.{_WHY_UNCHECKED * is_rest}"


def what_broke(report: Report) -> str:
    """For the headline."""
    states = report.tested.dependents if report.tested else {}
    broken = [module for module, state in states.items() if state == "broken"]
    return f": it breaks the installed {names(broken, 2)}" if broken else ""
