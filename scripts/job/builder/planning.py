"""The first job's work: what is missing on this node, and which of that was built before."""

import glob
import hashlib
import os
import re
import shutil
import sys
from typing import Dict, List, Set, Tuple

import checksums
import sandbox
from eb import Eb
from files import IN_PLACE, Json, Problem, is_regular, lies_in, read_json, write_json
from module_files import LiveModules

MAX_BUILDS = 1000
SURVEY = """easyblock = 'easybuild.framework.easyblock.EasyBlock'
__import__('runpy').run_path(%r)['main'](%r)
"""
# These are about one entry, and not about its dependencies.
OWN_OPTIONS = re.compile(r"(--rebuild|--force|-f|--skip|-k|--module-only|--hidden)$")
PLAIN_PATH = re.compile(r"(?!(.*/)?\.\.?(/|$))[^/\s]+(/[^/\s]+)*$")


def make_plan(settings: Json, scratch: str) -> Json:
    why_not = "`job_sandbox` is off" if settings["sandbox"] == "off" else sandbox.problem()
    if why_not and settings["sandbox"] == "required":
        raise Problem(why_not + ", and this site builds only in a sandbox")
    plan: Json = {"test_only": why_not, "installed": []}
    builds: Dict[str, Json] = {}
    reasons = {entry["easyconfig"]: entry["reason"] for entry in settings["entries"]}
    for options, entries in by_options(settings["entries"]).items():
        answer = survey(settings, scratch, options, entries, is_confined=not why_not)
        named = {entry["easyconfig"] for entry in entries}
        plan["installed"] += answer["installed"]
        for name, build in answer["builds"].items():
            if name in named or "problem" in builds.get(name, {"problem": ""}):
                own = [each for each in options if name in named or not OWN_OPTIONS.match(each)]
                builds[name] = checked(name, build, own, reasons.get(name, "dependency"))
        for key in "software_dir", "modules_dir", "suffix":
            if not PLAIN_PATH.match(plan.setdefault(key, answer[key]) or "all"):
                raise Problem("EasyBuild's `%s` is no directory in the install path" % answer[key])
        plan["version"] = answer["version"]
    if len(builds) > MAX_BUILDS:
        raise Problem("%d easyconfigs are missing, and the limit is %d" % (len(builds), MAX_BUILDS))
    plan["against"] = connect(settings, plan, builds)
    plan["builds"] = in_order(builds)
    mark_reusable(settings, plan)
    return plan


def by_options(entries: List[Json]) -> Dict[Tuple[str, ...], List[Json]]:
    groups: Dict[Tuple[str, ...], List[Json]] = {}
    for entry in entries:
        groups.setdefault(tuple(entry["options"]), []).append(entry)
    return groups


def survey(
    settings: Json, scratch: str, options: Tuple[str, ...], entries: List[Json], is_confined: bool
) -> Json:
    eb = Eb(settings, scratch, options)
    prefix, fetched = eb.directory("prefix"), eb.directory("fetched")
    question = {"entries": entries, "prefix": prefix, "fetched": fetched}
    question.update(installpath=settings["installpath"], edited=settings["edited"])
    write_json(os.path.join(eb.work, "question.json"), question)
    program = shutil.copy(os.path.join(os.path.dirname(__file__), "survey.py"), eb.work)
    with open(os.path.join(eb.work, "survey.eb"), "w", encoding="utf-8") as file:
        file.write(SURVEY % (program, eb.work))
    os.makedirs(eb.fetched, exist_ok=True)
    if is_confined:
        eb.confine()
    sys.stdout.flush()
    # EasyBuild makes directories in its install path, even if it installs nothing.
    status = eb.start(file.name, [], ["--installpath=" + prefix], sys.stdout.buffer).wait()
    answer = read_json(os.path.join(eb.work, "answer.json"))
    for path in filter(is_regular, [] if os.path.islink(fetched) else glob.glob(fetched + "/*.eb")):
        shutil.copy(path, eb.fetched)
    eb.close()
    if "builds" not in answer:
        raise Problem(answer.get("problem") or "EasyBuild stopped with exit status %d" % status)
    return answer


def checked(name: str, found: Json, options: List[str], reason: str) -> Json:
    """Its names will become paths in the live stack."""
    if "/" in name or not PLAIN_PATH.match(name):
        raise Problem("`%s` is not the name of an easyconfig" % name)
    build = {"easyconfig": name, "options": options, "reason": reason, "loads": []}
    if "problem" in found:
        return dict(build, problem=found["problem"], module=found.get("module", ""))
    places = found["module"], found["subdir"]
    if not all(PLAIN_PATH.match(place) and "/" in place for place in places):
        return dict(build, problem="it would be installed outside the install path", module="")
    keys = ("path", "checksum", "software", "module", "subdir", "hidden", "loads", "code")
    build.update({key: found[key] for key in (*keys, "sourcepaths")})
    build["files"] = [
        dict(file, sha256=re.findall("[0-9a-f]{64}", str(file["sha256"])))
        for file in found["files"]
        if PLAIN_PATH.match(file["name"]) and "/" not in file["name"]
    ]
    return build


