"""Whether the installed modules that need a rebuilt one still pass their sanity checks."""

import concurrent.futures
import glob
import itertools
import os
import stat
import subprocess
from typing import Dict, List, Optional, Set

from asking import with_robot_paths
from dependents import Modules
from eb import Eb
from files import Json
from logs import Logs
from questions import without_fetching
from staged_stack import StagedStack

MAX_CHECKED = 50
MAX_S = 600
BYTES_FOR_EACH = 2**29


def installed_modules(plan: Json) -> Modules:
    return Modules(os.path.join(plan["roots"]["modules"], plan["suffix"]))


def rebuilt_among(plan: Json, builds: List[Json]) -> List[Json]:
    """Without a sandbox, nothing installed would get to see them."""
    return [each for each in builds if each.get("replaces") and not plan["test_only"]]


class SanityChecks:
    def __init__(self, settings: Json, plan: Json, scratch: str, slots: int) -> None:
        self.settings, self.plan, self.scratch, self.slots = settings, plan, scratch, slots
        self.modules = installed_modules(plan)
        self.entries = {each["easyconfig"]: each for each in settings["entries"]}
        self.running: Set[Eb] = set()
        self.numbers = itertools.count()
        self.passes_live: Dict[str, bool] = {}

    def of(self, stack: StagedStack, new: List[Json]) -> Dict[str, Json]:
        """By module, the nearest dependents first. What is rebuilt too has had its own check."""
        rebuilt = rebuilt_among(self.plan, new)
        names = self.modules.resting_on(each["module"] for each in rebuilt)
        found = {name: {"state": "unchecked"} for name in names}
        paths = ((name, self.easyconfig_of(name)) for name in names)
        chosen = dict(itertools.islice(((name, path) for name, path in paths if path), MAX_CHECKED))
        with concurrent.futures.ThreadPoolExecutor(self.slots) as pool:
            checks = {name: pool.submit(self.check, name, chosen[name], stack) for name in chosen}
            try:
                found.update({name: checks[name].result() for name in checks})
            finally:
                for check in checks.values():
                    check.cancel()
                for eb in list(self.running):
                    eb.stop()
        broken = {name for name in found if found[name]["state"] == "broken"}
        for build in rebuilt if broken else ():
            for name in broken.intersection(self.modules.resting_on([build["module"]])):
                found[name].setdefault("blames", []).append(build["easyconfig"])
        return found

    def easyconfig_of(self, module: str) -> str:
        """The copy that EasyBuild has kept with the installation, if there is one."""
        root = self.modules.by_name[module].root
        paths = glob.glob(os.path.join(glob.escape(root), "easybuild", "*.eb")) if root else []
        return max(paths, key=os.path.getmtime, default="")

    def is_public(self, module: str) -> bool:
        """EasyBuild has closed the installation of licensed software to others."""
        return bool(os.stat(self.modules.by_name[module].root).st_mode & stat.S_IROTH)

    def check(self, module: str, path: str, stack: StagedStack) -> Json:
        name = "dependent-%d" % next(self.numbers)
        status = self.run(module, path, stack, name)
        if status == 0:
            return {"state": "works"}
        if module not in self.passes_live:
            self.passes_live[module] = self.run(module, path, None, name + "-live") == 0
        return {
            "state": "broken" if self.passes_live[module] else "broken before",
            "easyconfig": os.path.basename(path),
            "logs": name if self.is_public(module) else "",
            "has_hung": status is None,
        }

    def run(self, module: str, path: str, stack: Optional[StagedStack], name: str) -> Optional[int]:
        """None if it takes too long. Without `stack`, it runs on the live one."""
        own = self.entries.get(os.path.basename(path), {}).get("lasting", [])
        options = without_fetching([*self.settings["options"], *own])
        eb = Eb(self.settings, self.scratch, with_robot_paths(self.settings, options))
        self.running.add(eb)
        try:
            if stack:
                stack.show_to(eb)
            else:
                eb.confine(roots=list(self.plan["roots"].values()))
            arguments = [
                *("--installpath=" + self.settings["installpath"], "--sanity-check-only"),
                *("--tmp-logdir=" + eb.directory("tmp/tmp_logdir"), "--ignore-locks"),
                *("--disable-robot", "--disable-skip-sanity-check", "--disable-module-only"),
                "--hidden" if os.path.basename(module).startswith(".") else "--disable-hidden",
            ]
            logs = Logs(name, "")
            with logs.open(is_echoed=False) as output:
                os.chmod(logs.directory, 0o755 if self.is_public(module) else 0o700)
                child = eb.start([*arguments, path], output)
            try:
                if child.wait(MAX_S):
                    logs.keep(os.path.join(eb.work, "tmp"))
            except subprocess.TimeoutExpired:
                return None
            return child.returncode
        finally:
            self.running.discard(eb)
            eb.close()
