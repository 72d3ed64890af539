"""The room for the directories of failed builds."""

import json
import os
import subprocess
import sys
import time

from tools.builder.kept import KEPT_DAYS, expire
from tools.common.bundled import JOB_SCRIPTS

MB = 10**6
KEEP = """
import json, sys, kept
print(kept.archive(json.loads(sys.argv[1]), sys.argv[2], [(sys.argv[3], "build")]))
"""


def start(top, name, size, min_free_bytes=0):
    (top / name / "build").mkdir(parents=True)
    with (top / name / "build/file").open("wb") as file:
        file.truncate(size)
    settings = {"kept": str(top / "kept"), "kept_bytes": 8 * MB, "min_free_bytes": min_free_bytes}
    env = {"PYTHONPATH": f"{JOB_SCRIPTS}/builder:{JOB_SCRIPTS}/common", "PATH": os.environ["PATH"]}
    words = [sys.executable, "-B", "-c", KEEP, json.dumps(settings), name, top / name]
    return subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True)


def is_kept(*arguments):
    return {"True\n": True, "False\n": False}[start(*arguments).communicate()[0]]


def test_the_oldest_make_way_and_none_gets_more_than_a_quarter(tmp_path):
    assert all(is_kept(tmp_path, f"b{n}", 19 * MB // 10) for n in range(6))
    assert not is_kept(tmp_path, "large", 2 * MB)

    assert sorted(each.name[:2] for each in (tmp_path / "kept").iterdir()) == [
        "b2",
        "b3",
        "b4",
        "b5",
    ]


def test_many_at_once_stay_within_the_size(tmp_path):
    for each in [start(tmp_path, f"b{n}", 19 * MB // 10) for n in range(10)]:
        each.communicate()

    assert 0 < sum(each.stat().st_size for each in (tmp_path / "kept").iterdir()) <= 8 * MB


def test_the_last_free_space_is_left_to_the_builds(tmp_path):
    assert not is_kept(tmp_path, "one", MB, 2**62)
    assert not any((tmp_path / "kept").iterdir())


def test_they_go_after_their_time(tmp_path):
    for name, days in {"old": KEPT_DAYS + 1, "new": KEPT_DAYS - 1}.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, time.time() - days * 86400))

    expire(tmp_path)

    assert [each.name for each in tmp_path.iterdir()] == ["new"]
