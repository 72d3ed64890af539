"""What earlier releases have installed, as far as their builds tell."""

import json
import os
import sqlite3
from pathlib import Path

_INSTALLED = """SELECT build, builds.data, installations.data FROM installations
    JOIN builds ON builds.id = build WHERE json_extract(installations.data, '$.live') IS NOT NULL
    ORDER BY json_extract(installations.data, '$.live.at'), installations.id"""


def fill_stack_log(connection: sqlite3.Connection) -> None:
    current: dict[tuple[str, str], int] = {}
    for build_id, *data in connection.execute(_INSTALLED):
        build, installation = map(json.loads, data)
        staging, origin = build["staging"], build["origin"]
        modules = staging.get("roots", {}).get("modules")
        place = os.path.realpath(staging["installpath"]), installation["module"]
        entry = {
            "at": installation["live"]["at"],
            "action": "install",
            "stack": place[0],
            "modulepath": str(
                Path(modules, staging["modules_suffix"])
                if modules
                else Path(staging["installpath"], "modules/all")
            ),
            **{key: installation[key] for key in ("module", "easyconfig", "replaces")},
            "target": build["target"],
            "origin": origin,
            "commit": build["source"]["head_sha"],
            "build_id": build_id,
            "requested_by": build["owner"],
            "approved_by": installation["live"]["by"],
            "is_dependency": installation["reason"] == "dependency",
            "earlier_id": current.get(place, 0),
        }
        connection.execute(
            "UPDATE stack_log SET is_current = 0 WHERE id = ?", [entry["earlier_id"]]
        )
        added = connection.execute(
            "INSERT INTO stack_log (stack, module, repo, pr, data) VALUES (?, ?, ?, ?, ?)",
            (*place, origin["repo"], origin["number"], json.dumps(entry)),
        )
        current[place] = added.lastrowid or 0
