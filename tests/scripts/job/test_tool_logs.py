"""What the bot's own builder keeps of a failed build's directory."""

import os
import subprocess
import sys

from tests.support.paths import PROJECT

JOB = PROJECT / "scripts/job"


def test_the_newest_log_of_a_build_tool_is_kept_and_no_link_is_followed(tmp_path):
    kept, build = tmp_path / "_bot_logs/A.eb/eb-1", tmp_path / "build"
    for directory in kept, build / "old", build / "new":
        directory.mkdir(parents=True)
    (kept / "easybuild-A.log").touch()
    for time, name in enumerate(("old", "new")):
        (build / name / "config.log").write_text(name)
        os.utime(build / name / "config.log", (time, time))
    (build / "LastTest.log").symlink_to(build / "old/config.log")
    code = f"import logs; logs.Logs('A.eb', '').keep_tool_logs({str(build)!r})"
    path = {"PYTHONPATH": f"{JOB}/builder:{JOB}/common"}

    subprocess.run([sys.executable, "-Bc", code], cwd=tmp_path, env=path, check=True)

    copies = {each.name: each.read_text() for each in kept.iterdir()}
    assert copies == {"easybuild-A.log": "", "config.log": "new"}
