"""`eessi-bot stack sync` for a whole stack, on real Slurm.

    python benchmarks/stack_sync.py fill GRAPHS.jsonl COLLECTION TRACE.csv [MEAN_SECONDS]
    python benchmarks/stack_sync.py dry-run GRAPHS.jsonl COLLECTION

`fill` has the real stack's shape, but made-up durations, and a stand-in for `eb` in its builds.
`dry-run` has the real `eb` and the real easyconfigs.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bot_speed import new_site, own_cluster, time_to_reply  # it makes `tests` importable
from graph_builds import STAND_IN, cpu_of, packages, stack

import eessi_bot
from tests.support.builder_job import EB, environment
from tests.support.easystacks import package
from tests.support.repo import Repo
from tests.support.site import node_types
from tools.builder.grouping import Work, makespan

ASKS_EVERY_S, BUILDS_AFTER_ASKS = 30, 20
SYNC = "stack", "sync", "--repo=centre/plain"


def entries(graphs):
    """Of the stack after its last merge, as far as the collection has them."""
    names, lacking = {}, set()
    for merge in map(json.loads, Path(graphs).read_text().splitlines()):
        names |= dict.fromkeys([*merge["base_gains"], *merge["added"]])
        lacking.update(merge["unresolved"])
    return [name for name in names if name not in lacking]


def resolved(names, collection):
    with tempfile.TemporaryDirectory() as scratch:
        repo = Repo(Path(scratch, "repo"))
        repo.git("-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-ma")
        repo.write({"stack.yml": f"easyconfigs: {names}"})
        diff = eessi_bot.easystack_diff(repo.path, dependencies=True, robot_paths=collection)
    return {each.easyconfig: each for each in diff.builds}


def _value(path):
    return f"json_extract(data, '$.{path}')"


def fill(slurm, graphs, collection, trace, mean_s=20):
    builds = resolved(entries(graphs), str(Path(collection).resolve()))
    names = {name: f"P{number}" for number, name in enumerate(builds)}
    needs = {names[name]: [names[e] for e in each.needs] for name, each in builds.items()}
    noise, known = random.Random(1), packages(trace)
    drawn = {name: noise.choice(known)[0] for name in needs}
    times = {e: drawn[e] * float(mean_s) / statistics.mean(drawn.values()) for e in needs}
    slots = int(slurm.run("sinfo", "-h", "-p", "build", "-o", "%C").split("/")[-1])

    def best_s(durations):
        path_s = makespan(Work(needs, durations), [[name] for name in needs], 0)
        slots_s = sum(durations.values()) / slots
        return f"{path_s:.0f} s by the critical path, {slots_s:.0f} s by the slots"

    print(
        f"{len(needs)} easyconfigs on {slots} slots. The sleeps allow {best_s(times)}.", flush=True
    )
    with new_site(slurm, large_repository=False) as site:
        site.configure(
            architecturetargets=node_types(zen4="-p build -c 1 --mem=200M"),
            easybuild={"command": STAND_IN},
        )
        files = stack(needs, {name: f"sleep {times[name]:.1f}" for name in needs})
        site.repo = site.github.create_repo("centre/plain", files)
        pr = site.open_pr(package("Extra") | {"easystacks/more.yml": "easyconfigs: [Extra-1.0]"})
        began, replies = time.time(), []
        assert site.run(*SYNC).returncode == 0
        while site.query("SELECT id FROM builds WHERE is_open"):
            if time.time() - began > ASKS_EVERY_S * (len(replies) + 1):
                replies.append(time_to_reply(site, pr, "bot: help", "Commands for"))
                if len(replies) == BUILDS_AFTER_ASKS:
                    pr.comment("bot: build", by="maintainer")
            time.sleep(1)
        took_s, (own_s, children_s) = time.time() - began, cpu_of(site)
        usage = "SELECT easyconfig, duration_s FROM installations WHERE stage = 'installed'"
        ran = {name.removesuffix("-1.0.eb"): seconds for name, seconds in site.query(usage)}
        assert ran.keys() == needs.keys(), site.query("SELECT data FROM builds")
        ((surveyed_at,),) = site.query(f"SELECT {_value('times.ended')} FROM jobs LIMIT 1")
        ((pull_s,),) = site.query(
            f"SELECT {_value('report.ended_at')} - {_value('created_at')} FROM builds WHERE pr"
        )
    print(
        f"It took {took_s:.0f} s, {surveyed_at - began:.0f} s of them for the first job. With "
        f"their sandboxes, the builds allow {best_s(ran)}. The bot used {own_s:.0f} s of CPU, and "
        f"its children {children_s:.0f} s. {len(replies)} commands were answered in "
        f"{statistics.median(replies):.2f} s, and in {max(replies):.2f} s at most. "
        f"A pull request's build of two jobs took {pull_s:.0f} s."
    )


def dry_run(slurm, graphs, collection):
    """Half of the stack is there, as empty modules."""
    collection = str(Path(collection).resolve())
    builds = resolved(entries(graphs), collection)
    broken = set()
    for name, each in builds.items():
        broken |= {name} if each.problem or broken & set(each.needs) else set()
    names = [name for name in entries(graphs) if name not in broken]
    with new_site(slurm, large_repository=False) as site:
        live = site.directory / "live"
        for each in list(builds.values())[: len(builds) // 2]:
            if software := each.software:
                version = str(software).removeprefix(f"{software.name}-")
                (live / "modules/all" / software.name).mkdir(parents=True, exist_ok=True)
                (live / "modules/all" / software.name / f"{version}.lua").touch()
        site.configure(
            architecturetargets=node_types(zen4="--mem=4G"),
            easybuild={"installpath": live, "robot_paths": collection},
        )
        site.repo = site.github.create_repo("centre/plain", {"a.yml": f"easyconfigs: {names}"})
        site.start()
        plain = [
            EB,
            "--missing-modules",
            "--terse",
            f"--installpath={live}",
            f"--robot-paths={collection}",
        ]
        plain += ["--allow-use-as-root-and-accept-consequences", *names]
        began = time.time()
        done = site.run(*SYNC, "--dry-run", "--format=json")
        assert done.returncode == 0, done.stderr
        own_s, began = time.time() - began, time.time()
        said = subprocess.check_output(plain, env=environment(site.directory), text=True)
        plain_s, ours = time.time() - began, {e["easyconfig"] for e in json.loads(done.stdout)}
        theirs = set(said.split())
        print(
            f"{len(names)} entries. eb names {len(theirs)} in {plain_s:.1f} s, and the bot "
            f"{len(ours)} in {own_s:.1f} s. They differ in {sorted(theirs ^ ours)}.",
            done.stderr,
            flush=True,
        )


if __name__ == "__main__":
    what, *arguments = sys.argv[1:] or [""]
    if what not in ("fill", "dry-run"):
        raise SystemExit(__doc__)
    with own_cluster() as cluster:
        (fill if what == "fill" else dry_run)(cluster, *arguments)
