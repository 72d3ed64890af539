"""Runs inside the site's own `eb`, for survey.py: is an installation made from other inputs than
the repository has now?

What it was made from is known from the bot's record, and otherwise from the copies that EasyBuild
keeps in the installation. Only what comes or came from the repository counts, so a newer EasyBuild
makes nothing outdated.
"""

import contextlib
import functools
import glob
import hashlib
import os
import re
import runpy
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Set

Json = Dict[str, Any]
HERE = os.path.dirname(__file__)
inputs = runpy.run_path(os.path.join(HERE, "inputs.py"))
state_of = runpy.run_path(os.path.join(HERE, "live.py"))["state_of"]
# Its key, since its file may have another name each time.
EASYCONFIG = "easyconfig"
# The site's own code changes nothing by itself, and easyblocks count only where they are used.
NOT_AN_INPUT = re.compile(r"--(hooks|include-|robot)")
MAX_DEPTH = 6


class Input(NamedTuple):
    name: str
    checksum: str
    # In the checkout. Empty for a file from elsewhere.
    path: str


class Comparison:
    """Of one easyconfig with its installation, if there is one."""

    def __init__(
        self, repository: "Repository", parsed: Json, installation: str, has_entry: bool
    ) -> None:
        self.repository, self.parsed, self.has_entry = repository, parsed, has_entry
        self.kept = os.path.join(installation, "easybuild")
        record = repository.records.get(parsed["full_mod_name"])
        self.record: Optional[Json] = (
            record if record and is_as_left(record, installation) else None
        )
        self.facts = inputs["facts_of"](parsed["ec"], repository.names)
        self.now: Dict[str, Input] = {}

    def find_inputs(self, options: List[str], is_installed: bool) -> None:
        """`options` are those of its own entry."""
        checkout, names = self.repository.checkout, self.repository.names
        self.now = {EASYCONFIG: self.input(self.parsed["spec"])}
        paths = inputs["modules_of"](self.facts["easyblock"], checkout + "/")
        for file in self.facts["files"]:
            paths += filter(None, [file["path"] or self.repository.in_sources(file["name"])])
            if file["is_patch"] and not file["path"] and file["name"] in self.repository.deleted:
                self.now[file["name"]] = Input(file["name"], "", "")
            if file["in_json"] is not None:
                name, listing = "checksums.json#" + file["name"], self.facts["checksums_file"]
                own = listing and self.input(listing).path
                digest = hashlib.sha256(file["in_json"].encode()).hexdigest()
                self.now[name] = Input(name, digest, own + "#" + file["name"] if own else "")
        words = (each.partition("=")[2] for each in options if not NOT_AN_INPUT.match(each))
        paths += (os.path.join(checkout, each) for word in words for each in word.split(","))
        # Those of its extensions are known only from the installation.
        for name in names_in(self.kept + "/reprod/easyblocks") & names if is_installed else ():
            self.now[name] = Input(name, "", "")
            paths.append(inputs["easyblock_file"](name))
        found = map(self.input, filter(os.path.isfile, paths))
        self.now.update((each.name, each) for each in found)

    def input(self, path: str) -> Input:
        real, top = os.path.realpath(path), self.repository.checkout + "/"
        own = real[len(top) :] if real.startswith(top) else ""
        return Input(os.path.basename(path), checksum(real), own)

    def as_record(self) -> Json:
        return {
            "checksums": {key: each.checksum for key, each in self.now.items()},
            "own": [key for key, each in self.now.items() if each.path],
        }

    def touched(self) -> Dict[str, str]:
        """The keys of the inputs that the change touches, each with its name in the change."""
        paths, deleted = self.repository.touched, self.repository.deleted
        return {
            key: each.path if each.path in paths else each.name
            for key, each in self.now.items()
            if each.path in paths or each.name in deleted
        }

    def is_outdated(self, is_entry: bool, is_needed: bool) -> bool:
        """What the change does not touch counts only for an entry that it asks for, and for what
        the bot itself has installed and such an entry needs. It also counts for what this pull
        request has installed, which may have taken a change back since. In a sync, all counts."""
        keys, own = set(self.touched()), {key for key in self.now if self.now[key].path}
        record, is_judged = self.record, is_entry or bool(self.repository.sync)
        if record and record["checksums"]:
            is_mine = record["is_of_this_pull"]
            if (is_entry or is_mine) and record["has_other_options"]:
                return True
            if is_judged or is_mine or (is_needed and not record["awaits_merge"]):
                # Only an entry knows the files that its options name.
                keys |= own | {key for key in record["own"] if is_entry or key in self.now}
        elif is_judged:
            keys |= {key for key in own if not key.endswith(".py") and self.then(key)}
        return any(self.differs(key) and not self.is_choice_of_others(key) for key in keys)

    def is_choice_of_others(self, key: str) -> bool:
        """Entries with different `include-easyblocks` may share a dependency. It keeps the
        easyblock that it was built with, or they would take turns at rebuilding it."""
        if self.has_entry or not key.endswith(".py"):
            return False
        then = self.then(key)
        is_kept = any(checksum(each) in then for each in self.repository.files.get(key, ()))
        if self.repository.entries_choose_easyblocks:
            return is_kept or not (self.record and key in self.record["own"])
        return is_kept and key not in self.touched()

    def why_left_alone(self, is_installed: bool) -> str:
        """Why a sync does not build it, although it is missing or outdated."""
        sync, checksums = self.repository.sync, self.as_record()["checksums"]
        if not sync or sync["force"]:
            return ""
        for each in self.repository.rollbacks.get(self.parsed["full_mod_name"], ()):
            # An installation shows easyblocks that were not known before its build.
            is_same = all(checksums.get(key) == value for key, value in each["checksums"].items())
            if is_same and not each["has_other_options"]:
                return "it was rolled back"
        if is_installed and not self.record:
            return "it was installed by hand"
        if is_installed and self.record and self.record["awaits_merge"]:
            return "it was installed by a pull request that is still open"
        return ""

    def differs(self, key: str) -> bool:
        return key not in self.now or self.now[key].checksum not in self.then(key)

    def then(self, key: str) -> List[str]:
        """Its checksum at the time of the installation. EasyBuild may have kept several copies."""
        if self.record and key in self.record["checksums"]:
            return [self.record["checksums"][key]]
        paths = [os.path.join(self.kept, each, key) for each in ("", "reprod/easyblocks")]
        if key == EASYCONFIG:
            paths = glob.glob(glob.escape(self.kept) + "/*.eb")
        return list(filter(None, map(checksum, paths)))


