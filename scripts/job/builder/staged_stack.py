"""The live stack with staged builds on top, for a test or a shell, which can't change them."""

import os
import shutil
import tempfile
from typing import Dict, List, Optional

from files import Json
from stack import Places
from staged import Staged
from view import View
from view_sandbox import ViewSandbox
from workplace import Workplace

# Only a login shell has this function, and the sandbox's first process would not pass it on.
DEFINE_MODULE = """\
module() { eval "$("${LMOD_CMD:-${MODULES_CMD:-modulecmd}}" bash "$@")"; }
export -f module
"""
# Linux takes no longer variable.
MAX_VARIABLE_BYTES = 2**17 - 100


class StagedStack:
    """`builds` has dependencies first. A `failed` one gets a place to be installed in again."""

    def __init__(
        self,
        settings: Json,
        plan: Json,
        builds: List[Json],
        scratch: str,
        failed: Optional[Json] = None,
    ) -> None:
        self.settings, self.plan, self.failed = settings, plan, failed
        staged = (Staged(each["directory"]) for each in builds)
        # A sync frees what it has installed.
        self.shown = [each for each in staged if each.changes and not each.is_live]
        self.builds = [*builds, *filter(None, [failed])]
        self.places = Places(settings, plan, self.builds[-1])
        self.places.is_to_be_installed = False
        if not failed:
            self.places.own_trees = set()
        self.directory = tempfile.mkdtemp(dir=scratch, prefix="")
        self.own = Staged(os.path.join(self.directory, "own"))
        if not plan["test_only"]:
            self.view = View(self.directory + "/view", self.places, self.own, self.shown)
            self.view.make()

    def show_to(self, place: Workplace, group: str = "") -> None:
        if self.plan["test_only"]:
            place.environment["MODULEPATH"] = private_modulepath(self.places, self.builds)
            return
        box = ViewSandbox(place.work, group)
        place.confine(box, list(self.plan["roots"].values()))
        self.view.show_in(box, os.path.dirname(self.settings["staging"]))

    def as_for_users(self) -> Dict[str, str]:
        """The variables with which `module load` finds the stack."""
        # The system's cache does not know what is staged.
        variables = {"LMOD_IGNORE_CACHE": "1", "MODULES_IGNORE_CACHE": "1"}
        if not self.plan["test_only"]:
            levels = self.builds[-1]["first_levels"] or [""]
            paths = [os.path.normpath(os.path.join(self.places.all_modules, e)) for e in levels]
            paths += filter(None, os.environ.get("MODULEPATH", "").split(":"))
            variables["MODULEPATH"] = ":".join(dict.fromkeys(paths))
        return variables

    def set_up_for_tests(self, place: Workplace, new: List[Json]) -> str:
        """Returns the directory to start in: a copy of the checkout, which may be written."""
        self.show_to(place)
        loads, modules = os.path.join(place.work, "loads"), " ".join(e["module"] for e in new)
        with open(loads, "w", encoding="utf-8") as file:
            file.writelines(" ".join(each["to_load"]) + "\n" for each in new)
        place.environment.update(
            self.as_for_users(),
            EESSI_BOT_MODULES=modules if len(modules.encode()) < MAX_VARIABLE_BYTES else "",
            EESSI_BOT_LOADS_FILE=loads,
            # `bot/check-test.sh` names its file after it. By itself, it does not affect `mpirun`.
            SLURM_JOB_ID=os.environ.get("SLURM_JOB_ID", "0"),
        )
        copy = os.path.join(place.work, "checkout")
        unwanted = shutil.ignore_patterns("_bot_*", "slurm-*.out")
        shutil.copytree(self.settings["checkout"], copy, symlinks=True, ignore=unwanted)
        return copy


def private_modulepath(places: Places, builds: List[Json]) -> str:
    """Without a sandbox, each of these is built in a prefix of its own."""
    trees = [Staged(each["directory"]).path_of(places.all_modules) for each in builds][::-1]
    own = [(each["module"], each["to_load"][-1]) for each in builds[::-1]]
    loads = (pair for each in builds[::-1] for pair in each["loads"])
    levels = [full[: -len(short)] for full, short in (*own, *loads)]
    # In a hierarchy, a compiler's module knows only the levels in its own prefix.
    paths = [
        os.path.normpath(os.path.join(tree, level))
        for level in ("", *levels, *builds[-1]["first_levels"])
        for tree in (*trees, places.all_modules)
    ]
    paths += os.environ.get("MODULEPATH", "").split(":")
    return ":".join(filter(os.path.isdir, dict.fromkeys(paths)))
