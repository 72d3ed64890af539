"""Read a row of the old table `builds`: what builds, jobs and installations all take from it."""

import html
import json
from typing import Any

Json = dict[str, Any]

OVER = "finished", "not submitted"
KINDS = {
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
_CANCEL_REASONS = {
    "a new commit was pushed": "push",
    "the base branch was changed": "new_base",
    "the pull request was closed": "closed",
    "it could not be released": "held",
    "it could never start": "never_starts",
    "a job that it needs did not succeed": "not_needed",
    "the bot failed": "bot_failed",
}
# These are copied unread, and no build can be loaded without them.
_REQUIRED: Json = {"pr": dict, "owner": str, "target": dict, "source": dict | None, "wishes": dict}


def read(data: str) -> Json:
    old: Json = json.loads(data)
    for name, kind in _REQUIRED.items():
        if not isinstance(old[name], kind):
            raise TypeError(f"{name} is {old[name]!r}")
    return old


def kept(old: Json, *names: str) -> Json:
    return {name: old[name] for name in names if name in old}


def rows_with(old: Json, *statuses: str) -> list[Json]:
    return [row for row in old["rows"] if row["status"] in statuses]


def cancel_of(old: Json) -> Json | None:
    because = _CANCEL_REASONS.get(old["cancelled_because"], "command")
    return {"by": old["cancelled_by"], "because": because} if old["cancelled_by"] else None


def problem_of(old: Json) -> Json | None:
    explanation = old.get("explanation") or f"<pre>{html.escape(old['refusal'])}</pre>"
    problem = {"text": old["refusal"], "explanation": explanation}
    return (
        problem | {"is_hook_timeout": old.get("hook_timed_out", False)} if old["refusal"] else None
    )


def ended_at(old: Json) -> float:
    shown = [row["at"] for row in rows_with(old, "finished")]
    return float(shown[0] if shown else old["over_since"] or old["created_at"])


def causes_of(report: Json) -> list[Json]:
    """Version 1 has only the excerpts."""
    causes = [each | {"kind": KINDS.get(each["kind"])} for each in report.get("causes", ())]
    unexplained = {"easyconfig": "", "kind": None, "excerpts": report["excerpts"]}
    return causes or [unexplained] * bool(report["excerpts"])
