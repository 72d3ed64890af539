"""Turn the rows of versions 1 and 2 into builds, jobs and installations.

There, one table held scripted builds, graphs (with a `plan`) and the jobs of graphs (with a
`part`). Every row keeps its id, as a build, as a job or as both: posts, measurements, journals
and the files of running jobs refer to it. This works on plain JSON, so that it stays right when
tools/model changes.
"""

import html
import json
import re
import sqlite3
from typing import Any

from tools.common.errors import BotError

Json = dict[str, Any]

_OVER = "finished", "not submitted"
_CANCEL_REASONS = {
    "a new commit was pushed": "push",
    "the base branch was changed": "new_base",
    "the pull request was closed": "closed",
    "it could not be released": "held",
    "it could never start": "never_starts",
    "a job that it needs did not succeed": "not_needed",
    "the bot failed": "bot_failed",
}
_KINDS = {
    "download failed": "download",
    "wrong checksum": "checksum",
    "missing dependency": "dependency",
    "a patch does not apply": "patch",
    "configure error": "configure",
    "compile error": "compile",
    "link error": "link",
    "its tests failed": "tests",
    "sanity check failed": "sanity",
    "a compiler was killed for lack of memory": "memory",
    "disk full or quota exceeded": "disk",
    "the installation is locked": "lock",
    "rate limit": "rate_limit",
    "the test step failed": "test_step",
    "the site's set-up is in the way": "site",
    "a dependency was replaced": "replaced",
}
_DEPLOYS = {
    "installed": "install",
    "not installed": "install",
    "uploaded": "upload",
    "not uploaded": "upload",
}


def split_builds(connection: sqlite3.Connection) -> None:
    retries = []
    for row_id, in_history, data in connection.execute(
        "SELECT id, in_history, data FROM old_builds"
    ):
        try:
            old = json.loads(data)
            if not old.get("plan"):
                _add_job(connection, row_id, old, in_history)
            if not old.get("part"):
                retries += _add_build(connection, row_id, old)
        except (ValueError, LookupError, TypeError) as error:
            raise BotError(
                f"Build {row_id} in the store can't be read, so the store was not upgraded.",
                "Restore a backup, or delete that row of the table `builds`.",
                repr(error),
            ) from error
    # These get new ids, so they come last.
    for build_id, job in retries:
        added = connection.execute(
            "INSERT INTO jobs (build, state, not_before, name, data) VALUES (?, 'new', 0, '', ?)",
            (build_id, json.dumps(job)),
        )
        connection.execute(
            "UPDATE installations SET job = ?1, data = json_set(data, '$.job_id', ?1)"
            " WHERE build = ?2 AND easyconfig = ?3",
            (added.lastrowid, build_id, job["work"]["named"][0]),
        )
    # The log and old links have shown the ids of a graph's jobs as those of builds.
    connection.execute(
        "UPDATE sqlite_sequence SET seq = (SELECT max(id) FROM old_builds) WHERE name = 'builds'"
    )


def _old(connection: sqlite3.Connection, row_id: int) -> Json:
    (data,) = connection.execute("SELECT data FROM old_builds WHERE id = ?", [row_id]).fetchone()
    return dict(json.loads(data))


def _kept(old: Json, *names: str) -> Json:
    return {name: old[name] for name in names if name in old}


def _rows(old: Json, *statuses: str) -> list[Json]:
    return [row for row in old["rows"] if row["status"] in statuses]


def _cancel(old: Json) -> Json | None:
    because = _CANCEL_REASONS.get(old["cancelled_because"], "command")
    return {"by": old["cancelled_by"], "because": because} if old["cancelled_by"] else None


def _problem(old: Json) -> Json | None:
    explanation = old.get("explanation") or f"<pre>{html.escape(old['refusal'])}</pre>"
    problem = {"text": old["refusal"], "explanation": explanation}
    return (
        problem | {"is_hook_timeout": old.get("hook_timed_out", False)} if old["refusal"] else None
    )


