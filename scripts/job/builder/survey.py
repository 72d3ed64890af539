"""Runs inside the site's own `eb`, 4.9 or 5.x, and says what that would build, and where.

`eb` has no option that prints the edges of a graph. But an easyconfig is Python, so `eb` is given
one that calls `main`. That way the site's wrapper, configuration, hooks and modules tool all apply.
A pull request's easyconfigs run in this process, so the answer is not trusted.
"""

import contextlib
import glob
import hashlib
import json
import os
import re
import runpy
import shutil
import stat
import sys
import tempfile
import traceback
from typing import Any, Dict, List, Optional, Set

from easybuild.framework import easyblock as easyblocks
from easybuild.framework.easyconfig import easyconfig as easyconfigs
from easybuild.framework.easyconfig.format.pyheaderconfigobj import EasyConfigFormatConfigObj
from easybuild.tools import config, filetools, options, robot
from easybuild.tools.environment import restore_env
from easybuild.tools.module_naming_scheme.utilities import det_full_ec_version
from easybuild.tools.modules import modules_tool
from easybuild.tools.version import EASYBLOCKS_VERSION, FRAMEWORK_VERSION

Json = Dict[str, Any]
HERE = os.path.dirname(__file__)
inputs = runpy.run_path(os.path.join(HERE, "inputs.py"))
# A build can't write in these, and they are no part of the stack.
ELSEWHERE = "tmp_logdir", "failed_install_logs_path", "failed_install_build_dirs_path"


