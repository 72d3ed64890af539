"""Which easyconfigs an earlier build of the pull request has staged from the same inputs."""

import functools
import glob
import hashlib
import os
from typing import Dict, Iterable, List, Set, Tuple

import live
from files import Json, files_by_name, is_regular, lies_in, sha256_of
from staged import Staged

# These name places that differ for each build, or change nothing in what is installed.
NOT_IN_KEY = "--tmpdir", "--buildpath", "--robot", "--rebuild", "--parallel="
state_of = functools.lru_cache(maxsize=None)(live.state_of)
checksum_of = functools.lru_cache(maxsize=None)(sha256_of)


def mark_reusable(settings: Json, plan: Json) -> None:
    checkout, by_name = os.path.realpath(settings["checkout"]), {}
    in_checkout = files_by_name(checkout)
    for number, build in enumerate(plan["builds"]):
        by_name[build["easyconfig"]] = build
        build.update(directory=os.path.join(settings["staging"], str(number)), key="")
        if "problem" in build:
            continue
        needs = [by_name[name] for name in build["needs"]]
        build["key"] = key_of(settings, plan, build, needs, in_checkout)
        earlier = settings["reusable"].get(build["key"])
        may_reuse = earlier and build["has_known_inputs"] and all("digest" in e for e in needs)
        if may_reuse and is_still_right(earlier, needs, checkout):
            build.update(earlier)


def key_of(
    settings: Json, plan: Json, build: Json, needs: List[Json], in_checkout: Dict[str, List[str]]
) -> str:
    """A hash of the inputs that are known before the build, by which an earlier one is found."""
    checkout = os.path.realpath(settings["checkout"])
    configuration = [each for each in build["configuration"] if not each.startswith(NOT_IN_KEY)]
    # A file without a checksum may also lie beside the site's easyconfigs or sources.
    unchecked = [file["name"] for file in build["files"] if not file["sha256"]]
    paths = {path for file in build["files"] for path in in_checkout.get(file["name"], ())}
    paths |= {build["path"], *build["code"], *build["site_code"], settings["site_script"]}
    paths |= {each for each in build["easyblocks"] if lies_in(each, settings["staging"])}
    paths |= named_by(configuration, checkout) | at_the_site(build, unchecked)
    ingredients = [
        [build[key] for key in ("inputs", "module", "subdir", "options", "files", "defaults")],
        [build[key] for key in ("loads", "group", "directory_mode", "before")],
        [each.replace(checkout, "") for each in configuration],
        [settings[key] for key in ("variables", "load_modules")],
        [plan["version"], plan["roots"], bool(plan["test_only"])],
        checksums_of(paths, checkout, os.path.realpath(settings["staging"])),
        [each["key"] for each in needs],
    ]
    return hashlib.sha256(ascii(ingredients).encode()).hexdigest()


def is_still_right(earlier: Json, needs: List[Json], checkout: str) -> bool:
    """Whether the earlier build can be reused, because all that it really used is unchanged."""
    staged = Staged(earlier["directory"])
    if staged.digest != earlier["digest"]:
        return False
    changes = staged.changes
    used = {**changes["rests_on"], **changes["also_used"]}
    return (
        changes["needs"] == [each["digest"] for each in needs]
        and all(state_of(os.path.join(checkout, path)) == state for path, state in used.items())
        and staged.is_intact(earlier["digest"])
    )


def named_by(options: List[str], checkout: str) -> Set[str]:
    """The checkout's files that these options name. Easyblocks are left out, because only those
    that the easyconfig uses count."""
    values = (each.rpartition("=")[2] for each in options if "include-easyblocks" not in each)
    patterns = (pattern.strip("'") for value in values for pattern in value.split(","))
    return {
        path for each in patterns for path in glob.glob(os.path.join(glob.escape(checkout), each))
    }


def at_the_site(build: Json, names: List[str]) -> Set[str]:
    software = build["software"][0]
    tops = [*build["robot_paths"], *build["sourcepaths"][build["kind"]]]
    directories = [os.path.dirname(build["path"])]
    directories += [
        os.path.join(top, below)
        for top in tops
        for below in ("", software, os.path.join(software[0].lower(), software))
    ]
    return {os.path.join(directory, name) for directory in directories for name in names}


def checksums_of(paths: Iterable[str], checkout: str, staging: str) -> List[Tuple[str, str]]:
    real = {os.path.realpath(path) for path in paths if path}
    files = [path for path in real if is_regular(path) and os.access(path, os.R_OK)]
    return sorted(
        (relative_to(staging, relative_to(checkout, path)), checksum_of(path)) for path in files
    )


def relative_to(checkout: str, path: str) -> str:
    """Each build has a checkout and a staging directory of its own."""
    return os.path.relpath(path, checkout) if lies_in(path, checkout) else path