def _add_job(connection: sqlite3.Connection, row_id: int, old: Json, in_history: int) -> None:
    part, rows = old.get("part") or {}, {row["status"]: row["at"] for row in old["rows"]}
    requeues = [row["at"] for row in _rows(old, "requeued")]
    job: Json = _kept(old, "directory", "attempt", "failed_tries", "options", "pack", "link") | {
        **_kept(old, "pending_reason", "progress", "record"),
        "work": {
            "named": old["easyconfigs"],
            "has_more": bool(old.get("more_easyconfigs")),
            "estimate": old.get("graph", {}),
            "is_surveyed": bool(part) and not part["surveys"],
            **_kept(part, "after", "surveys", "builds_all", "is_parallel"),
        },
        "setup": _kept(old, "script", "sizing", "is_unsized", "profiler", "pack_event")
        | _kept(old, "merge_job", "merge_job_tried"),
        "ref": old["job"],
        "cancel": _cancel(old),
        "problem": None if old["cancelled_by"] else _problem(old),
        "warnings": old["warnings"] if part else [],
        "times": {
            "paused": old["created_at"] * old["told_of_pause"],
            "sbatch": old["submitted_at"],
            "queued": rows.get("submitted", 0),
            "released": rows.get("released") or rows.get("received", 0),
            "starts": [row["at"] for row in _rows(old, "running")],
            "requeues": requeues + requeues[-1:] * (old["requeues"] - len(requeues)),
            "seen_over": old["over_since"] or 0,
            "ended": _ended_at(old) if old["report"] else 0,
        },
        "report": old["report"] and _job_report(old, old["report"]) | _kept(part, "retry"),
    }
    if old.get("waits_for"):
        job["wait"] = {"line": old["line"], "reason": old["waits_for"], "since": old["waits_since"]}
    name = (
        old["job"]["id"] + (f".{old['pack']['number']}" if old["pack"] else "")
        if old["job"]
        else ""
    )
    # A graph opens those of its jobs that it has not taken in yet.
    is_open = not part and old["state"] not in _OVER
    connection.execute(
        "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, coalesce("
        " (SELECT 1 FROM old_builds, json_each(data, '$.plan.open_parts') AS open"
        "  WHERE ?8 AND old_builds.id = ?2 AND open.value = ?1), ?6), ?7, ?9)",
        (
            *(row_id, part.get("of", row_id), old["state"], old["not_before"], name),
            *(is_open, in_history, bool(part), json.dumps(job)),
        ),
    )


def _ended_at(old: Json) -> float:
    shown = [row["at"] for row in _rows(old, "finished")]
    return float(shown[0] if shown else old["over_since"] or old["created_at"])


def _job_report(old: Json, report: Json) -> Json:
    texts = {row["status"]: row["text"] for row in old["rows"]}
    options = [f"--{name}" for name in report.get("advised", ())]
    advice = [
        {"text": text, "option": "".join(options[n : n + 1])}
        for n, text in enumerate(report["advice"])
    ]
    return _kept(report, "verdict", "ending", "usage", "test_verdict", "disk_was_full") | {
        **_kept(report, "survived_kill", "artefacts", "checksums", "stopped_at"),
        **_kept(report, "next_step", "regressions", "notes"),
        "description": texts.get("finished", ""),
        "test_description": texts.get("test result", ""),
        "causes": _causes(report),
        "easyconfigs": [
            each | {"usual": report["earlier"].get(each["easyconfig"])}
            for each in report["easyconfigs"]
        ],
        "advice": advice,
    }


def _causes(report: Json) -> list[Json]:
    """Version 1 has only the excerpts."""
    causes = [each | {"kind": _KINDS.get(each["kind"])} for each in report.get("causes", ())]
    unexplained = {"easyconfig": "", "kind": None, "excerpts": report["excerpts"]}
    return causes or [unexplained] * bool(report["excerpts"])


