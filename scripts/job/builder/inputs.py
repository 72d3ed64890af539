"""Runs inside the site's own `eb`, for survey.py: the files that go into an easyconfig's build."""

import glob
import inspect
import os
import re
import sys
import tempfile
from typing import Any, Dict, Iterator, List, Optional

from easybuild.tools import config

Json = Dict[str, Any]
EASYBLOCKS = "easybuild.easyblocks."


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


def site_code() -> List[str]:
    """Its hooks, and the naming schemes and toolchains that it has added."""
    patterns = "included-module-naming-schemes*/**/*.py", "included-toolchains*/**/*.py"
    return real_files([config.build_option("hooks") or "", *included(*patterns)])


def code_of(easyblock: type, ec: Any) -> List[str]:
    """The easyblocks that may take part in its build."""
    own, waiting = set(), [each.__module__ for each in easyblock.__mro__]
    while waiting:
        name = waiting.pop()
        if name not in own and name.startswith(EASYBLOCKS) and name in sys.modules:
            own.add(name)
            for value in vars(sys.modules[name]).values():
                origin = (
                    value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
                )
                waiting += [origin] if origin in sys.modules else []
    paths = [getattr(sys.modules[name], "__file__", None) or "" for name in own]
    # Which easyblocks these use is known only while they are built.
    if ec.get_ref("exts_list") or "components" in ec:
        paths += included("included-easyblocks*/**/*.py")
    return real_files(paths)


def included(*patterns: str) -> List[str]:
    top = glob.escape(tempfile.gettempdir())
    return [path for each in patterns for path in glob.glob(top + "/" + each, recursive=True)]


def real_files(paths: List[str]) -> List[str]:
    real = {os.path.realpath(path) for path in paths if path}
    return sorted(path for path in real if not path.startswith(tempfile.gettempdir() + "/"))