def connect(settings: Json, plan: Json, builds: Dict[str, Json]) -> Dict[str, Json]:
    """Note what each needs, among the others and in the live stack. Returns all that they rest on
    there, and what they would replace, by module."""
    top, modules_dir = settings["installpath"], os.path.join(plan["modules_dir"], plan["suffix"])
    live = LiveModules(os.path.join(top, modules_dir), os.path.join(top, plan["software_dir"]))
    ours: Dict[str, str] = {}
    for name, build in list(builds.items()):
        # An entry's file need not have the name by which a dependency on it is looked for.
        twin = ours.get(build["module"]) if build["module"] else None
        if twin and "problem" in builds[twin]:
            del builds[twin]
        elif twin:
            del builds[name]
            continue
        ours[build["module"]] = name
    subdirs = {}
    for build in builds.values():
        needs, used, waiting = set(), set(), list(build.pop("loads"))
        while waiting:
            module = waiting.pop()
            if module in ours:
                needs.add(ours[module])
                continue
            for each in set(live.named(module)) - used:
                if each in ours and each != build["module"]:  # behind an alias
                    needs.add(ours[each])
                    continue
                used.add(each)
                subdirs[each] = live.directories(each)
                waiting += [m for m in live.loaded_by(each) if m != build["module"]]
        build["needs"], build["live"] = sorted(needs), sorted(used - ours.keys())
        if "subdir" in build:
            subdirs[build["module"]] = [build["subdir"]]
    against = {}
    for module in sorted(subdirs):
        paths = [os.path.join(plan["software_dir"], each) for each in subdirs[module]]
        paths += [os.path.join(modules_dir, module + suffix) for suffix in ("", ".lua")]
        against[module] = {"paths": paths, "fingerprint": checksums.fingerprint(top, paths)}
    return against


def in_order(builds: Dict[str, Json]) -> List[Json]:
    done: Dict[str, Json] = {}
    for root in builds:
        path = [root]
        while path and root not in done:
            build = builds[path[-1]]
            name = next((each for each in build["needs"] if each not in done), None)
            if name is None:
                done[path.pop()] = build
            elif name in path:
                build["needs"].remove(name)
                build["problem"] = "it and `%s` need each other" % name
            else:
                path.append(name)
    return list(done.values())


def mark_reusable(settings: Json, plan: Json) -> None:
    checkout, by_name = os.path.realpath(settings["checkout"]), {}
    in_checkout: Dict[str, List[str]] = {}
    for directory, directories, names in os.walk(checkout):
        directories[:] = [
            each for each in directories if each not in (".git", "_bot_jobs", "_bot_logs")
        ]
        for name in names:
            in_checkout.setdefault(name, []).append(os.path.join(directory, name))
    for number, build in enumerate(plan["builds"]):
        by_name[build["easyconfig"]] = build
        build.update(directory=os.path.join(settings["staging"], str(number)), key="")
        if "problem" in build:
            continue
        names = {file["name"] for file in build["files"]}
        paths = {path for name in names for path in in_checkout.get(name, ())}
        needs = [by_name[name] for name in build["needs"]]
        paths |= named_by([*settings["options"], *build["options"]], checkout)
        rests_on = build["live"] + [build["module"]] * bool(IN_PLACE & set(build["options"]))
        ingredients = [
            [build[key] for key in ("checksum", "module", "subdir", "options", "files")],
            [settings[key] for key in ("options", "variables", "installpath")],
            [plan["version"], bool(plan["test_only"])],
            checksums_in(checkout, {build["path"], *build["code"], *paths}),
            [each["key"] for each in needs],
            [plan["against"][module]["fingerprint"] for module in rests_on],
        ]
        build["key"] = hashlib.sha256(ascii(ingredients).encode()).hexdigest()
        earlier = settings["reusable"].get(build["key"])
        may_reuse = earlier and all("digest" in each for each in needs)
        if may_reuse and checksums.of_tree(earlier["directory"]) == earlier["digest"]:
            build.update(earlier)


def named_by(options: List[str], checkout: str) -> Set[str]:
    """Not the easyblocks, of which only those count that the easyconfig uses."""
    values = (each.rpartition("=")[2] for each in options if "include-easyblocks" not in each)
    patterns = (pattern for value in values for pattern in value.split(","))
    return {
        path for each in patterns for path in glob.glob(os.path.join(glob.escape(checkout), each))
    }


def checksums_in(checkout: str, paths: Set[str]) -> List[Tuple[str, str]]:
    real = sorted({os.path.realpath(path) for path in paths})
    own = [path for path in real if lies_in(path, checkout) and is_regular(path)]
    return [(os.path.relpath(path, checkout), checksums.of_file(path)) for path in own]
