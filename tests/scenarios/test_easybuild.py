"""The main job: a comment leads to a real EasyBuild build, sized by the hook, and to a report."""

import re

import pytest

from tests.support import stacks
from tests.support.services import LMOD, require
from tests.support.site import example_stack, node_types

# Written as hooks for the original bot are: EasyBuild's parser, git, prints, a scratch file.
EXISTING_HOOK = """
import os, subprocess
from easybuild.framework.easystack import EasyStackParser

def names(path):
    return {name for name, _ in EasyStackParser.parse(path).ec_opt_tuples}

def det_submit_opts(job):
    old = os.path.join(job.working_dir, "old.yml")
    with open(old, "w") as file:
        subprocess.run(["git", "show", "HEAD:easystacks/stack.yml"], cwd=job.working_dir,
                       stdout=file, check=True)
    added = names(os.path.join(job.working_dir, "easystacks/stack.yml")) - names(old)
    print("added:", added)
    if any(name.startswith("PyTorch-") for name in added):
        return job.slurm_opts + " --mem=32G"
    return job.slurm_opts
"""


@pytest.fixture(autouse=True)
def _easybuild():
    require(LMOD, "lmod")


def test_a_build_gets_its_memory_from_the_hook_and_is_reported_with_charts(site):
    site.configure(
        buildenv={"allow_update_submit_opts": "true"},
        architecturetargets=node_types(zen4="-p build --mem-per-cpu=500M"),
    )
    base = {**example_stack(), "det_submit_opts.py": EXISTING_HOOK}
    pr = site.open_pr(stacks.adding("PyTorch-2.6.0", "sleep 3"), base)

    comment = site.build(pr)

    job_id, directory = site.job_id(comment), site.job_dir(comment)
    assert site.slurm.run("sacct", "-nXP", "-o", "ReqMem", "-j", job_id).strip() == "32G"
    assert "== COMPLETED" in (directory / f"slurm-{job_id}.out").read_text()
    assert (directory / f"_bot_job{job_id}.png").read_bytes().startswith(b"\x89PNG")
    assert pr.comments[0].reactions == ["eyes"]

    header, ours, table = re.split(r"\n\n<!-- eessi-bot \w+ -->\n\n|\n\n(?=\|date)", comment.body)
    assert header.splitlines() == [
        "New job on instance `eessi-bot` for repository `default`",
        "Building on: `amd-zen4`",
        "Building for: `x86_64/amd/zen4`",
        f"Job dir: `{directory.parents[5] / job_id}`",
        f"Commit: `{pr.head_sha}`",
    ]
    assert re.match(r"### ✅ \*\*Built\*\* in \d+ s\.\n\n<table>", ours)
    assert re.search(r"<td><code>PyTorch-2.6.0</code><br>✅ built</td>.*<td>\d+\ss</td>", ours)
    assert re.search(r"<td>CPU</td><td>[\d.]+ cores? on average</td><td>1 core</td><td>\d+ %", ours)
    assert re.search(
        r"<td>Memory</td><td>[\d.]+ MiB at peak</td><td>32 GiB</td><td>under 1 %", ours
    )
    assert re.search(r"<td>Time</td><td>\d+ s</td><td>24 h</td>", ours)
    assert "<td><code>-p build</code></td><td>node type zen4</td>" in ours
    assert "<td><code>--mem=32G</code></td><td>det_submit_opts</td>" in ours
    assert "--mem-per-cpu" not in ours
    assert ours.count("xychart") == 2
    assert "|" not in ours
    statuses = [row.split("|")[2] for row in table.splitlines()[2:]]
    assert statuses == ["submitted", "released", "running", "finished", "test result"]
    assert "SUCCESS" in table.splitlines()[-2]


def test_a_build_that_does_not_compile_is_reported_as_failed(site):
    require("gcc", "gcc")
    pr = site.open_pr(stacks.compile_error("Broken-1.0"), example_stack())

    comment = site.build(pr)

    assert re.search(
        r"❌ \*\*Failed\*\* while building `Broken-1.0`: compile error, after", comment.body
    )
    assert re.search(
        r"<details open>.*\n\n<pre>.*Broken-1.0.c:2:12: error: .answer. undecl", comment.body
    )
    assert "`bot: retry for:arch=x86_64/amd/zen4`" in comment.body
    assert "FAILURE" in comment.body.splitlines()[-2]
