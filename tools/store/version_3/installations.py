"""The installations in a graph's plan."""

import json
import sqlite3

from tools.store.version_3.old_row import KINDS, Json, kept


def add_installations(
    connection: sqlite3.Connection, build_id: int, plan: Json, deploys: list[Json]
) -> list[Json]:
    failures = {each["easyconfig"]: each for each in plan["failures"]}
    installed = [each for each in deploys if each["step"] == "install" and not each["problem"]]
    found = []
    for number, old in enumerate(plan["installations"]):
        name, stage = old["easyconfig"], old["stage"]
        failure, has_ended = failures.get(name, {}), stage in ("built", "failed")
        ended_in = failure.get("part") or plan["jobs"].get(old["job"], 0)
        job_id = old["part"] or (ended_in if has_ended else 0)
        was_live = plan["against"].get(old["module"], {}).get("fingerprint")
        new: Json = kept(old, "easyconfig", "needs", "reason", "module", "directory", "key") | {
            **kept(old, "software", "group", "stage", "digest"),
            "replaces": bool(old.get("replaces") or was_live),
            "batch": number,
            "job_id": job_id,
            "job_name": old["job"] if stage != "waiting" else "",
            "usage": _usage(old) if old["start"] and stage != "waiting" else None,
            "cause": _failure(connection, old, failure, job_id) if stage == "failed" else None,
            "blocked_by": old["problem"] if stage == "blocked" else "",
            "live": kept(installed[0], "at", "by") if installed else None,
        }
        duration_s = new["usage"]["duration_s"] if new["usage"] else 0
        added = connection.execute(
            "INSERT INTO installations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (build_id, name, stage, job_id, number, duration_s, json.dumps(new)),
        )
        edges = [(build_id, each, added.lastrowid) for each in set(old["needs"])]
        connection.executemany("INSERT INTO needs VALUES (?, ?, ?)", edges)
        found.append(new)
    return found


def _usage(old: Json) -> Json:
    return kept(old, "easyconfig", "start", "cores", "granted_cores", "granted_bytes") | {
        "duration_s": max(0, old["end"] - old["start"]),
        "peak_rss_bytes": old["peak_bytes"],
        "outcome": {"built": "completed", "failed": "failed"}.get(old["stage"], "unfinished"),
        "last_step": "",
    }


def _failure(connection: sqlite3.Connection, old: Json, failure: Json, job_id: int) -> Json:
    """`failure` is empty from the thirteenth on, so that only the words in `problem` are left."""
    problem, ending = old["problem"], None
    if failure.get("was_killed"):
        query = "SELECT data FROM old_builds WHERE id = ?"
        (data,) = connection.execute(query, [job_id]).fetchone()
        ending = json.loads(data)["report"]["ending"]
    is_step = problem.startswith("while ")
    return kept(failure, "excerpts", "line", "next_step") | {
        "easyconfig": old["easyconfig"],
        "kind": KINDS.get(failure.get("kind") or problem),
        "ending": ending,
        "step": problem.removeprefix("while ") if is_step else "",
        "story": "" if is_step or problem in KINDS else problem,
    }
