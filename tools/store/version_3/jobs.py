"""The job of a scripted build, or one job of a graph."""

import json
import re
import sqlite3

from tools.store.version_3.old_row import (
    OVER,
    Json,
    cancel_of,
    causes_of,
    ended_at,
    kept,
    problem_of,
    rows_with,
)

# An advised option's value was stored only as a part of its sentence.
_ADVISED = re.compile(r"`(--[\w-]+=[^`\s]+)` (?:is safer|would do)")


def add_job(
    connection: sqlite3.Connection, row_id: int, old: Json, in_history: int, graph: Json | None
) -> None:
    """`graph` is the row that it is a part of, unless that is over."""
    part, rows = old.get("part") or {}, {row["status"]: row["at"] for row in old["rows"]}
    requeues = [row["at"] for row in rows_with(old, "requeued")]
    job: Json = kept(old, "directory", "attempt", "failed_tries", "options", "pack", "link") | {
        **kept(old, "pending_reason", "progress", "record"),
        "work": {
            "named": old["easyconfigs"],
            "has_more": bool(old.get("more_easyconfigs")),
            "estimate": old.get("graph", {}),
            "is_surveyed": bool(part) and not part["surveys"],
            **kept(part, "after", "surveys", "builds_all", "is_parallel"),
        },
        "setup": kept(old, "script", "sizing", "is_unsized", "profiler", "pack_event")
        | kept(old, "merge_job", "merge_job_tried"),
        "ref": old["job"],
        "cancel": cancel_of(old),
        "problem": None if old["cancelled_by"] else problem_of(old),
        "warnings": old["warnings"] if part else [],
        "times": {
            "paused": old["created_at"] * old["told_of_pause"],
            "sbatch": old["submitted_at"],
            "queued": rows.get("submitted", 0),
            "released": rows.get("released") or rows.get("received", 0),
            "starts": [row["at"] for row in rows_with(old, "running")],
            "requeues": requeues + requeues[-1:] * (old["requeues"] - len(requeues)),
            "seen_over": old["over_since"] or 0,
            "ended": ended_at(old) if old["report"] else 0,
        },
        "report": old["report"] and _job_report(old, old["report"]) | kept(part, "retry"),
    }
    if old.get("waits_for"):
        job["wait"] = {"line": old["line"], "reason": old["waits_for"], "since": old["waits_since"]}
    name = (
        old["job"]["id"] + (f".{old['pack']['number']}" if old["pack"] else "")
        if old["job"]
        else ""
    )
    is_open = not part and old["state"] not in OVER
    if graph and row_id in graph["plan"]["open_parts"]:
        is_open = True
        # A graph passed its cancel on only in its next step.
        if old["state"] not in OVER:
            job["cancel"] = job["cancel"] or cancel_of(graph)
        # Until the survey, the comment shows the estimate, which the graph's own row had.
        if part["surveys"] and not (part["builds_all"] or graph["plan"]["is_surveyed"]):
            job["work"] |= {"named": graph["easyconfigs"], "estimate": graph["graph"]}
    connection.execute(
        "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(row_id, part.get("of", row_id), old["state"], old["not_before"], name),
            *(is_open, in_history, json.dumps(job)),
        ),
    )


def add_retries(connection: sqlite3.Connection, build_id: int, graph: Json) -> None:
    """A second attempt used to wait in the plan until there was room. Now only a job holds one."""
    plan = graph["plan"]
    free = [
        each for each in plan["installations"] if each["stage"] == "waiting" and not each["part"]
    ]
    due = [each for each in free if each["attempt"] and not graph["cancelled_by"]]
    for number, each in enumerate(due, plan["parts_made"]):
        estimate = {"builds": [kept(each, "easyconfig", "reason", "software")], "is_complete": True}
        job = {
            "directory": f"{graph['directory']}/_bot_jobs/{number}",
            "work": {"named": [each["easyconfig"]], "estimate": estimate, "is_surveyed": True},
            "attempt": each["attempt"],
        }
        added = connection.execute(
            "INSERT INTO jobs (build, state, not_before, name, data) VALUES (?, 'new', 0, '', ?)",
            (build_id, json.dumps(job)),
        )
        connection.execute(
            "UPDATE installations SET job = ?1, data = json_set(data, '$.job_id', ?1)"
            " WHERE build = ?2 AND easyconfig = ?3",
            (added.lastrowid, build_id, each["easyconfig"]),
        )


def _job_report(old: Json, report: Json) -> Json:
    texts = {row["status"]: row["text"] for row in old["rows"]}
    # With `advised`, the last line says how to ask for those options, and belongs to the build.
    lines = report["advice"][:-1] if report.get("advised") else report["advice"]
    advice = [{"text": text, "option": "".join(_ADVISED.findall(text)[:1])} for text in lines]
    return kept(report, "verdict", "ending", "usage", "test_verdict", "disk_was_full") | {
        **kept(report, "survived_kill", "artefacts", "checksums", "stopped_at"),
        **kept(report, "next_step", "regressions", "notes"),
        "description": texts.get("finished", ""),
        "test_description": texts.get("test result", ""),
        "causes": causes_of(report),
        "easyconfigs": [
            each | {"usual": report["earlier"].get(each["easyconfig"])}
            for each in report["easyconfigs"]
        ],
        "advice": advice,
    }
