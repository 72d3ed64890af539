"""The first job's work: what is missing on this node, in which order, and who needs whom."""

import functools
import os
import re
import subprocess
from typing import Callable, Dict, List, Optional

import asking
import comparison
import questions
import refusals
import reuse
import sources
import testing
import view_sandbox
from files import Json, Problem, SiteProblem, lies_in, open_up_below, write_json
from live import state_of
from questions import Options, options_of
from stack import Places

MAX_BUILDS = 10000
PLAIN_PATH = re.compile(r"(?!(.*/)?\.\.?(/|$))[^/\s\0]+(/[^/\s\0]+)*\Z")
KINDS = "software", "modules", "data", "archive", "locks"
# EasyBuild applies these to the named easyconfig only, and not to its dependencies.
NOT_FOR_DEPENDENCIES = ["--disable-set-default-module"]
OF_THE_BUILD = "path inputs software module kind subdir classes levels first_levels hidden loads"
OF_THE_BUILD += " absent code has_known_inputs group is_alias to_load"
OF_THE_OPTIONS = "configuration site_code defaults robot_paths naming_schemes elsewhere sourcepaths"
OF_THE_OPTIONS += " directory_mode has_parallel takes_lock easyblocks"


def make_plan(settings: Json, scratch: str) -> Json:
    refusals.check_mounted(settings)
    open_up_below(settings["checkout"])
    plan: Json = {"test_only": why_only_a_test(settings, scratch)}
    is_test = bool(plan["test_only"])
    answers = questions.answers_for(settings, scratch, is_test)
    builds = chosen_builds(settings["entries"], answers, is_sync=bool(settings["sync"]))
    plan.update(what_is_not_built(settings, answers, builds))
    if settings["sync"]:
        comparison.block_on_rollbacks(answers, builds)
        rows = comparison.rows_of(settings, answers, builds)
        write_json(settings["staging"] + "/rows.json", {"rows": rows})
    if not builds or questions.only_compares(settings):
        return dict(plan, builds=[])
    if settings["sync"] and is_test:
        raise SiteProblem("nothing could be installed, since %s" % plan["test_only"])
    site = functools.lru_cache()(lambda: asking.site_configuration(settings, scratch))
    for answer in [each for each in answers.values() if "roots" in each][:1]:
        plan.update(places_in(settings, answer, site, is_test))
    if any(each.get("files") for each in builds.values()) and not is_test:
        plan["source_paths"] = sources.paths_of(site(), scratch)
    if len(builds) > MAX_BUILDS:
        raise Problem("%d easyconfigs are missing, and the limit is %d" % (len(builds), MAX_BUILDS))
    refusals.check_groups(builds.values(), scratch, is_confined=not plan["test_only"])
    for build in builds.values():
        note_what_it_replaces(settings, plan, build)
    connect(settings, scratch, plan, builds)
    plan["builds"] = in_order(builds)
    reuse.mark_reusable(settings, plan)
    testing.mark_what_needs_tests(settings, plan)
    return plan


def why_only_a_test(settings: Json, scratch: str) -> str:
    if settings["sandbox"] == "off":
        return "`job_sandbox` is off"
    why_not = view_sandbox.problem(scratch)
    if why_not and settings["sandbox"] == "required":
        raise SiteProblem(
            "%s, and this site builds only in a sandbox. An admin has to make bubblewrap work "
            "there, or set `job_sandbox = off`, with which a build is only a test" % why_not
        )
    return why_not