class Survey:
    def __init__(self, question: Json) -> None:
        self.question = question
        self.builds: Dict[str, Json] = {}
        self.parsed: Dict[str, Json] = {}
        self.installed: List[str] = []
        self.configured = configured()
        self.roots = roots_of(self.configured.options)
        self.suffix = config.build_option("suffix_modules_path")
        self.all_modules = os.path.normpath(os.path.join(self.roots["modules"], self.suffix))
        # EasyBuild has put the stand-in for this first, and would put it there again.
        first, *others = os.environ["MODULEPATH"].split(":")
        os.environ["MODULEPATH"] = ":".join([first, self.all_modules, *others])
        self.modules = modules_tool()
        # What `from-commit` and `from-pr` have fetched comes first.
        self.robot_paths = sorted(config.build_option("robot_path"), key=is_fetched, reverse=True)
        self.site_code = inputs["site_code"]()
        self.defaults = self.apply_defaults()

    def apply_defaults(self) -> List[str]:
        """The target's options that the site has not set, and that this EasyBuild has."""
        words = []
        for name, value in self.question["defaults"].items():
            if not getattr(self.configured.options, name, True):
                config.update_build_option(name, value)
                text = value if isinstance(value, str) else ",".join(value)
                words.append("--%s=%s" % (name.replace("_", "-"), text))
        return words

    def missing_among(self, modules: List[str]) -> Set[str]:
        # For a single name, EasyBuild would not use the list that it has already.
        found = self.modules.exist([*modules, *modules[:1]], maybe_partial=False)
        return {module for module, is_there in zip(modules, found) if not is_there}

    def is_shown(self, module: str) -> bool:
        """Slow, but it also knows partial names and a site's own aliases."""
        return self.modules.exist([module], skip_avail=True)[0]

    def add_entry(self, entry: Json) -> List[Json]:
        """Returns its missing dependencies."""
        name = entry["easyconfig"]
        try:
            path = os.path.abspath(
                entry["path"] if os.path.isfile(entry["path"]) else self.find(name)
            )
            (parsed,) = read(path)
            is_missing = self.missing_among([parsed["full_mod_name"]])
            if not (is_missing or self.is_forced(entry) or self.is_edited(name, parsed)):
                self.installed.append(name)
                return []
            return self.add(name, parsed)
        except Exception as error:
            self.builds[name] = {"problem": cause(error)}
            return []

    def add_dependency(self, dependency: Json) -> List[Json]:
        version, module = det_full_ec_version(dependency), dependency["full_mod_name"]
        name = "%s-%s.eb" % (dependency["name"], version)
        if name in self.builds:
            modules = self.builds[name].get("module"), module
            if modules[0] not in (None, module):
                problem = (
                    "it is needed both as `%s` and as `%s`, and can be built only once" % modules
                )
                self.builds[name] = {"problem": problem, "module": module}
            return []
        try:
            path = easyconfigs.robot_find_easyconfig(dependency["name"], version)
            if not path and self.is_shown(module):
                return []
            (parsed,) = read(path or self.find(name), hidden=bool(dependency.get("hidden")))
            return self.add(name, parsed)
        except Exception as error:
            self.builds[name] = {"problem": cause(error), "module": module}
            return []

    def find(self, name: str) -> str:
        try:
            ignored = list(config.build_option("ignore_dirs"))
            if not config.build_option("consider_archived_easyconfigs"):
                ignored.append(easyconfigs.EASYCONFIGS_ARCHIVE_DIR)
            return filetools.locate_files([name], self.robot_paths, ignore_subdirs=ignored)[0]
        except Exception:
            raise ValueError("no such easyconfig was found") from None

    def is_forced(self, entry: Json) -> bool:
        return bool(
            entry["rebuild"] or self.configured.options.rebuild or self.configured.options.force
        )

    def is_edited(self, name: str, parsed: Json) -> bool:
        if name not in self.question["edited"]:
            return False
        subdir = easyconfigs.ActiveMNS().det_install_subdir(parsed["ec"])
        installed = os.path.join(self.roots[kind_of(parsed["ec"])], subdir)
        copies = glob.glob(glob.escape(installed) + "/easybuild/*.eb")
        return checksum(parsed["spec"]) not in map(checksum, copies)

    def add(self, name: str, parsed: Json) -> List[Json]:
        ec, path, needs = parsed["ec"], parsed["spec"], parsed["dependencies"]
        naming, toolchain = easyconfigs.ActiveMNS(), ec["toolchain"]
        if config.build_option("stop") or ec["stop"]:
            raise ValueError("with `stop` or `fetch`, EasyBuild would not install it")
        if is_fetched(path):
            shutil.copy(path, self.question["fetched"])
        missing = self.missing_among([each["full_mod_name"] for each in needs])
        label = "" if toolchain["name"] == "system" else "%(name)s-%(version)s" % toolchain
        version = ec["versionprefix"] + ec["version"]
        external = [each["full_mod_name"] for each in needs if each.get("external_module")]
        # In a hierarchy, the toolchain's module has to be loaded before the others.
        ordered = sorted(needs, key=lambda each: each["name"] != toolchain["name"])
        self.parsed[name] = parsed
        self.builds[name] = {
            "path": os.path.basename(path) if is_fetched(path) else path,
            "checksum": checksum(path),
            "software": [ec["name"], version, label, ec["versionsuffix"]],
            "module": parsed["full_mod_name"],
            "kind": kind_of(ec),
            "subdir": naming.det_install_subdir(ec),
            "classes": list(naming.det_module_symlink_paths(ec)),
            "levels": list(naming.det_modpath_extensions(ec)),
            "first_levels": list(naming.det_init_modulepaths(ec)),
            "hidden": bool(parsed["hidden"]),
            "loads": [[each["full_mod_name"], each["short_mod_name"]] for each in ordered],
            "absent": [each for each in external if each in missing and not self.is_shown(each)],
            **easyblock_facts(ec),
        }
        return [e for e in needs if e["full_mod_name"] in missing - set(external)]

    def order_of(self, name: str, earlier: Set[str]) -> List[str]:
        """As EasyBuild would build an entry, which decides who writes a shared file last."""
        by_module = {self.builds[each].get("module"): each for each in self.builds}
        survey = self

        class AfterEarlierEntries:
            def available(self) -> List[str]:
                return []

            def exist(self, modules: List[str], **_: object) -> List[bool]:
                names = map(by_module.get, modules)
                return [
                    each in earlier or "path" not in survey.builds.get(each, ()) for each in names
                ]

        if name not in self.parsed:
            return [name] if name in self.builds else []
        try:
            found = robot.resolve_dependencies([self.parsed[name]], AfterEarlierEntries())
            names = [by_module[each["full_mod_name"]] for each in found]
        except Exception:
            names = []  # they need each other, which the first job will say
        return [*names[:-1], name]

    def answer(self) -> Json:
        entries = self.question["entries"]
        missing = [each for entry in entries for each in self.add_entry(entry)]
        while missing:
            missing += self.add_dependency(missing.pop())
        orders: Dict[str, List[str]] = {}
        for name in (entry["easyconfig"] for entry in entries):
            orders[name] = self.order_of(name, {e for order in orders.values() for e in order})
        chosen = self.configured.options
        return {
            "builds": self.builds,
            "orders": orders,
            "installed": self.installed,
            "forced": [entry["easyconfig"] for entry in entries if self.is_forced(entry)],
            "roots": self.roots,
            "suffix": self.suffix,
            "version": "%s %s" % (FRAMEWORK_VERSION, EASYBLOCKS_VERSION),
            "configuration": sorted(self.configured.generate_cmd_line()),
            "site_code": self.site_code,
            "defaults": self.defaults,
            "robot_paths": [each for each in chosen.robot_paths if not is_fetched(each)],
            "naming_schemes": list(chosen.include_module_naming_schemes),
            "elsewhere": [name for name in ELSEWHERE if getattr(chosen, name, None)],
            "sourcepaths": {
                "software": list(map(os.path.abspath, config.source_paths())),
                "data": list(map(os.path.abspath, data_source_paths())),
            },
            "directory_mode": directory_mode(),
            "has_parallel": chosen.parallel is not None,
            "has_optarch": has_optarch(),
            "takes_lock": not chosen.ignore_locks,
            "repository": chosen.repository,
            "makes_packages": bool(chosen.package),
        }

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


