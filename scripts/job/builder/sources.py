"""Downloaded sources, kept for later builds. No build can write here: only this program does.

A file with a SHA-256 in its easyconfig is kept under the checksum of its real content, so all pull
requests can share it. Any other is kept for its own pull request, by name and address.
"""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import tempfile
from typing import Dict, List

from files import Json, lies_in, sha256_of
from view_sandbox import group_id


def places(settings: Json, file: Json) -> List[str]:
    if file["sha256"]:
        return [os.path.join(settings["shared_sources"], each) for each in file["sha256"]]
    name = hashlib.sha256(ascii([file["name"], file["origin"]]).encode()).hexdigest()
    return [os.path.join(settings["own_sources"], name)]


def bring(settings: Json, files: List[Json], directory: str) -> None:
    for file in files:
        for place in places(settings, file):
            with contextlib.suppress(OSError):
                if settings["is_fresh"] and not file["sha256"]:
                    os.unlink(place)  # its address may have other content by now
                shutil.copyfile(place, os.path.join(directory, file["name"]))
                os.utime(place)  # `clean` goes by this


def keep(settings: Json, files: List[Json], directory: str, is_unpacked: bool) -> None:
    """Without a checksum, only unpacking shows that a file is whole. The build may still run."""
    by_name = {file["name"]: file for file in files if is_unpacked or file["sha256"]}
    with contextlib.suppress(OSError):
        for _, _, names, descriptor in os.fwalk(directory):
            for name in by_name.keys() & set(names):
                wanted = places(settings, by_name[name])
                if not any(map(os.path.exists, wanted)):
                    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                    store(os.open(name, flags, dir_fd=descriptor), by_name[name], wanted)


def store(descriptor: int, file: Json, wanted: List[str]) -> None:
    directory = os.path.dirname(wanted[0])
    os.makedirs(directory, exist_ok=True)
    with open(descriptor, "rb") as source, tempfile.TemporaryDirectory(dir=directory) as drafts:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return
        draft = os.path.join(drafts, "file")
        with open(draft, "wb") as copy:
            os.fchmod(copy.fileno(), 0o600)  # it may be licensed to one group
            shutil.copyfileobj(source, copy)
        place = os.path.join(directory, sha256_of(draft)) if file["sha256"] else wanted[0]
        if place in wanted:
            os.replace(draft, place)


def paths_of(site: Dict[str, str], scratch: str) -> Dict[str, str]:
    """By kind, where the site's own configuration has EasyBuild put its downloads."""
    usual = site.get("sourcepath", "")
    data = site.get("sourcepath-data", "None")
    named = {"software": usual, "data": usual if data == "None" else data}
    first = {kind: re.split(":|, ", paths)[0] for kind, paths in named.items()}
    # One that is relative lies in the checkout.
    return {k: path for k, path in first.items() if path[:1] == "/" and not lies_in(path, scratch)}


def stage(settings: Json, plan: Json, build: Json) -> List[Json]:
    """Put its downloads beside what it has staged, since `clean` may empty the cache."""
    top, staged = plan.get("source_paths", {}).get(build["kind"]), []
    for file in build["files"] if top else ():
        cached = next(filter(os.path.exists, places(settings, file)), None)
        if cached and file["place"]:
            copy = os.path.join(build["directory"], "sources", str(len(staged)))
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            try:
                os.link(cached, copy)
            except OSError:
                shutil.copy(cached, copy)
            staged.append(
                {
                    "path": os.path.join(top, file["place"]),
                    "sha256": os.path.basename(cached) if file["sha256"] else sha256_of(copy),
                    "directory_mode": build["directory_mode"],
                    "gid": group_id(build["group"]) if build["group"] else -1,
                }
            )
    return staged
