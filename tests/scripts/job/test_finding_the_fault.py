"""Which easyconfigs a sync's tests blame. The script and the sanity checks are made up here."""

import json
import subprocess
import sys

from tools.common.bundled import JOB_SCRIPTS

RUN = """
import json, sys, tempfile
import sanity_checks, site_tests, testing

names, bad, what = json.loads(sys.argv[1])

class Stack:
    def __init__(self, settings, plan, builds, scratch):
        self.is_bad = any(each["easyconfig"] in bad for each in builds)
        self.directory = "none"

class Checks(sanity_checks.SanityChecks):
    def easyconfig_of(self, module):
        return "App.eb"
    def check(self, module, path, stack):
        return {"state": "broken" if stack.is_bad else "works"}

testing.StagedStack, sanity_checks.SanityChecks = Stack, Checks
site_tests.has_script = lambda settings: what == "script"
site_tests.run = lambda stack, *_: {"passed": not stack.is_bad}
common = dict.fromkeys(("needs", "defaults", "robot_paths", "elsewhere"), [])
builds = [dict(common, easyconfig=e, module=e + "/1", replaces=what != "script") for e in names]
plan = {"builds": builds, "test_only": "", "roots": {"modules": "."}, "suffix": "all"}
order = {"tests": names, "memory_bytes": None, "finds_the_fault": True}
testing.Tests({"entries": []}, plan, order, ".", 1).run()
"""


def results(top, names, bad, what):
    (top / "all/App").mkdir(parents=True)
    (top / "all/App/1.lua").write_text("".join(f'depends_on("{name}/1")\n' for name in names))
    env = {"PYTHONPATH": f"{JOB_SCRIPTS}/builder:{JOB_SCRIPTS}/common"}
    words = [sys.executable, "-B", "-c", RUN, json.dumps([names, bad, what])]
    subprocess.run(words, env=env, cwd=top, check=True)
    return json.loads((top / "_bot_tests.json").read_text())


def test_of_all_that_a_broken_module_needs_only_those_at_fault_are_left_out(tmp_path):
    found = results(tmp_path, list("ABCDE"), list("BE"), "dependents")

    assert (found["passed"], found["dependents"]["App/1"]["blames"]) == (list("ACD"), list("BE"))


def test_a_script_that_always_fails_is_not_run_for_each_of_a_thousand(tmp_path):
    names = [f"S{number}" for number in range(1000)]
    found = results(tmp_path, names, names, "script")

    assert (found["passed"], len(found["runs"]) < 150) == ([], True)


def test_many_failures_at_first_do_not_fail_the_rest(tmp_path):
    names = [f"S{number}" for number in range(256)]

    assert results(tmp_path, names, [*names[:64], "S255"], "script")["passed"] == names[64:255]
