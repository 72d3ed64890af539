"""Ask the site's `eb` about all entries: once for each set of options that they have."""

import fnmatch
import os
import re
from typing import Dict, List, Tuple

import asking
import refusals
from files import Json, Problem, SiteProblem, files_by_name

Options = Tuple[str, ...]
# `eb` takes any abbreviation of a long option.
FETCHES = re.compile(r"--(from-|include-easyblocks-)")


def answers_for(settings: Json, scratch: str, is_test: bool) -> Dict[Options, Json]:
    """In the order of their first entries. An entry that is only `listed` gets another reason in
    `settings` if something else turns out to need it, so that it is built with its own options."""
    checkout, touched = os.path.realpath(settings["checkout"]), settings["touched"]
    common = {
        key: settings[key] for key in ("touched", "neighbours", "records", "rollbacks", "sync")
    }
    common.update(checkout=checkout, files=files_by_name(checkout), twins=settings.get("twins", {}))
    has_installed = any(each["is_of_this_pull"] for each in settings["records"].values())
    watches_all = bool(touched["paths"] or touched["deleted"]) or has_installed
    entries, answers = settings["entries"], {}
    waiting = {options_of(e) for e in entries if watches_all or e["reason"] != "listed"} or {()}
    while waiting:
        # What one entry fetches, another may need.
        for options in sorted(waiting, key=lambda each: (not fetches(each), each)):
            its = [e for e in entries if options_of(e) == options]
            its = [each for each in its if watches_all or each["reason"] != "listed"]
            answers[options] = ask(settings, scratch, options, dict(common, entries=its), is_test)
        waiting = set()
        for entry in (each for each in entries if each["reason"] == "listed"):
            name, options = entry["easyconfig"], options_of(entry)
            found = [e["builds"][name] for e in answers.values() if name in e["builds"]]
            if found:
                entry["reason"] = found[0].get("reason", "dependency")
                is_known = name in answers.get(options, {}).get("orders", ())
                waiting |= set() if is_known else {options}
    order = dict.fromkeys([*map(options_of, entries), ()])
    return {options: answers[options] for options in order if options in answers}


def ask(settings: Json, scratch: str, options: Options, question: Json, is_test: bool) -> Json:
    try:
        answer = asking.survey(settings, scratch, options, question, not is_test)
    except Problem as error:
        # The change may have nothing to do with them, so they must not stop it.
        is_involved = any(is_in_change(each, question["touched"]) for each in question["entries"])
        may_go_on = settings["sync"] or not is_involved
        if isinstance(error, SiteProblem) or not options or not may_go_on:
            raise
        unread = {each["easyconfig"]: str(error) for each in question["entries"]}
        failed = {name: {"problem": why} for name, why in unread.items() if settings["sync"]}
        nothing = {"orders": {}, "rows": {}, "installed": [], "used": []}
        return dict(nothing, builds=failed, unread=unread)
    if answer["builds"] and not only_compares(settings):
        refusals.check_options(settings, answer, is_test)
    return answer


def is_in_change(entry: Json, touched: Json) -> bool:
    """As far as names tell: it is asked for, or its easyconfig or a file in its options changed."""
    words = (word for each in entry["options"] for word in each.partition("=")[2].split(","))
    patterns = [os.path.normpath(each) for each in words if each]
    names = {*touched["deleted"], *map(os.path.basename, touched["paths"])}
    return (
        entry["reason"] != "listed"
        or entry["easyconfig"] in names
        or any(fnmatch.filter(touched["paths"], each) for each in patterns)
        or any(fnmatch.filter(touched["deleted"], os.path.basename(each)) for each in patterns)
    )


def only_compares(settings: Json) -> bool:
    return bool(settings["sync"]) and not settings["sync"]["installs"]


def options_of(entry: Json) -> Options:
    return tuple(entry["options"])


def fetches(options: Options) -> bool:
    return any(map(FETCHES.match, options))


def without_fetching(options: List[str]) -> List[str]:
    """The first job has pinned what these would fetch."""
    kept: List[str] = []
    for before, word in zip(["", *options], options):
        is_value = FETCHES.match(before) and "=" not in before
        kept += [] if is_value or FETCHES.match(word) else [word]
    return kept
