"""Runs inside the site's own `eb`, for survey.py: find an easyconfig by its name, and read it."""

import functools
import json
import os
import re
import runpy
from typing import Any, Dict, List

from easybuild.framework.easyconfig import easyconfig as easyconfigs
from easybuild.framework.easyconfig.format.pyheaderconfigobj import EasyConfigFormatConfigObj
from easybuild.tools import config, filetools, github

Json = Dict[str, Any]
HERE = os.path.dirname(__file__)
is_fetched = runpy.run_path(os.path.join(HERE, "pinning.py"))["is_fetched"]


def find(name: str) -> str:
    """As in `eb NAME`, what `from-commit` or `from-pr` has brought comes first."""
    for number in config.build_option("from_pr"):
        for path in github.fetch_easyconfigs_from_pr(int(number)):
            if os.path.basename(path) == name:
                return path
    tops = config.build_option("robot_path")
    if config.build_option("from_commit"):
        tops = sorted(tops, key=is_fetched, reverse=True)
    for top in filter(os.path.isdir, tops):
        if name in easyconfigs_in(top):
            return os.path.join(top, easyconfigs_in(top)[name])
    raise ValueError("no such easyconfig was found")


@functools.lru_cache(maxsize=None)
def easyconfigs_in(top: str) -> Dict[str, str]:
    """By name. EasyBuild's own `locate_files` would walk the directory again for each."""
    ignored = list(config.build_option("ignore_dirs"))
    if not config.build_option("consider_archived_easyconfigs"):
        ignored.append(easyconfigs.EASYCONFIGS_ARCHIVE_DIR)
    index = None if config.build_option("ignore_index") else filetools.load_index(top, ignored)
    paths = sorted(index or filetools.create_index(top, ignored), reverse=True)
    return {os.path.basename(each): each for each in paths}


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
