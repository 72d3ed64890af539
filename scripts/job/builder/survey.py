"""Runs inside the site's own `eb`, 4.9 or 5.x, and says which easyconfigs are not installed.

`eb` has no option that prints the edges of a graph. But an easyconfig is Python, so `eb` is given
one that calls `main`. That way the site's wrapper, configuration, hooks and modules tool all apply.
A pull request's easyconfigs run in this process, so the answer is not trusted.
"""

import glob
import hashlib
import inspect
import json
import os
import re
import shutil
import sys
import tempfile
import traceback
from typing import Any, Dict, Iterator, List, Optional

from easybuild.framework.easyconfig import easyconfig as easyconfigs
from easybuild.tools import config, filetools
from easybuild.tools.module_naming_scheme.utilities import det_full_ec_version
from easybuild.tools.modules import modules_tool
from easybuild.tools.version import EASYBLOCKS_VERSION, FRAMEWORK_VERSION

Json = Dict[str, Any]


class Survey:
    def __init__(self, question: Json) -> None:
        self.question = question
        self.builds: Dict[str, Json] = {}
        self.installed: List[str] = []
        self.software_dir = self.in_stack("software")
        self.modules_dir = self.in_stack("modules")
        self.suffix = config.build_option("suffix_modules_path")
        self.modules = modules_tool()
        live = os.path.join(question["installpath"], self.modules_dir, self.suffix)
        if os.path.isdir(live):
            self.modules.prepend_module_path(live)
        # What `from-commit` and `from-pr` have fetched comes first.
        self.robot_paths = sorted(config.build_option("robot_path"), key=is_fetched, reverse=True)

    def in_stack(self, kind: str) -> str:
        path = config.install_path(kind)
        for top in self.question["prefix"], self.question["installpath"]:
            if path.startswith(top + "/"):
                return os.path.relpath(path, top)
        raise ValueError("EasyBuild puts %s in %s, outside the install path" % (kind, path))

    def is_installed(self, module: str) -> bool:
        paths = [os.path.join(top, module) for top in os.environ.get("MODULEPATH", "").split(":")]
        if any(os.path.isfile(path + suffix) for path in paths for suffix in ("", ".lua")):
            return True
        # The modules tool is slow, and is needed only for an alias.
        has_aliases = any(glob.glob(glob.escape(os.path.dirname(p)) + "/.modulerc*") for p in paths)
        return has_aliases and self.modules.exist([module], skip_avail=True)[0]

    def add_entry(self, entry: Json) -> List[Json]:
        """Returns its missing dependencies."""
        name = entry["easyconfig"]
        try:
            path = os.path.abspath(
                entry["path"] if os.path.isfile(entry["path"]) else self.find(name)
            )
            (parsed,) = easyconfigs.process_easyconfig(path, validate=False)
            if self.is_installed(parsed["full_mod_name"]) and not self.is_outdated(entry, parsed):
                self.installed.append(name)
                return []
            return self.add(name, parsed)
        except Exception as error:
            self.builds[name] = {"problem": cause(error)}
            return []

    def add_dependency(self, dependency: Json) -> List[Json]:
        version = det_full_ec_version(dependency)
        name = "%s-%s.eb" % (dependency["name"], version)
        if name in self.builds:
            modules = self.builds[name].get("module"), dependency["full_mod_name"]
            if modules[0] not in (None, modules[1]):
                problem = (
                    "it is needed both as `%s` and as `%s`, and can be built only once" % modules
                )
                self.builds[name] = {"problem": problem, "module": modules[1]}
            return []
        try:
            path = easyconfigs.robot_find_easyconfig(dependency["name"], version) or self.find(name)
            hidden = bool(dependency.get("hidden"))
            (parsed,) = easyconfigs.process_easyconfig(path, validate=False, hidden=hidden)
            return self.add(name, parsed)
        except Exception as error:
            self.builds[name] = {"problem": cause(error), "module": dependency["full_mod_name"]}
            return []

    def find(self, name: str) -> str:
        try:
            ignored = [*config.build_option("ignore_dirs"), "__archive__"]
            return filetools.locate_files([name], self.robot_paths, ignore_subdirs=ignored)[0]
        except Exception:
            raise ValueError("no such easyconfig was found") from None

    def is_outdated(self, entry: Json, parsed: Json) -> bool:
        if entry["rebuild"] or entry["easyconfig"] not in self.question["edited"]:
            return bool(entry["rebuild"])
        subdir = easyconfigs.ActiveMNS().det_install_subdir(parsed["ec"])
        installed = os.path.join(self.question["installpath"], self.software_dir, subdir)
        copies = glob.glob(glob.escape(installed) + "/easybuild/*.eb")
        return checksum(parsed["spec"]) not in map(checksum, copies)

    def add(self, name: str, parsed: Json) -> List[Json]:
        ec, path = parsed["ec"], parsed["spec"]
        easyblock = easyconfigs.get_easyblock_class(ec["easyblock"], name=ec["name"])
        needs = [each for each in parsed["dependencies"] if not each.get("external_module")]
        toolchain = ec["toolchain"]
        label = "" if toolchain["name"] == "system" else "%(name)s-%(version)s" % toolchain
        if is_fetched(path):
            shutil.copy(path, self.question["fetched"])
        app = easyblock(ec)
        # Each has a log file, and every later message would go to all that are still open.
        app.close_log()
        self.builds[name] = {
            "path": os.path.basename(path) if is_fetched(path) else path,
            "checksum": checksum(path),
            "software": [
                ec["name"],
                ec["versionprefix"] + ec["version"],
                label,
                ec["versionsuffix"],
            ],
            "module": parsed["full_mod_name"],
            "subdir": easyconfigs.ActiveMNS().det_install_subdir(ec),
            "hidden": bool(parsed["hidden"]),
            "loads": [each["full_mod_name"] for each in needs],
            "files": list(files_of(app)),
            "sourcepaths": [os.path.abspath(each) for each in config.source_paths()],
            "code": code_of(easyblock, ec),
        }
        return [each for each in needs if not self.is_installed(each["full_mod_name"])]

    def answer(self) -> Json:
        missing = [each for entry in self.question["entries"] for each in self.add_entry(entry)]
        while missing:
            missing += self.add_dependency(missing.pop())
        return {
            "builds": self.builds,
            "installed": self.installed,
            "software_dir": self.software_dir,
            "modules_dir": self.modules_dir,
            "suffix": self.suffix,
            "version": "%s %s" % (FRAMEWORK_VERSION, EASYBLOCKS_VERSION),
        }