def configured() -> Any:
    """EasyBuild's options without those that only this run has, which all name its directory."""
    environment, temporary = dict(os.environ), tempfile.tempdir
    words = [each for each in sys.argv[1:] if HERE not in each]
    parser = options.parse_options(
        [*words, "--tmpdir=" + tempfile.gettempdir()], with_include=False
    )
    restore_env(environment)
    tempfile.tempdir = temporary
    return parser


def roots_of(chosen: Any) -> Dict[str, str]:
    roots = {}
    for kind in "software", "modules", "data":
        usual = os.path.join(chosen.installpath, getattr(chosen, "subdir_" + kind, kind))
        roots[kind] = getattr(chosen, "installpath_" + kind, None) or usual
    archive = chosen.repositorypath
    roots["archive"] = archive if isinstance(archive, str) else os.path.join(*archive)
    roots["locks"] = chosen.locks_dir or os.path.join(roots["software"], ".locks")
    return {kind: os.path.abspath(path) for kind, path in roots.items()}


def has_optarch() -> bool:
    """It may be set for single compilers, and every toolchain builds a part with GCC."""
    optarch = config.build_option("optarch")
    return "GCC" in optarch if isinstance(optarch, dict) else bool(optarch)


def kind_of(ec: Any) -> str:
    return "data" if "data_sources" in ec and ec.get_ref("data_sources") else "software"


def data_source_paths() -> List[str]:
    return getattr(config, "source_paths_data", list)()


def directory_mode() -> int:
    """With EasyBuild's umask, and the setgid and sticky bits that it adds."""
    path = os.path.join(tempfile.mkdtemp(), "new")
    with contextlib.suppress(OSError):
        os.removexattr(os.path.dirname(path), "system.posix_acl_default")
    os.chmod(os.path.dirname(path), 0o700)
    filetools.mkdir(path, parents=True)
    return stat.S_IMODE(os.stat(path).st_mode)


def easyblock_facts(ec: Any) -> Json:
    """`eb --missing-modules` makes no easyblock, so a failure here must not stop the build."""
    groups = []

    def note_group(name: str) -> Any:
        groups.append(name)
        return name, os.getgid()

    easyblocks.use_group = note_group
    easyblock = easyconfigs.get_easyblock_class(
        config.build_option("easyblock") or ec["easyblock"], name=ec["name"]
    )
    facts = {"files": [], "code": inputs["code_of"](easyblock, ec), "has_known_inputs": False}
    for each in easyblock, easyblocks.EasyBlock:
        with contextlib.suppress(Exception):
            app = each.__new__(each)
            try:
                app.__init__(ec.copy(validate=False))
                app.update_config_template_run_step()
                facts["files"] = list(inputs["files_of"](app))
            finally:
                # Each easyblock opens a log, and later messages would go to all open logs.
                app.close_log()
            facts["has_known_inputs"] = each is easyblock
            break
    is_alias = "ModuleRC" in [each.__name__ for each in easyblock.__mro__]
    return dict(facts, group=groups[0] if groups else "", is_alias=is_alias)


def is_fetched(path: str) -> bool:
    return path.startswith(tempfile.gettempdir() + "/")


def checksum(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


def read(path: str, hidden: Any = None, **_: object) -> List[Json]:
    return easyconfigs.process_easyconfig(path, validate=False, hidden=hidden)


def announce_reading() -> None:
    """While an easyconfig's own code runs, a file names it. The first job watches for how long."""
    paths, reading = [], os.path.join(HERE, "reading")
    make, run_code = easyconfigs.EasyConfig.__init__, EasyConfigFormatConfigObj.parse_pyheader

    def make_named(ec: Any, path: Any, *arguments: Any, **options: Any) -> None:
        paths.append(os.path.basename(path or ""))
        make(ec, path, *arguments, **options)

    def run_announced(*arguments: Any) -> None:
        with open(reading, "w") as file:
            json.dump({"easyconfig": paths[-1] if paths else "", "number": len(paths)}, file)
        try:
            run_code(*arguments)
        finally:
            os.unlink(reading)

    easyconfigs.EasyConfig.__init__ = make_named
    EasyConfigFormatConfigObj.parse_pyheader = run_announced


def cause(error: Exception) -> str:
    text = str(getattr(error, "msg", "") or error)
    return re.sub(r"(?<![\w.])/\S*/| \(at easybuild/.*", "", text[:2000])


def main() -> None:
    with open(os.path.join(HERE, "question.json")) as file:
        question = json.load(file)
    announce_reading()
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