class Repository:
    """The checkout, its change, and the bot's records of the stack."""

    def __init__(self, question: Json) -> None:
        self.checkout: str = question["checkout"]
        self.records: Dict[str, Json] = question["records"]
        self.rollbacks: Dict[str, List[Json]] = question["rollbacks"]
        self.sync: Optional[Json] = question["sync"]
        self.touched: Set[str] = set(question["touched"]["paths"])
        self.deleted: Set[str] = set(question["touched"]["deleted"])
        self.files: Dict[str, List[str]] = question["files"]
        self.twins: Dict[str, List[str]] = question["twins"]
        self.entries_choose_easyblocks = any(
            option.startswith("--include-easyblocks=")
            for entry in question["entries"]
            for option in entry["options"]
        )
        self.changed_names = self.deleted | set(map(os.path.basename, self.touched))
        # The file names that are worth looking for.
        self.names = {key for each in self.records.values() for key in each["own"]}
        self.names |= {*self.files, *self.deleted}

    def in_sources(self, name: str) -> str:
        """A build has that directory among its source paths."""
        top = self.checkout + "/sources/"
        return next((each for each in self.files.get(name, ()) if each.startswith(top)), "")

    def as_installed(self, path: str) -> str:
        """Of several trees that have this easyconfig, the one that it was installed from."""
        name = os.path.basename(path)
        if name not in self.twins or name in self.changed_names:
            return path
        records = (each for each in self.records.values() if each["easyconfig"] == name)
        then = {each["checksums"].get(EASYCONFIG) for each in records}
        paths = [path, *(os.path.join(self.checkout, each) for each in self.twins[name])]
        return next((each for each in paths if checksum(each) in then), path)

    def may_be_affected(self, software: str) -> Iterator[str]:
        """The names of the installed easyconfigs that seem to have used a changed file, or that
        this pull request has installed."""
        yield from (each for each in self.deleted if each.endswith(".eb"))
        names = {each for each in self.changed_names if not each.endswith(".eb")}
        for record in self.records.values():
            if names & set(record["checksums"]) or record["is_of_this_pull"]:
                yield record["easyconfig"]
        for kept in kept_directories(software, MAX_DEPTH) if names else ():
            found = names_in(kept)
            if names & (found | names_in(kept + "/reprod/easyblocks")):
                yield from (each for each in found if each.endswith(".eb"))


def is_as_left(record: Json, installation: str) -> bool:
    """Of what an earlier release has installed, only the time is known."""
    if record["states"]:
        return bool(record["states"].get(installation) == state_of(installation))
    with contextlib.suppress(OSError):
        return bool(os.stat(installation + "/easybuild").st_mtime <= record["at"])
    return False


def installed_easyconfigs(software: str) -> Set[str]:
    kept = kept_directories(software, MAX_DEPTH)
    return {name for each in kept for name in names_in(each) if name.endswith(".eb")}


def kept_directories(directory: str, depth: int) -> Iterator[str]:
    """It never goes down into an installation, so its size does not matter."""
    names = names_in(directory)
    if "easybuild" in names and depth < MAX_DEPTH:
        yield os.path.join(directory, "easybuild")
    elif depth:
        for name in (each for each in names if not each.startswith(".")):
            yield from kept_directories(os.path.join(directory, name), depth - 1)


def names_in(directory: str) -> Set[str]:
    with contextlib.suppress(OSError):
        return set(os.listdir(directory))
    return set()


@functools.lru_cache(maxsize=None)
def checksum(path: str) -> str:
    """Empty if it can't be read."""
    digest = hashlib.sha256()
    with contextlib.suppress(OSError), open(path, "rb") as file:
        for block in iter(lambda: file.read(2**20), b""):
            digest.update(block)
        return digest.hexdigest()
    return ""