def is_fetched(path: str) -> bool:
    return path.startswith(tempfile.gettempdir() + "/")


def checksum(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


def files_of(app: Any) -> Iterator[Json]:
    """Its sources and patches, also those of its extensions and components."""
    ec = app.cfg
    owners = [ec]
    if ec.get_ref("exts_list"):
        found = app.collect_exts_file_info(fetch_files=False, verify_checksums=False)
        owners += [dict(each.get("options", {}), **each) for each in found]
    for owner in owners:
        kinds = "sources", "data_sources", "patches", "postinstallpatches"
        files = [file for kind in kinds if kind in owner for file in owner[kind] or []]
        checksums = owner.get("checksums") or []
        for index, file in enumerate(files):
            name = file_name(file)
            own = (
                checksums[index : index + 1] if isinstance(checksums, (list, tuple)) else checksums
            )
            own = [own.get(name)] if isinstance(own, dict) else own
            own = [each.get(name) if isinstance(each, dict) else each for each in own]
            listed = repr(own if any(own) else app.get_checksums_from_json().get(name))
            yield {
                "name": name,
                "sha256": re.findall(r"\b[0-9a-f]{64}\b", listed),
                "origin": repr([file, owner.get("source_urls"), listed]),
            }


def file_name(file: Any) -> Optional[str]:
    if isinstance(file, dict):
        file = file.get("filename") or file.get("name") or ""
    return os.path.basename(file if isinstance(file, str) else file[0])


def code_of(easyblock: type, ec: Any) -> List[str]:
    """The Python files that may take part in its build."""
    own, waiting = set(), [each.__module__ for each in easyblock.__mro__]
    while waiting:
        name = waiting.pop()
        if name not in own and name.startswith("easybuild.easyblocks."):
            own.add(name)
            for value in vars(sys.modules[name]).values():
                origin = (
                    value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
                )
                waiting += [origin] if origin in sys.modules else []
    paths = [config.build_option("hooks") or ""]
    for name, module in list(sys.modules.items()):
        if name in own or not name.startswith("easybuild.easyblocks."):
            paths.append(getattr(module, "__file__", None) or "")
    # Which easyblocks these use is known only while they are built.
    if ec.get_ref("exts_list") or "components" in ec:
        included = os.path.join(tempfile.gettempdir(), "included-easyblocks*/**/*.py")
        paths += glob.glob(included, recursive=True)
    paths = [os.path.realpath(path) for path in paths if path]
    return sorted({path for path in paths if path.startswith(os.getcwd() + "/")})


def cause(error: Exception) -> str:
    text = str(getattr(error, "msg", "") or error)
    return re.sub(r"(?<![\w.])/\S*/| \(at easybuild/.*", "", text[:2000])


def main(directory: str) -> None:
    with open(os.path.join(directory, "question.json")) as file:
        question = json.load(file)
    try:
        answer = Survey(question).answer()
    except Exception as error:
        traceback.print_exc()
        answer = {"problem": str(getattr(error, "msg", "") or error)}
    with open(os.path.join(directory, "answer.json"), "w") as file:
        json.dump(answer, file)
    sys.stderr.flush()
    os._exit(0)
