"""Runs inside the site's own `eb`, 4.9 or 5.x, and says what that would build, and where.

`eb` has no option that prints the edges of a graph. But an easyconfig is Python, so `eb` is given
one that calls `main`. That way the site's wrapper, configuration, hooks and modules tool all apply.
A pull request's easyconfigs run in this process, so the answer is not trusted.
"""

import json
import os
import re
import runpy
import sys
import traceback
from typing import Any, Dict, List, Optional, Set, Tuple

from easybuild.framework.easyconfig import easyconfig as easyconfigs
from easybuild.tools import config, robot
from easybuild.tools.environment import restore_env
from easybuild.tools.module_naming_scheme.utilities import det_full_ec_version
from easybuild.tools.modules import modules_tool

Json = Dict[str, Any]
HERE = os.path.dirname(__file__)
configuration, inputs, outdated, pinning, reading = (
    runpy.run_path(os.path.join(HERE, name + ".py"))
    for name in ("configuration", "inputs", "outdated", "pinning", "reading")
)
find, read, cause = reading["find"], reading["read"], reading["cause"]
# Why an easyconfig is looked at. Each of these builds it in more cases than the one before:
# it may use a changed file; something that is asked for loads it; something is built against it.
WATCHED, LOADED, NEEDED = range(3)


