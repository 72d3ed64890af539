"""For a sync: a row for each easyconfig that the branch wants, and for what it no longer wants."""

import os
from typing import Dict, List

from files import Json
from questions import Options, options_of


def rows_of(settings: Json, answers: Dict[Options, Json], builds: Dict[str, Json]) -> List[Json]:
    found: Dict[str, Json] = {}
    for answer in answers.values():
        for name, row in answer["rows"].items():
            found[name] = dict(row, is_listed=row["is_listed"] or found.get(name, row)["is_listed"])
    # Only an entry's own options tell how it should be.
    entries = {each["easyconfig"]: answers[options_of(each)] for each in settings["entries"]}
    for name, answer in entries.items():
        found[name] = answer["rows"].get(name) or unreadable(name, answer)
    for name, build in builds.items():
        row = found.setdefault(name, {"module": build["module"], "state": "missing"})
        row.update(is_to_be_built="problem" not in build, note=build.get("problem", ""))
    rows = [
        dict(found[name], easyconfig=name) for name in dict.fromkeys([*entries, *sorted(found)])
    ]
    wanted = {row["module"] for row in rows}
    rows = [row for row in rows if row.get("is_listed") or row["state"] != "installed"]
    # What an entry that can't be read needs is not known.
    if all(row["module"] for row in rows):
        rows += [extra(e, record) for e, record in settings["records"].items() if e not in wanted]
    return [row for row in rows if row]


def unreadable(name: str, answer: Json) -> Json:
    state = "unknown" if name in answer["unread"] else "missing"
    return {"module": "", "state": state, "is_listed": True, "note": answer["unread"].get(name, "")}


def extra(module: str, record: Json) -> Json:
    path = os.path.join(record["modulepath"], module)
    is_there = any(map(os.path.exists, [path, path + ".lua", *record["states"]]))
    if record["is_of_others"] or not is_there:
        return {}
    row = {
        "easyconfig": record["easyconfig"],
        "module": module,
        "state": "extra",
        "is_listed": True,
    }
    return dict(row, note="its pull request is still open" * record["awaits_merge"])


def block_on_rollbacks(answers: Dict[Options, Json], builds: Dict[str, Json]) -> None:
    rows = (row for answer in answers.values() for row in answer["rows"].values())
    gone = {row["module"] for row in rows if row["state"] == "missing" and row["note"]}
    for build in builds.values():
        for module in (each for each, _ in build["loads"] if each in gone):
            build["problem"] = "it needs `%s`, which was rolled back" % module
