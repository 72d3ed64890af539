"""Runs inside the site's own `eb`, for survey.py: the files that go into an easyconfig's build."""

import contextlib
import glob
import inspect
import os
import re
import sys
import tempfile
from typing import Any, Container, Dict, Iterator, List

from easybuild.framework import easyblock as framework
from easybuild.framework.easyconfig.easyconfig import get_easyblock_class
from easybuild.tools import config

Json = Dict[str, Any]
EASYBLOCKS = "easybuild.easyblocks."


def facts_of(ec: Any, to_locate: Container[str]) -> Json:
    """`eb --missing-modules` makes no easyblock, so a failure here must not stop the build."""
    groups = []

    def note_group(name: str) -> Any:
        groups.append(name)
        return name, os.getgid()

    framework.use_group = note_group
    easyblock = get_easyblock_class(
        config.build_option("easyblock") or ec["easyblock"], name=ec["name"]
    )
    facts = {"files": [], "has_known_inputs": False, "checksums_file": None}
    for each in easyblock, framework.EasyBlock:
        with contextlib.suppress(Exception):
            app = each.__new__(each)
            try:
                app.__init__(ec.copy(validate=False))
                app.update_config_template_run_step()
                facts["files"] = list(files_of(app, to_locate))
                facts["checksums_file"] = locate(app, "checksums.json")
            finally:
                # Each easyblock opens a log, and later messages would go to all open logs.
                app.close_log()
            facts["has_known_inputs"] = each is easyblock
            break
    is_alias = "ModuleRC" in [each.__name__ for each in easyblock.__mro__]
    return dict(facts, easyblock=easyblock, group=groups[0] if groups else "", is_alias=is_alias)


def files_of(app: Any, to_locate: Container[str]) -> Iterator[Json]:
    """Its sources and patches, also those of its extensions and components. Looking for a file
    takes dozens of system calls, so of the sources only those in `to_locate` get a `path`."""
    ec = app.cfg
    prefers_json = config.build_option("checksum_priority") == config.CHECKSUM_PRIORITY_JSON
    for owner in [ec, *extensions_of(app)]:
        kinds = "sources", "data_sources", "patches", "postinstallpatches"
        files = [(kind, file) for kind in kinds if kind in owner for file in owner[kind] or []]
        checksums = owner.get("checksums") or []
        for index, (kind, file) in enumerate(files):
            written, details = file_name(file), file if isinstance(file, dict) else {}
            name, is_patch = os.path.basename(written), kind.endswith("patches")
            own = (
                checksums[index : index + 1] if isinstance(checksums, (list, tuple)) else checksums
            )
            own = [own.get(name)] if isinstance(own, dict) else own
            own = [each.get(name) if isinstance(each, dict) else each for each in own]
            is_own = any(own) and not prefers_json
            in_json = None if is_own else app.get_checksums_from_json().get(written)
            listed = repr(own if is_own else in_json)
            where = {"extension": owner is not ec, "alt_location": details.get("alt_location")}
            is_plain = where["extension"] and not details.get("git_config")
            software = where["alt_location"] or app.name
            yield {
                "name": name,
                "sha256": re.findall(r"\b[0-9a-f]{64}\b", listed),
                "origin": repr([file, owner.get("source_urls"), listed]),
                # Where EasyBuild puts a download, below its source path.
                "place": os.path.join(
                    software[0].lower(),
                    software,
                    "extensions" * is_plain,
                    name if "://" in written else written,
                ),
                "path": locate(app, written, **where) if is_patch or name in to_locate else None,
                "is_patch": is_patch,
                "in_json": None if is_own else repr(in_json),
            }


def extensions_of(app: Any) -> List[Json]:
    if not app.cfg.get_ref("exts_list"):
        return []
    found = app.collect_exts_file_info(fetch_files=False, verify_checksums=False)
    if not any("sources" in each for each in found):
        # EasyBuild 4 names an extension's source only when it fetches it, so it gets to pretend.
        app.get_checksums_from_json()
        app.obtain_file = lambda name, **_: name
        try:
            fetched = app.collect_exts_file_info(fetch_files=True, verify_checksums=False)
        finally:
            del app.obtain_file
        for each, other in zip(found, fetched):
            each["sources"] = [other["src"]] if "src" in other else []
    return [dict(each.get("options", {}), **each) for each in found]


def file_name(file: Any) -> str:
    if isinstance(file, dict):
        file = file.get("filename") or file.get("name") or ""
    return file if isinstance(file, str) else file[0]


def locate(app: Any, name: str, **where: object) -> Any:
    """None if it has to be downloaded. EasyBuild would download an address in any case."""
    if "://" not in name:
        return app.obtain_file(name, no_download=True, warning_only=True, **where)
    return None


def site_code() -> List[str]:
    """Its hooks, and the naming schemes and toolchains that it has added."""
    patterns = "included-module-naming-schemes*/**/*.py", "included-toolchains*/**/*.py"
    return real_files([config.build_option("hooks") or "", *included(*patterns)])


def code_of(easyblock: type, ec: Any) -> List[str]:
    """The easyblocks that may take part in its build."""
    paths = modules_of(easyblock, "/")
    # Which easyblocks these use is known only while they are built.
    if ec.get_ref("exts_list") or "components" in ec:
        paths += included("included-easyblocks*/**/*.py")
    return real_files(paths)


def modules_of(easyblock: type, followed: str) -> List[str]:
    """The files of its classes, and what those of them that lie in `followed` import."""
    found: Dict[str, str] = {}
    waiting = [each.__module__ for each in easyblock.__mro__]
    while waiting:
        name = waiting.pop()
        if name in found or not name.startswith(EASYBLOCKS) or name not in sys.modules:
            continue
        found[name] = os.path.realpath(getattr(sys.modules[name], "__file__", None) or "/")
        for value in vars(sys.modules[name]).values() if found[name].startswith(followed) else ():
            origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            waiting += [origin] if origin in sys.modules else []
    return [path for path in found.values() if os.path.basename(path) not in ("", "__init__.py")]


def easyblock_file(name: str) -> str:
    """The one of this file name that EasyBuild would import. Empty if there is none."""
    packages = sys.modules[EASYBLOCKS[:-1]], sys.modules.get(EASYBLOCKS + "generic")
    paths = (os.path.join(top, name) for each in packages if each for top in each.__path__)
    return next(map(os.path.realpath, filter(os.path.isfile, paths)), "")


def included(*patterns: str) -> List[str]:
    top = glob.escape(tempfile.gettempdir())
    return [path for each in patterns for path in glob.glob(top + "/" + each, recursive=True)]


def real_files(paths: List[str]) -> List[str]:
    real = {os.path.realpath(path) for path in paths if path}
    return sorted(path for path in real if not path.startswith(tempfile.gettempdir() + "/"))