class Survey:
    def __init__(self, question: Json) -> None:
        self.question = question
        self.configured = configuration["configured"]()
        self.defaults = configuration["apply_defaults"](
            self.configured.options, question["defaults"]
        )
        self.described = configuration["described"](self.configured)
        self.roots, suffix = self.described["roots"], self.described["suffix"]
        self.all_modules = os.path.normpath(os.path.join(self.roots["modules"], suffix))
        # EasyBuild has put the stand-in for this first, and would put it there again.
        first, *others = os.environ["MODULEPATH"].split(":")
        os.environ["MODULEPATH"] = ":".join([first, self.all_modules, *others])
        self.modules = modules_tool()
        self.pins = pinning["Pins"](question["pins"], question["pinned"])

        self.builds: Dict[str, Json] = {}
        self.parsed: Dict[str, Json] = {}
        self.installed: List[str] = []
        self.unread: Dict[str, str] = {}
        self.rows: Dict[str, Json] = {}
        self.below_installed: Set[str] = set()
        # The changed files that something uses.
        self.used: Set[str] = set()
        self._affected: Optional[Set[str]] = None
        # By module: why it has been looked at.
        self.seen: Dict[str, int] = {}
        self.waiting: List[Tuple[Json, int]] = []

    def missing_among(self, modules: List[str]) -> Set[str]:
        # For a single name, EasyBuild would not use the list that it has already.
        found = self.modules.exist([*modules, *modules[:1]], maybe_partial=False)
        return {module for module, is_there in zip(modules, found) if not is_there}

    def is_shown(self, module: str) -> bool:
        """Slow, but it also knows partial names and a site's own aliases."""
        return self.modules.exist([module], skip_avail=True)[0]

    def add_entry(self, entry: Json) -> None:
        name, why = entry["easyconfig"], WATCHED if entry["reason"] == "listed" else NEEDED
        try:
            if entry["problem"]:
                raise ValueError(entry["problem"])
            self.look_at(name, self.read_entry(entry["path"]), why, entry)
        except Exception as error:
            self.rows.pop(name, None)
            if why == NEEDED or name in self.repository.changed_names or name in self.affected():
                self.builds[name] = {"problem": cause(error)}
            else:
                self.unread[name] = cause(error)

    def add_dependency(self, dependency: Json, why: int) -> None:
        version, module = det_full_ec_version(dependency), dependency["full_mod_name"]
        name = "%s-%s.eb" % (dependency["name"], version)
        is_required = why == NEEDED and bool(self.missing_among([module]))
        if name in self.builds:
            modules = self.builds[name].get("module"), module
            if is_required and modules[0] not in (None, module):
                problem = (
                    "it is needed both as `%s` and as `%s`, and can be built only once" % modules
                )
                self.builds[name] = {"problem": problem, "module": module}
            return
        if self.seen.get(module, -1) >= why or not (is_required or self.looks_below):
            return
        self.seen[module] = why
        try:
            path = easyconfigs.robot_find_easyconfig(dependency["name"], version)
            if path or (is_required and not self.is_shown(module)):
                path = self.repository.as_installed(path or find(name))
                (parsed,) = read(path, hidden=bool(dependency.get("hidden")))
                self.look_at(name, parsed, why)
        except Exception as error:
            if is_required or name in self.repository.changed_names:
                self.builds[name] = {"problem": cause(error), "module": module}
            else:
                self.unread[name] = cause(error)

    def affected(self) -> Set[str]:
        if self._affected is None:
            self._affected = set(self.repository.may_be_affected(self.roots["software"]))
        return self._affected

    def add_affected(self) -> None:
        """In a repository without easystacks, only the stack tells what is wanted. So a changed
        file rebuilds what is installed. If none of that uses it, all else that does is built."""
        absent = []
        installed = sorted(self.affected())
        for path in (*self.question["neighbours"], *installed):
            name = os.path.basename(path)
            try:
                parsed = self.read_entry(path)
                if name in self.builds or parsed["full_mod_name"] in self.seen:
                    continue
                if not self.missing_among([parsed["full_mod_name"]]):
                    self.look_at(name, parsed, WATCHED)
                elif name not in installed:
                    absent.append((name, parsed, self.compared(parsed, None, False).touched()))
            except Exception as error:
                # Many a repository has old easyconfigs that today's EasyBuild can't read.
                if name in installed and name not in self.repository.deleted:
                    self.unread[name] = cause(error)
        tried = set(self.used)
        for name, parsed, touched in absent:
            if set(touched.values()) - tried:
                self.look_at(name, parsed, WATCHED)

    def add_installed(self) -> None:
        """In a repository without easystacks, a sync also compares what people have installed."""
        names = outdated["installed_easyconfigs"](self.roots["software"])
        for path in self.question["neighbours"]:
            name = os.path.basename(path)
            try:
                parsed = self.read_entry(path) if name in names and name not in self.rows else None
                if parsed and not self.missing_among([parsed["full_mod_name"]]):
                    self.look_at(name, parsed, LOADED)
            except Exception as error:
                self.unread[name] = cause(error)
            if name in names and name in self.rows:
                self.rows[name]["is_listed"] = True

    def look_at(self, name: str, parsed: Json, why: int, entry: Optional[Json] = None) -> None:
        """Build it if it is missing or outdated, and go on to what it needs."""
        module, needs = parsed["full_mod_name"], parsed["dependencies"]
        self.seen[module] = max(why, self.seen.get(module, why))
        is_installed = not self.missing_among([module])
        is_asked_for = bool(entry) and why == NEEDED
        comparison = self.compared(parsed, entry, is_installed)
        touched = comparison.touched()
        self.used.update(touched.values())
        if is_installed:
            is_forced = is_asked_for and self.is_forced(entry)
            is_built = is_forced or comparison.is_outdated(is_asked_for, why >= LOADED)
        else:
            is_built = why == NEEDED or bool(touched)
        note = comparison.why_left_alone(is_installed) if is_built else ""
        state = "missing" if not is_installed else "outdated" if is_built else "installed"
        # A missing dependency of what is missing too goes without saying.
        is_listed = bool(entry) or state == "outdated" or module in self.below_installed
        self.rows[name] = {"module": module, "state": state, "note": note}
        self.rows[name]["is_listed"] = is_listed and (bool(entry) or state != "installed")
        is_built = is_built and not note
        if is_installed:
            self.below_installed.update(each["full_mod_name"] for each in needs)
        if is_built:
            comparison.find_inputs(entry["options"] if entry else [], False)
            self.add(name, parsed, comparison)
            self.builds[name]["reason"] = "edited" if is_installed or touched else "dependency"
            self.builds[name]["is_again"] = is_installed
        elif is_installed and (is_asked_for or touched):
            self.installed.append(name)
        if is_built or self.question["neighbours"] is None or why > WATCHED:
            # A sync, like `eb --missing-modules`, also wants what an installed one has lost.
            is_whole = self.repository.sync and is_installed
            below = NEEDED if is_built or is_whole else min(why, LOADED)
            self.waiting += [(each, below) for each in needs if not each.get("external_module")]

    def compared(self, parsed: Json, entry: Optional[Json], is_installed: bool) -> Any:
        subdir = easyconfigs.ActiveMNS().det_install_subdir(parsed["ec"])
        installation = os.path.join(self.roots[kind_of(parsed["ec"])], subdir)
        comparison = outdated["Comparison"](self.repository, parsed, installation, bool(entry))
        comparison.find_inputs(entry["options"] if entry else [], is_installed)
        return comparison

    def read_entry(self, path: str) -> Json:
        path = os.path.abspath(path if os.path.isfile(path) else find(os.path.basename(path)))
        (parsed,) = read(self.repository.as_installed(path))
        return parsed

    def is_forced(self, entry: Json) -> bool:
        """The site's own `rebuild` or `force` must not make each sync rebuild the whole stack."""
        chosen = self.configured.options
        is_new = entry["reason"] != "dependency" and not self.repository.sync
        return bool(entry["rebuild"] or (is_new and (chosen.rebuild or chosen.force)))

    def add(self, name: str, parsed: Json, comparison: Any) -> None:
        ec, path, needs = parsed["ec"], parsed["spec"], parsed["dependencies"]
        naming, toolchain, facts = easyconfigs.ActiveMNS(), ec["toolchain"], comparison.facts
        if config.build_option("stop") or ec["stop"]:
            raise ValueError("with `stop` or `fetch`, EasyBuild would not install it")
        self.pins.keep([path, facts["checksums_file"], *(each["path"] for each in facts["files"])])
        external = [each["full_mod_name"] for each in needs if each.get("external_module")]
        label = "" if toolchain["name"] == "system" else "%(name)s-%(version)s" % toolchain
        version = ec["versionprefix"] + ec["version"]
        # In a hierarchy, the toolchain's module has to be loaded before the others.
        ordered = sorted(needs, key=lambda each: each["name"] != toolchain["name"])
        short = parsed["short_mod_name"]
        opens_its_level = ordered[:1] if label and short != parsed["full_mod_name"] else []
        self.parsed[name] = parsed
        self.builds[name] = {
            "path": self.pins.place_of(path),
            "inputs": comparison.as_record(),
            "software": [ec["name"], version, label, ec["versionsuffix"]],
            "module": parsed["full_mod_name"],
            "kind": kind_of(ec),
            "subdir": naming.det_install_subdir(ec),
            "classes": list(naming.det_module_symlink_paths(ec)),
            "levels": list(naming.det_modpath_extensions(ec)),
            "first_levels": list(naming.det_init_modulepaths(ec)),
            "hidden": bool(parsed["hidden"]),
            "loads": [[each["full_mod_name"], each["short_mod_name"]] for each in ordered],
            "to_load": [*(each["short_mod_name"] for each in opens_its_level), short],
            "absent": sorted(e for e in self.missing_among(external) if not self.is_shown(e)),
            "code": inputs["code_of"](facts["easyblock"], ec),
            **{key: facts[key] for key in ("files", "has_known_inputs", "group", "is_alias")},
        }

    def orders(self, names: List[str]) -> Dict[str, List[str]]:
        """As EasyBuild would build each entry, which decides who writes a shared file last."""
        by_module = {
            build["module"]: name for name, build in self.builds.items() if "path" in build
        }
        earlier: Set[str] = set()

        class AfterEarlierEntries:
            def available(self) -> List[str]:
                return []

            def exist(self, modules: List[str], **_: object) -> List[bool]:
                return [each not in by_module or by_module[each] in earlier for each in modules]

        orders = {}
        for name in filter(self.builds.__contains__, names):
            try:
                found = robot.resolve_dependencies([self.parsed[name]], AfterEarlierEntries())
                order = [by_module[each["full_mod_name"]] for each in found]
            except Exception:
                order = []  # it has a problem, or they need each other, as the first job will say
            orders[name] = [*order[:-1], name]
            earlier.update(orders[name])
        return orders

    def answer(self) -> Json:
        self.repository = repository = outdated["Repository"](self.question)
        # Reading all that is installed takes seconds, and often none of it could be outdated.
        self.looks_below = bool(repository.changed_names or repository.records or repository.sync)
        entries = self.question["entries"]
        for entry in entries:
            self.add_entry(entry)
        self.add_waiting()
        if self.question["neighbours"] is not None:
            (self.add_installed if repository.sync else self.add_affected)()
            self.add_waiting()
        if self.builds:
            self.pins.keep_what_was_looked_up()
        tops = config.build_option("robot_path")
        return {
            **self.described,
            "builds": self.builds,
            "orders": self.orders([entry["easyconfig"] for entry in entries]),
            "installed": self.installed,
            "unread": self.unread,
            "rows": self.rows if repository.sync else {},
            "used": sorted(self.used),
            "site_code": inputs["site_code"](),
            "defaults": self.defaults,
            "robot_paths": list(map(self.pins.place_of, tops)),
            "easyblocks": self.pins.easyblocks() if self.builds else [],
        }

    def add_waiting(self) -> None:
        while self.waiting:
            self.add_dependency(*self.waiting.pop())

    def follow(self) -> Json:
        """Which modules come with each build's installed dependencies. None if they don't load."""
        environment, known = dict(os.environ), {}
        for loads in map(json.dumps, self.question["follow"].values()):
            if loads not in known:
                known[loads] = self.loaded_with(*json.loads(loads))
                restore_env(environment)
        return {"loaded": {n: known[json.dumps(e)] for n, e in self.question["follow"].items()}}

    def loaded_with(self, levels: List[str], modules: List[List[str]]) -> Optional[List[str]]:
        levels = [*levels, *(full[: -len(short)] for full, short in modules)]
        paths = [os.path.normpath(os.path.join(self.all_modules, each)) for each in levels]
        os.environ["MODULEPATH"] = ":".join([*reversed(paths), os.environ["MODULEPATH"]])
        try:
            self.modules.run_module("load", *(short for _, short in modules))
        except Exception:
            return None
        files = os.environ.get("_LMFILES_", "").split(":")
        return [re.sub(r"\.lua$", "", os.path.relpath(e, self.all_modules)) for e in files if e]


def kind_of(ec: Any) -> str:
    return "data" if "data_sources" in ec and ec.get_ref("data_sources") else "software"


def main() -> None:
    with open(os.path.join(HERE, "question.json")) as file:
        question = json.load(file)
    reading["announce_reading"]()
    # As `eb --missing-modules` does, it leaves checking the operating system to the build.
    robot.process_easyconfig = read
    try:
        survey = Survey(question)
        answer = survey.follow() if "follow" in question else survey.answer()
    except Exception as error:
        traceback.print_exc()
        answer = {"problem": str(getattr(error, "msg", "") or error)}
    with open(os.path.join(HERE, "answer.json"), "w") as file:
        json.dump(answer, file)
    sys.stderr.flush()
    os._exit(0)
