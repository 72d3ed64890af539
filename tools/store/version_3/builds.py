"""A scripted build or a graph, without its jobs."""

import json
import re
import sqlite3

from tools.store.version_3.deploys import deploys_of
from tools.store.version_3.installations import add_installations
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


def add_build(connection: sqlite3.Connection, row_id: int, old: Json) -> None:
    plan, report, is_open = old.get("plan"), old["report"] or {}, old["state"] not in OVER
    deploys = deploys_of(connection, row_id, old)
    installations = add_installations(connection, row_id, plan, deploys) if plan else []
    has_begun = old["state"] == "in parts" and rows_with(old, "running")
    build: Json = kept(old, "owner", "target", "directory", "source", "token", "created_at") | {
        **kept(old, "asked_at", "is_outdated", "new_base"),
        "origin": old["pr"],
        "overrides": old["wishes"],
        "change": kept(old, "easyconfigs", "warnings", "unconcerned")
        | {"more": old.get("more_easyconfigs", 0)},
        "is_running": bool(has_begun) or old["state"] in ("running", "ended"),
        "cancel": cancel_of(old),
        "staging": plan and _staging(old, plan),
        "comment": {
            "id": old["comment_id"],
            "url": old["comment_url"],
            "wants_plot": report.get("plot_wanted", False),
            "wants_log": report.get("log_wanted", False),
            **kept(report, "plot_url", "log_url"),
        },
        "deploys": deploys,
    }
    if not is_open:
        build["report"] = _report(old, report) if report else _without_job(old)
    if plan and report:
        causes = [build["staging"]["cause"], *(each["cause"] for each in installations)]
        build["report"] |= {
            "causes": list(filter(None, causes)),
            "notes": [*plan["notes"], *report["notes"]],
        }
    command = re.findall(r"/pr_\d+/(event_[^/]*)", old["directory"])[0]
    connection.execute(
        "INSERT INTO builds (id, repo, pr, command, is_open, data) VALUES (?, ?, ?, ?, ?, ?)",
        (row_id, old["pr"]["repo"], old["pr"]["number"], command, is_open, json.dumps(build)),
    )


def _without_job(old: Json) -> Json:
    result = "cancelled" if old["cancelled_by"] else "not submitted"
    if old["refusal"].startswith("No entry of an easystack is new or changed"):
        result = "nothing to build"
    problem = None if old["cancelled_by"] else problem_of(old)
    return {"ended_as": result, "ended_at": old["created_at"], "problem": problem}


def _report(old: Json, report: Json) -> Json:
    verdict, ending = report["verdict"], report["ending"]
    result = "failed" if ending or verdict == "FAILURE" else "unknown"
    result = "cancelled" if ending == "cancelled" else result
    result = "up to date" if old.get("plan") and verdict == "UNKNOWN" else result
    result = "built" if verdict == "SUCCESS" else result
    causes = causes_of(report)
    if result == "failed":
        first: Json = {"kind": "disk" if report.get("disk_was_full") else None}
        first = causes.pop(0) if causes and causes[0]["kind"] != "test_step" else first
        name = first.get("easyconfig") or (report["stopped_at"] or {}).get("easyconfig", "")
        causes.insert(0, first | {"easyconfig": name, "ending": ending})
    skips = [each for each in old["wishes"]["variables"] if each.startswith("SKIP_TESTS=")]
    return kept(report, "artefacts", "checksums", "charts", "reproduce", "advice") | {
        **kept(report, "regressions", "notes"),
        "ended_as": result,
        "ended_at": ended_at(old),
        "have_tests_failed": report["test_verdict"] == "FAILURE"
        and skips[-1:] != ["SKIP_TESTS=yes"],
        "causes": causes,
        # What follows a success depends on how the build stands by now, so it is not stored.
        "next_step": "" if result in ("built", "up to date") else report["next_step"],
    }


def _staging(old: Json, plan: Json) -> Json:
    staging = kept(plan, "installpath", "hook_options", "hook_removed", "is_surveyed") | {
        **kept(plan, "installed", "roots", "modules_suffix", "present", "test_only"),
        "directory": plan["staging"],
        "options": old["options"],
        "cause": None,
    }
    if plan["problem"]:
        failure: Json = next((each for each in plan["failures"] if not each["easyconfig"]), {})
        staging["cause"] = kept(failure, "excerpts", "line", "next_step") | {
            "easyconfig": "",
            "kind": "site" if plan.get("needs_admin") else None,
            "story": plan["problem"],
        }
    if plan["software_dir"]:
        staging["first_format"] = kept(plan, "software_dir", "modules_dir", "against")
    return staging
