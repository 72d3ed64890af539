"""A job of the bot's own builder. It runs under a node's own python3: the standard library, 3.6.

    python3 -IS STAGING/builder
    python3 -IS STAGING/builder --shell ORDER [COMMAND...]

A job starts in its directory, whose `_bot_order.json` says what to do. All jobs of a build share
STAGING, which no easyconfig can see. tools/builder/staging.py describes its files, and copies the
modules of scripts/job/common in beside these.
"""

import errno
import json
import os
import signal
import sys
import tempfile
import time
import traceback
from typing import Callable, Dict, List

import planning
import scratch
import shell
from files import Json, Problem, read_json, say, write_json
from installation import Installation
from staged import with_needs
from testing import Tests

LOOK_GAP_S = 0.05
STAGING = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


class Job:
    def __init__(self, settings: Json, plan: Json, order: Json, scratch: str) -> None:
        self.settings, self.plan, self.order, self.scratch = settings, plan, order, scratch
        self.builds = {each["easyconfig"]: each for each in plan["builds"]}
        self.cores = cores_of_job()
        self.running: List[Installation] = []
        self.states: Dict[str, str] = {}

    def state_of(self, name: str) -> str:
        """From the disk, since another job or an attempt before a requeue may have built it."""
        if name not in self.states:
            build = self.builds[name]
            found = read_json(build["directory"] + ".json").get("state")
            is_built = "digest" in build or found == "built"
            self.states[name] = (
                "failed" if "problem" in build else "built" if is_built else "waiting"
            )
        return self.states[name]

    def build(self, names: List[str]) -> bool:
        waiting = [name for name in names if self.state_of(name) == "waiting"]
        while True:
            for name in self.next_ones(waiting):
                waiting.remove(name)
            if not self.running:
                return all(self.state_of(name) == "built" for name in names)
            while all(each.is_running() for each in self.running):
                time.sleep(LOOK_GAP_S)
            for each in [each for each in self.running if not each.is_running()]:
                self.attempt(each, each.finish)

    def next_ones(self, waiting: List[str]) -> List[str]:
        """Start as many as the job has room for, and say which."""
        needs = {name: self.builds[name]["needs"] for name in waiting}
        ready = [n for n in waiting if all(self.state_of(each) == "built" for each in needs[n])]
        slots = self.cores if self.order["is_parallel"] else 1
        cores = self.cores // max(1, min(slots, len(self.running) + len(ready)))
        started = []
        for name in ready:
            if len(self.running) < slots and self.has_memory_for(name):
                one = Installation(
                    self.settings,
                    self.plan,
                    self.builds[name],
                    with_needs(self.plan, needs[name]),
                    self.order["part"],
                )
                started.append(name)
                say("building %s" % name)
                self.running.append(one)
                self.attempt(one, one.start, self.scratch, cores, self.order)
        return started

    def has_memory_for(self, name: str) -> bool:
        expected, limit = self.order["expected_bytes"], self.order["memory_bytes"]
        names = [name, *(each.build["easyconfig"] for each in self.running)]
        return not (self.running and limit and sum(expected.get(n, 0) for n in names) > limit)

    def attempt(self, one: Installation, step: Callable[..., None], *arguments: object) -> None:
        """One easyconfig's trouble must not stop the others."""
        try:
            step(*arguments)
        except (Problem, OSError) as error:
            one.free()
            one.record(state="failed", end=time.time(), **as_outcome(error))
        name, state = one.build["easyconfig"], one.outcome["state"]
        self.states[name] = state
        if state != "building":
            self.running.remove(one)
            one.close()
            say("%s: %s %s" % (name, state, one.outcome.get("problem", "")))

    def stop(self) -> None:
        for each in self.running:
            if each.eb:
                each.eb.stop()
        for each in self.running:
            scratch.remove_when_quiet(each.staged.directory)


def as_outcome(error: Exception) -> Json:
    if isinstance(error, Problem):
        return {"problem": str(error), "kind": error.kind}
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    where = ": `%s`" % error.filename if error.filename else ""
    return {"problem": (error.strerror or str(error)) + where, "kind": "DISK" * is_full}


def cores_of_job() -> int:
    return int(os.environ.get("SLURM_CPUS_ON_NODE") or len(os.sched_getaffinity(0)))


def run(settings: Json, directory: str) -> bool:
    order, plan = read_json("_bot_order.json"), read_json(STAGING + "/plan.json")
    if "builds" not in plan:
        say("looking for what is not installed")
        try:
            plan = planning.make_plan(settings, directory)
        except (Problem, OSError) as error:
            plan = as_outcome(error)
        except (LookupError, TypeError, ValueError, AttributeError):
            traceback.print_exc()
            plan = {"problem": "EasyBuild's list of what is missing can't be read"}
        write_json(STAGING + "/plan.json", plan)
    if "problem" in plan:
        say(plan["problem"])
        return False
    if order["tests"]:
        try:
            return Tests(settings, plan, order, directory, cores_of_job()).run()
        except (Problem, OSError) as error:
            write_json("_bot_tests.json", as_outcome(error))
            return False
    job, everything = (
        Job(settings, plan, order, directory),
        [e["easyconfig"] for e in plan["builds"]],
    )
    try:
        return job.build(everything if order["builds_all"] else order["easyconfigs"])
    finally:
        job.stop()


def visit(settings: Json, directory: str) -> int:
    signal.signal(signal.SIGHUP, leave)
    signal.signal(signal.SIGINT, leave)
    plan, order = read_json(STAGING + "/plan.json"), json.loads(sys.argv[2])
    try:
        return shell.visit(settings, plan, order, sys.argv[3:], directory)
    except (Problem, OSError) as error:
        sys.exit("eessi-bot: there is no shell, since " + as_outcome(error)["problem"])


def leave(*_: object) -> None:
    """Slurm sends SIGTERM for a cancel and at the time limit, and the wrapper sends it again."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(128 + signal.SIGTERM)


def main() -> int:
    settings = read_json(STAGING + "/settings.json")
    local_tmp = os.path.expandvars(settings["local_tmp"]) or tempfile.gettempdir()
    signal.signal(signal.SIGTERM, leave)
    with scratch.directory(local_tmp) as directory:
        if sys.argv[1:2] == ["--shell"]:
            return visit(settings, directory)
        succeeded = run(settings, directory)
    with open("_bot_job%s.result" % os.environ["SLURM_JOB_ID"], "w") as result:
        result.write("[RESULT]\nstatus = %s\n" % ("SUCCESS" if succeeded else "FAILURE"))
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