def _add_build(connection: sqlite3.Connection, row_id: int, old: Json) -> list[tuple[int, Json]]:
    """Returns the jobs that its graph was about to add, to try an easyconfig again."""
    plan, report, is_open = old.get("plan"), old["report"] or {}, old["state"] not in _OVER
    deploys = [_deploy(connection, old, row) for row in _rows(old, *_DEPLOYS)]
    installations = _add_installations(connection, row_id, plan, deploys) if plan else []
    has_begun = old["state"] == "in parts" and _rows(old, "running")
    build: Json = _kept(old, "owner", "target", "directory", "source", "token", "created_at") | {
        **_kept(old, "asked_at", "is_outdated", "new_base"),
        "origin": old["pr"],
        "overrides": old["wishes"],
        "change": _kept(old, "easyconfigs", "warnings", "unconcerned")
        | {"more": old.get("more_easyconfigs", 0)},
        "is_running": bool(has_begun) or old["state"] in ("running", "ended"),
        "cancel": _cancel(old),
        "staging": plan and _staging(old, plan),
        "comment": {
            "id": old["comment_id"],
            "url": old["comment_url"],
            "wants_plot": report.get("plot_wanted", False),
            "wants_log": report.get("log_wanted", False),
            **_kept(report, "plot_url", "log_url"),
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
    if not (plan and is_open) or old["cancelled_by"]:
        return []
    due = [
        e
        for e in plan["installations"]
        if e["attempt"] and e["stage"] == "waiting" and not e["part"]
    ]
    return [(row_id, _retry(old, plan["parts_made"] + n, each)) for n, each in enumerate(due)]


def _retry(old: Json, number: int, installation: Json) -> Json:
    estimate = {
        "builds": [_kept(installation, "easyconfig", "reason", "software")],
        "is_complete": True,
    }
    return {
        "directory": f"{old['directory']}/_bot_jobs/{number}",
        "work": {"named": [installation["easyconfig"]], "estimate": estimate, "is_surveyed": True},
        "attempt": installation["attempt"],
    }


def _without_job(old: Json) -> Json:
    result = "cancelled" if old["cancelled_by"] else "not submitted"
    if old["refusal"].startswith("No entry of an easystack is new or changed"):
        result = "nothing to build"
    problem = None if old["cancelled_by"] else _problem(old)
    return {"ended_as": result, "ended_at": old["created_at"], "problem": problem}


def _report(old: Json, report: Json) -> Json:
    verdict, ending = report["verdict"], report["ending"]
    result = "failed" if ending or verdict == "FAILURE" else "unknown"
    result = "cancelled" if ending == "cancelled" else result
    result = "up to date" if old.get("plan") and verdict == "UNKNOWN" else result
    result = "built" if verdict == "SUCCESS" else result
    causes = _causes(report)
    if result == "failed":
        first = causes.pop(0) if causes and causes[0]["kind"] != "test_step" else {"kind": None}
        name = first.get("easyconfig") or (report["stopped_at"] or {}).get("easyconfig", "")
        causes.insert(0, first | {"easyconfig": name, "ending": ending})
    skips = [each for each in old["wishes"]["variables"] if each.startswith("SKIP_TESTS=")]
    return _kept(report, "artefacts", "checksums", "charts", "reproduce", "advice") | {
        **_kept(report, "regressions", "notes"),
        "ended_as": result,
        "ended_at": _ended_at(old),
        "have_tests_failed": report["test_verdict"] == "FAILURE"
        and skips[-1:] != ["SKIP_TESTS=yes"],
        "causes": causes,
        # What follows a success depends on how the build stands by now, so it is not stored.
        "next_step": "" if result in ("built", "up to date") else report["next_step"],
    }


def _deploy(connection: sqlite3.Connection, old: Json, row: Json) -> Json:
    label = connection.execute(
        "SELECT id, json_extract(data, '$.sender') FROM events WHERE repo = ? AND pr = ?"
        " AND kind = 'labeled' AND received_at <= ? AND json_valid(data)"
        " AND json_extract(data, '$.label') = 'bot:deploy' AND (state != 'waiting' OR id = ("
        "  SELECT min(id) FROM events WHERE repo = ?1 AND pr = ?2 AND state = 'waiting'))"
        " ORDER BY id DESC LIMIT 1",
        (old["pr"]["repo"], old["pr"]["number"], row["at"]),
    ).fetchone() or (0, "")
    text = html.unescape(row["text"]).replace("\u2060", "")
    problem = re.sub(r"^`[^`]*`: ", "", text) if row["status"] == "not uploaded" else text
    return {
        "step": _DEPLOYS[row["status"]],
        "at": row["at"],
        "event": label[0],
        "by": label[1],
        "problem": problem if row["status"].startswith("not ") else "",
        "is_stale": row["status"] == "not installed" and "Send `bot: build` again" in text,
    }


def _staging(old: Json, plan: Json) -> Json:
    staging = _kept(plan, "installpath", "hook_options", "hook_removed", "is_surveyed") | {
        **_kept(plan, "installed", "roots", "modules_suffix", "present", "test_only"),
        "directory": plan["staging"],
        "options": old["options"],
        "cause": None,
    }
    if plan["problem"]:
        failure: Json = next((each for each in plan["failures"] if not each["easyconfig"]), {})
        staging["cause"] = _kept(failure, "excerpts", "line", "next_step") | {
            "easyconfig": "",
            "kind": "site" if plan.get("needs_admin") else None,
            "story": plan["problem"],
        }
    if plan["software_dir"]:
        staging["first_format"] = _kept(plan, "software_dir", "modules_dir", "against")
    return staging


def _add_installations(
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
        new: Json = _kept(old, "easyconfig", "needs", "reason", "module", "directory", "key") | {
            **_kept(old, "software", "group", "stage", "digest"),
            "replaces": bool(old.get("replaces") or was_live),
            "batch": number,
            "job_id": job_id,
            "job_name": old["job"] if stage != "waiting" else "",
            "usage": _usage(old) if old["start"] and stage != "waiting" else None,
            "cause": _failure(connection, old, failure, job_id) if stage == "failed" else None,
            "blocked_by": old["problem"] if stage == "blocked" else "",
            "live": _kept(installed[0], "at", "by") if installed else None,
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
    return _kept(old, "easyconfig", "start", "cores", "granted_cores", "granted_bytes") | {
        "duration_s": max(0, old["end"] - old["start"]),
        "peak_rss_bytes": old["peak_bytes"],
        "outcome": {"built": "completed", "failed": "failed"}.get(old["stage"], "unfinished"),
        "last_step": "",
    }


def _failure(connection: sqlite3.Connection, old: Json, failure: Json, job_id: int) -> Json:
    report = _old(connection, job_id)["report"] if failure.get("was_killed") else None
    return _kept(failure, "excerpts", "line", "next_step") | {
        "easyconfig": old["easyconfig"],
        "kind": _KINDS.get(failure.get("kind", "")),
        "ending": report and report["ending"],
        "step": old["problem"].removeprefix("while ") * old["problem"].startswith("while "),
        "story": "" if old["problem"].startswith("while ") else old["problem"],
    }