def what_is_not_built(
    settings: Json, answers: Dict[Options, Json], builds: Dict[str, Json]
) -> Json:
    installed = dict.fromkeys(name for each in answers.values() for name in each["installed"])
    used = {path for each in answers.values() for path in each["used"]}
    unread = {name: why for each in answers.values() for name, why in each["unread"].items()}
    # An entry's own options may be needed to read it.
    listed = {e["easyconfig"]: answers.get(options_of(e), {}) for e in settings["entries"]}
    unread = {name: why for name, why in unread.items() if not settings["sync"]}
    unused = (path for path in settings["touched"]["paths"] if path not in used)
    return {
        "installed": [name for name in installed if name not in builds],
        "unused": [path for path in unused if os.path.basename(path) not in builds],
        "unread": {
            name: why
            for name, why in unread.items()
            if name not in builds and name in listed.get(name, {}).get("unread", unread)
        },
    }


def places_in(settings: Json, answer: Json, site: Callable[[], Json], is_test: bool) -> Json:
    roots, suffix = {kind: answer["roots"][kind] for kind in KINDS}, answer["suffix"]
    is_plain = all(
        os.path.isabs(path) and os.path.normpath(path) == path for path in roots.values()
    )
    if not (is_plain and PLAIN_PATH.match(suffix or "all")):
        raise Problem("EasyBuild's install paths are not plain directories")
    if not is_test and not all(lies_in(path, settings["installpath"]) for path in roots.values()):
        refusals.check_roots(settings, roots, site())
    present = [roots[kind] for kind in KINDS[:3] if os.path.isdir(roots[kind])]
    return {"roots": roots, "suffix": suffix, "present": present, "version": answer["version"]}


def chosen_builds(
    entries: List[Json], answers: Dict[Options, Json], is_sync: bool
) -> Dict[str, Json]:
    """As in `eb --easystack`, each is built with the options of the first entry that needs it. In
    a sync, an entry always gets its own, as it did when it was added."""
    builds: Dict[str, Json] = {}
    lasting = {options_of(each): each["lasting"] for each in entries}

    # Only an entry's own options tell whether it is outdated.
    asked = [each for each in entries if each["reason"] != "listed"]
    settled = {e["easyconfig"] for e in asked} - {
        e["easyconfig"] for e in asked if e["easyconfig"] in answers[options_of(e)]["builds"]
    }

    def add(name: str, options: Options, entry: Optional[Json]) -> None:
        if name in settled:
            return
        is_again = answers[options]["builds"][name].get("is_again")
        is_forced = entry and (
            is_again or is_sync or entry["rebuild"] or {"--rebuild", "--force"} & {*options}
        )
        if is_forced or "problem" in builds.get(name, {"problem": ""}):
            # An outdated dependency must get more than a new module file.
            of_entry = lasting.get(options, ()) if is_again else options
            words = list(options) if entry else [*of_entry, *NOT_FOR_DEPENDENCIES]
            builds[name] = checked(name, answers[options], words, entry)

    for entry in asked:
        options = options_of(entry)
        for name in answers[options]["orders"].get(entry["easyconfig"], ()):
            add(name, options, entry if name == entry["easyconfig"] else None)
    # EasyBuild has no order for those that it can't find, that need each other, or that only an
    # installed one needs.
    for options, answer in answers.items():
        for name in sorted(set(answer["builds"]) - set(builds)):
            add(name, options, None)
    return builds


