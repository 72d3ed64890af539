"""The question that the builder's first job puts to the real `eb`."""

import json
import os
import subprocess

from tests.support.easystacks import package
from tests.support.services import LMOD, require
from tests.support.site import BIN
from tools.common.bundled import JOB_SCRIPTS


def test_it_keeps_no_file_open_for_an_easyconfig(tmp_path):
    names, entries = [f"P{number}-1.0.eb" for number in range(40)], []
    for name in names:
        (tmp_path / name).write_text(*package(name.partition("-")[0]).values())
        entries.append({"easyconfig": name, "path": name})
    question = {"entries": entries, "prefix": str(tmp_path), "installpath": str(tmp_path)}
    (tmp_path / "question.json").write_text(json.dumps(question))
    (tmp_path / "survey.eb").write_text(
        "easyblock = 'easybuild.framework.easyblock.EasyBlock'\n"
        f"__import__('runpy').run_path('{JOB_SCRIPTS}/builder/survey.py')['main']('.')\n"
    )
    env = {"PATH": f"{BIN}:{os.environ['PATH']}", "LMOD_CMD": require(LMOD, "lmod")}
    eb = ["eb", "survey.eb", f"--prefix={tmp_path}", f"--tmpdir={tmp_path}/tmp", "--robot=."]
    eb.append("--allow-use-as-root-and-accept-consequences")

    subprocess.run(["prlimit", "--nofile=30", *eb], cwd=tmp_path, env=env, check=True)

    builds = json.loads((tmp_path / "answer.json").read_text())["builds"]
    assert {name: build.get("problem") for name, build in builds.items()} == dict.fromkeys(names)
