"""A job that tests what is staged. It leaves `_bot_tests.json` for tools/builder/tested.py.

A pull request's build passes or fails as a whole. A sync has to know which easyconfigs are at
fault, since it installs the others.
"""

from typing import Dict, List, Set

import sanity_checks
import site_tests
from files import Json, remove, say, write_json
from staged import with_needs
from staged_stack import StagedStack

# If so many have failed on their own and no run has passed, the script itself is likely broken.
MAX_FAILED_AT_FIRST = 50


def mark_what_needs_tests(settings: Json, plan: Json) -> None:
    """For the first job. What is built on top of such a one has to wait for its result."""
    has_script = site_tests.has_script(settings)
    rebuilt = {each["module"] for each in sanity_checks.rebuilt_among(plan, plan["builds"])}
    modules = sanity_checks.installed_modules(plan) if rebuilt else None
    # A sync installs one after the other, so a dependent counts although it is to be rebuilt too.
    left_out = set() if settings["sync"] else rebuilt
    marked: Set[str] = set()
    for build in plan["builds"]:
        is_needed = build["module"] in rebuilt and set(modules.needing(build["module"])) - left_out
        if has_script or is_needed or marked.intersection(build["needs"]):
            marked.add(build["easyconfig"])
    for build in plan["builds"]:
        is_marked = build["easyconfig"] in marked if settings["sync"] else bool(marked)
        build["needs_tests"] = is_marked and not settings["skips_tests"]


class Tests:
    def __init__(self, settings: Json, plan: Json, order: Json, scratch: str, cores: int) -> None:
        self.settings, self.plan, self.order, self.scratch = settings, plan, order, scratch
        by_memory = (order["memory_bytes"] or 0) // sanity_checks.BYTES_FOR_EACH
        self.slots = min(cores, max(1, by_memory)) if order["memory_bytes"] else cores
        self.runs: List[Json] = []
        self.dependents: Dict[str, Json] = {}
        self.failed: Set[str] = set()

    def run(self) -> bool:
        wanted = set(self.order["tests"])
        new = [each for each in self.plan["builds"] if each["easyconfig"] in wanted]
        if site_tests.has_script(self.settings):
            self.run_script([], new)
        self.check_dependents(new)
        passed = [each["easyconfig"] for each in self.unharmed(new)]
        write_json(
            "_bot_tests.json", {"runs": self.runs, "dependents": self.dependents, "passed": passed}
        )
        return not self.failed

    def stack_with(self, builds: List[Json]) -> StagedStack:
        shown = with_needs(self.plan, (each["easyconfig"] for each in builds))
        return StagedStack(self.settings, self.plan, shown, self.scratch)

    def unharmed(self, builds: List[Json]) -> List[Json]:
        """Without those that have failed, or that need one which has."""
        lost = set(self.failed)
        for build in self.plan["builds"] if lost else ():
            if lost.intersection(build["needs"]):
                lost.add(build["easyconfig"])
        return [each for each in builds if each["easyconfig"] not in lost]

    def run_script(self, passed: List[Json], new: List[Json]) -> None:
        """After a failure in a sync, it runs again on each half, on top of what has passed."""
        say("running %s for %s" % (site_tests.TEST, " ".join(each["module"] for each in new)))
        stack = self.stack_with([*passed, *new])
        run = site_tests.run(stack, new, self.scratch, "test-%d" % len(self.runs))
        remove(stack.directory)
        say("the tests have %s" % ("passed" if run["passed"] else "failed"))
        fails_all = len(self.failed) >= MAX_FAILED_AT_FIRST and not passed
        is_settled = run["passed"] or len(new) == 1 or fails_all
        is_settled = is_settled or not self.order["finds_the_fault"]
        names = [each["easyconfig"] for each in new]
        self.runs.append(dict(run, blames=names if is_settled and not run["passed"] else []))
        self.failed.update(self.runs[-1]["blames"])
        if not is_settled:
            first, second = new[: len(new) // 2], new[len(new) // 2 :]
            self.run_script(passed, first)
            if self.unharmed(second):
                self.run_script([*passed, *self.unharmed(first)], self.unharmed(second))

    def check_dependents(self, new: List[Json]) -> None:
        """In a sync, again without each that breaks one, since less is then rebuilt."""
        checks = None
        while True:
            new = self.unharmed(new) if self.order["finds_the_fault"] else new
            if not sanity_checks.rebuilt_among(self.plan, new):
                return
            checks = checks or sanity_checks.SanityChecks(
                self.settings, self.plan, self.scratch, self.slots
            )
            say("checking the installed modules that need what is rebuilt")
            found = checks.of(self.stack_with(new), new)
            blamed: Set[str] = set()
            for module, result in found.items():
                say("%s: %s" % (module, result["state"]))
                if "blames" in result and self.order["finds_the_fault"]:
                    known = [name for name in result["blames"] if name in blamed]
                    result["blames"] = known or [self.at_fault(checks, module, result["blames"])]
                blamed.update(result.get("blames", ()))
                if "blames" in self.dependents.get(module, {}):
                    self.dependents[module]["blames"] += result.get("blames", [])
                else:
                    self.dependents[module] = result
            self.failed |= blamed
            if not (blamed and self.order["finds_the_fault"]):
                return

    def at_fault(self, checks: sanity_checks.SanityChecks, module: str, names: List[str]) -> str:
        """The first of these with which it breaks. It works with none, and breaks with all."""
        builds = {each["easyconfig"]: each for each in self.plan["builds"]}
        works, breaks = 0, len(names)
        while breaks - works > 1:
            count = (works + breaks) // 2
            stack = self.stack_with([builds[name] for name in names[:count]])
            result = checks.check(module, checks.easyconfig_of(module), stack)
            works, breaks = (count, breaks) if result["state"] == "works" else (works, count)
        return names[works]