def checked(name: str, answer: Json, options: List[str], entry: Optional[Json]) -> Json:
    """An easyconfig's entry in the plan, with its names checked, since they will become paths in
    the live stack."""
    if "/" in name or not PLAIN_PATH.match(name.replace(" ", "_")):
        raise Problem("`%.200s` is not the name of an easyconfig" % name)
    found = answer["builds"][name]
    if " " in name:
        found = {"problem": "its file's name has a space. Rename the file"}
    reason = (
        entry["reason"] if entry else "edited" if found.get("reason") == "edited" else "dependency"
    )
    build = {"easyconfig": name, "options": options, "reason": reason, "loads": []}
    if "problem" in found:
        return dict(build, problem=found["problem"], module=found.get("module", ""))
    places = [found["module"], found["subdir"], found["software"][0]]
    places += [*found["classes"], *found["levels"]]
    is_plain = all(map(PLAIN_PATH.match, places)) and not found["subdir"].startswith(".")
    if not is_plain or found["kind"] not in ("software", "data"):
        return dict(build, problem="it would be installed outside the install path", module="")
    build.update({key: found[key] for key in OF_THE_BUILD.split()})
    build.update({key: answer[key] for key in OF_THE_OPTIONS.split()})
    build["inputs"] = {
        "checksums": {str(key): str(each) for key, each in found["inputs"]["checksums"].items()},
        "own": list(map(str, found["inputs"]["own"])),
        "options": entry["options"] if entry else None,
    }
    build["files"] = [
        {
            "name": file["name"],
            "origin": file["origin"],
            "place": file["place"] if PLAIN_PATH.match(file["place"]) else "",
            "sha256": re.findall("[0-9a-f]{64}", str(file["sha256"])),
        }
        for file in found["files"]
        if PLAIN_PATH.match(file["name"]) and "/" not in file["name"]
    ]
    return build


def note_what_it_replaces(settings: Json, plan: Json, build: Json) -> None:
    if "problem" in build:
        return
    places = Places(settings, plan, build)
    try:
        if not plan["test_only"]:
            places.check()
    except SiteProblem:
        raise
    except Problem as error:
        build["problem"] = str(error)
    build["before"] = {path: state_of(path) for path in (places.installation, *places.module_files)}
    build["replaces"] = any(build["before"].values())


def connect(settings: Json, scratch: str, plan: Json, builds: Dict[str, Json]) -> None:
    """Record for each build which of the other builds it depends on."""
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
    behind = loaded_with_installed(settings, scratch, plan, builds)
    for name, build in builds.items():
        direct = [module for module, _ in build["loads"]]
        indirect = set(behind.get(name, ())) - {build["module"]}
        build["needs"] = sorted({ours[each] for each in (*direct, *indirect) if each in ours})
        absent = [each for each in build.get("absent", ()) if each not in ours]
        if absent:
            build["problem"] = (
                "it needs the external module `%s`, which %s does not have. Correct its name, or "
                "ask an admin for it" % (absent[0], view_sandbox.NODE)
            )


def loaded_with_installed(
    settings: Json, scratch: str, plan: Json, builds: Dict[str, Json]
) -> Dict[str, List[str]]:
    """By easyconfig, the modules of the others that its installed dependencies may load.

    They may load one that is rebuilt here, one that somebody has removed, or an alias that moves.
    """
    ours = {build["module"] for build in builds.values()}
    follow = {
        name: [build["first_levels"], [each for each in build["loads"] if each[0] not in ours]]
        for name, build in builds.items()
        if any(module not in ours for module, _ in build["loads"])
    }
    if not follow or len(builds) == 1 or not may_be_loaded(plan, builds):
        return {}
    loaded = asking.survey(settings, scratch, (), {"follow": follow}, not plan["test_only"])[
        "loaded"
    ]
    found, earlier = {}, []
    for name, build in builds.items():
        modules = loaded.get(name, [])
        if modules is None:
            found[name] = [each["module"] for each in earlier]
        else:
            directories = set(map(os.path.dirname, modules))
            aliases = [each["module"] for each in earlier if each["is_alias"]]
            found[name] = modules + [e for e in aliases if os.path.dirname(e) in directories]
        earlier += [] if "problem" in build else [build]
    return found


def may_be_loaded(plan: Json, builds: Dict[str, Json]) -> bool:
    """Asking the modules tool takes seconds for each build, and no module names most new ones."""
    if any(each.get("replaces") for each in builds.values()):
        return True
    names = ["/".join(each["module"].split("/")[-2:]) for each in builds.values() if each["module"]]
    grep = ["grep", "-rqsF", "-f", "-", os.path.join(plan["roots"]["modules"], plan["suffix"], "")]
    return subprocess.run(grep, input="\n".join(names).encode()).returncode == 0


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
