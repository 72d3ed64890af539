"""Whether the installed modules that need a rebuilt one still pass their sanity checks."""

import concurrent.futures
import glob
import itertools
import os
import stat
import subprocess
from typing import Dict, List, Optional, Set

import view_sandbox
from dependents import Modules
from eb import Eb
from files import Json
from logs import Logs
from questions import without_fetching
from stack import group_name
from staged_stack import StagedStack

MAX_CHECKED = 50
MAX_S = 600
BYTES_FOR_EACH = 2**29
ROBOT = "--robot", "-r"


def installed_modules(plan: Json) -> Modules:
    return Modules(os.path.join(plan["roots"]["modules"], plan["suffix"]))


def rebuilt_among(plan: Json, builds: List[Json]) -> List[Json]:
    """Without a sandbox, nothing installed would get to see them."""
    return [each for each in builds if each.get("replaces") and not plan["test_only"]]


def without_robot(options: List[str]) -> List[str]:
    """It would check a build dependency that is gone. EasyBuild 4 has no `--disable-robot`."""
    kept: List[str] = []
    for before, word in zip(["", *options], options):
        is_value = before in ROBOT and not word.startswith("-")
        kept += [] if is_value or word.partition("=")[0] in ROBOT else [word]
    return kept


class SanityChecks:
    def __init__(self, settings: Json, plan: Json, scratch: str, slots: int) -> None:
        self.settings, self.plan, self.scratch, self.slots = settings, plan, scratch, slots
        self.modules = installed_modules(plan)
        self.entries = {each["easyconfig"]: each for each in settings["entries"]}
        rebuilt = rebuilt_among(plan, plan["builds"])
        self.defaults, self.robot_paths, self.elsewhere = (
            list(dict.fromkeys(each for build in rebuilt for each in build[key]))
            for key in ("defaults", "robot_paths", "elsewhere")
        )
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

    def group_for(self, module: str) -> str:
        """EasyBuild takes on the group of licensed software, also for a sanity check."""
        name = group_name(os.stat(self.modules.by_name[module].root).st_gid)
        is_wanted = not self.is_public(module) and view_sandbox.group_id(name) is not None
        return name if is_wanted and not view_sandbox.problem(self.scratch, name) else ""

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
        options = without_fetching([*self.defaults, *self.settings["options"], *own])
        eb, group = Eb(self.settings, self.scratch, without_robot(options)), self.group_for(module)
        eb.environment.pop("EASYBUILD_ROBOT", None)
        self.running.add(eb)
        try:
            if stack:
                stack.show_to(eb, group)
            else:
                box = view_sandbox.ViewSandbox(eb.work, group)
                eb.confine(box, list(self.plan["roots"].values()))
            logs = Logs(name, "")
            with logs.open(is_echoed=False) as output:
                os.chmod(logs.directory, 0o755 if self.is_public(module) else 0o700)
                child = eb.start([*self.arguments(eb, module), path], output)
            try:
                if child.wait(MAX_S):
                    logs.keep(os.path.join(eb.work, "tmp"))
            except subprocess.TimeoutExpired:
                return None
            return child.returncode
        finally:
            self.running.discard(eb)
            eb.close()

    def arguments(self, eb: Eb, module: str) -> List[str]:
        """Whatever fails for another reason fails on the live stack too, and so would not count."""
        return [
            *("--installpath=" + self.settings["installpath"], "--sanity-check-only"),
            *("--robot-paths=" + ":".join(self.robot_paths), "--ignore-locks"),
            *("--repository=FileRepository", "--repositorypath=" + eb.directory("archive")),
            *(
                "--%s=%s" % (each.replace("_", "-"), eb.directory("tmp/" + each))
                for each in {"tmp_logdir", *self.elsewhere}
            ),
            *("--disable-skip-sanity-check", "--disable-module-only"),
            "--hidden" if os.path.basename(module).startswith(".") else "--disable-hidden",
        ]
