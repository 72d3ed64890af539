"""The bot's own builder, with real Slurm and real EasyBuild.

    python benchmarks/graph_builds.py real|queue GRAPHS.jsonl TRACE.csv
    python benchmarks/graph_builds.py chain|size

The graphs are real, but the durations are made up: each easyconfig sleeps and holds memory, as a
random package of the trace did, scaled down. `queue` only simulates, with the trace's own times.
In `size`, the builds have a stand-in for `eb`.
"""

import csv
import json
import os
import random
import re
import statistics
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from bot_speed import new_site, own_cluster  # it makes `tests` importable

from tests.support.builder_job import EB
from tests.support.easystacks import BASE, listing, package, results
from tests.support.services import LMOD
from tests.support.site import FINISHED, node_types
from tools.builder.grouping import Work, groups, is_one_job_sooner, makespan

GRAPHS, MEAN_S, MEMORY_SCALE, DRAWS = 3, 20, 8, 20
STAND_IN = f"{Path(__file__).resolve().with_name('stand-in-eb')} {EB}"


def large_graphs(path):
    for line in Path(path).read_text().splitlines():
        needs = json.loads(line)["builds"]
        order = {}
        while len(order) < len(needs):
            order |= {name: its for name, its in needs.items() if order.keys() >= set(its)}
        if len(order) >= 10:
            yield order


def packages(path):
    """The median seconds and bytes of each."""
    rows = defaultdict(list)
    with Path(path).open() as file:
        for row in csv.DictReader(file):
            rows[row["name"]].append((float(row["elapsed_s"]), int(row["peak_mem_bytes"])))
    return [tuple(map(statistics.median, zip(*its, strict=True))) for its in rows.values()]


def queue(graphs, trace):
    noise, known = random.Random(1), packages(trace)
    works = [
        Work(needs, {name: noise.choice(known)[0] for name in needs})
        for needs in large_graphs(graphs)
        for _ in range(DRAWS)
    ]
    for wait_s in 0, 300, 3600:
        ratios = defaultdict(list)
        for work in works:
            one_s = wait_s + sum(work.durations_s.values())
            guessed = Work(work.needs, dict.fromkeys(work.needs, 300))
            for name, seen in ("with history", work), ("without history", guessed):
                graph_s = wait_s + makespan(work, groups(seen, wait_s), wait_s)
                ratios[name].append(1 if is_one_job_sooner(seen, wait_s) else graph_s / one_s)
            each_s = wait_s + makespan(work, [[name] for name in work.needs], wait_s)
            ratios["a job each"].append(each_s / one_s)
        for name, its in ratios.items():
            print(
                f"wait {wait_s // 60} min, {name}: {statistics.median(its):.2f} of one job's time, "
                f"at worst {max(its):.2f}"
            )


def stack(needs, commands):
    """Files for this graph, with the entries that nothing else needs."""
    files = {}
    for name, its in needs.items():
        # Its program must not run all the others, which would take exponential time.
        ((path, text),) = package(name, run=commands[name]).items()
        files[path] = f"{text}\ndependencies = {[(each, '1.0') for each in its]}\n"
    needed = {each for its in needs.values() for each in its}
    return files | listing(*(name for name in needs if name not in needed))


def timed_build(site, pr):
    began = time.time()
    site.say(pr, "bot: build")
    comment = site.job_comments(pr)[-1]
    site.wait_until(lambda: FINISHED in comment.body, "the result", timeout_s=7200)
    return comment, time.time() - began


def accounted(site, ids):
    """Seconds and requested MiB of each."""
    fields = "ElapsedRaw,ReqMem"
    lines = site.slurm.run("sacct", "-nXP", "--units=M", "-o", fields, "-j", ",".join(ids)).split()
    return [tuple(map(float, line.rstrip("M").split("|"))) for line in lines]


def start_one_job(site, files):
    directory = site.directory / "one-job"
    for path, text in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text)
    eb = f"PATH={site.env['PATH']} LMOD_CMD={LMOD} eb --easystack=easystacks/stack.yml"
    eb += " --robot=easyconfigs --prefix=$PWD --allow-use-as-root-and-accept-consequences"
    return site.slurm.run("sbatch", "--parsable", "--mem=8G", "-D", directory, "--wrap", eb).strip()


def wait_for_success(site, job):
    def state():
        return site.slurm.run("sacct", "-nXP", "-o", "State", "-j", job).strip()

    # Accounting learns of the end later than the queue.
    site.wait_until(lambda: state() not in ("PENDING", "RUNNING"), "the one job", timeout_s=7200)
    assert state() == "COMPLETED", (site.directory / "one-job" / f"slurm-{job}.out").read_text()


def real(slurm, graphs, trace):
    noise, known = random.Random(1), packages(trace)
    scale = MEAN_S / statistics.mean(seconds for seconds, _ in known)
    for graph in noise.sample(list(large_graphs(graphs)), GRAPHS):
        names = {name: f"P{number}" for number, name in enumerate(graph)}
        needs = {names[name]: [names[each] for each in its] for name, its in graph.items()}
        drawn = {name: noise.choice(known) for name in needs}
        times = {name: drawn[name][0] * scale for name in needs}
        commands = {
            name: f"python3 -c \"import time; held = b'x' * {int(peak / MEMORY_SCALE)}; "
            f'time.sleep({times[name]:.1f})"'
            for name, (_, peak) in drawn.items()
        }
        files, last = stack(needs, commands), list(needs)[-1]
        with new_site(slurm, large_repository=False) as site:
            site.configure(architecturetargets=node_types(zen4="--mem=8G"), sizing={"mode": "off"})
            site.repo = site.github.create_repo("centre/plain", BASE)
            one_job = start_one_job(site, files)
            pr = site.open_pr(stack(needs, commands | {last: "false"}))
            timed_build(site, pr)
            pr.push(files)
            second, second_s = timed_build(site, pr)
            wait_for_success(site, one_job)

            site.configure(sizing={"mode": "apply"})
            comment, took_s = timed_build(site, site.open_pr(files))
            assert "**Built**" in comment.body
            names = site.query("SELECT name FROM jobs WHERE build = (SELECT max(id) FROM builds)")
            used = accounted(site, [name for (name,) in names])
            ((serial_s, _),) = accounted(site, [one_job])
        singly, work = [[name] for name in needs], Work(needs, times)
        path_s = makespan(work, singly, 0)
        # The first job is on it too.
        on_path = 1 + round((makespan(work, singly, 1e-6) - path_s) / 1e-6)
        held = sum(seconds * mib for seconds, mib in used)
        print(
            f"{len(needs)} builds: {took_s:.0f} s, against {serial_s:.0f} s in one job "
            f"({serial_s / took_s:.1f} times as fast; "
            f"the sleeps allow {sum(times.values()) / path_s:.1f}). "
            f"{(took_s - path_s) / on_path:.1f} s for each of {on_path} jobs on the longest path. "
            f"{held / (serial_s * max(mib for _, mib in used[1:])):.2f} of the GiB-hours. "
            f"Second round: {dict(Counter(results(second).values()))} in {second_s:.0f} s.",
            flush=True,
        )


def chain(slurm):
    """Nothing sleeps, so all of the time is the bot's, Slurm's and EasyBuild's own."""
    needs = {f"P{n}": [f"P{n - 1}"] * (n > 0) for n in range(10)}
    with new_site(slurm, large_repository=False) as site:
        site.configure(architecturetargets=node_types(zen4="--mem=1G"))
        site.repo = site.github.create_repo("centre/plain", BASE)
        comment, took_s = timed_build(
            site, site.open_pr(stack(needs, dict.fromkeys(needs, "true")))
        )
        assert ": 10 built." in comment.body
    print(f"A chain of 10: {took_s / 11:.1f} s for each of its 11 jobs")


def cpu_of(site):
    """The seconds of the bot's own process, and of its children."""
    ticks = Path(f"/proc/{site.pid}/stat").read_text().split()[13:17]
    return [sum(map(int, its)) / os.sysconf("SC_CLK_TCK") for its in (ticks[:2], ticks[2:])]


def size(slurm):
    for count in 100, 1000:
        noise = random.Random(1)
        needs = {
            f"P{n}": [f"P{m}" for m in noise.sample(range(n), 2 * (n > 10))] for n in range(count)
        }
        with new_site(slurm, large_repository=False) as site:
            # Few at a time, since all of them share this machine's cores with the bot.
            site.configure(
                architecturetargets=node_types(zen4="-c 4 --mem=1G"),
                easybuild={"command": STAND_IN},
            )
            for program in "squeue", "sacct":
                site.wrap(program, f'echo {program} >>$here/calls; exec $real "$@"')
            site.repo = site.github.create_repo("centre/plain", BASE)
            pr = site.open_pr(stack(needs, dict.fromkeys(needs, "true")))
            comment, took_s = timed_build(site, pr)
            assert f": {count:,} built." in comment.body
            own_s, children_s = cpu_of(site)
            peak_kib = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{site.pid}/status").read_text())
            # These count the children too, and the first also pipes and sockets.
            io = dict(re.findall(r"(\w+): (\d+)", Path(f"/proc/{site.pid}/io").read_text()))
            written, to_disk = int(io["wchar"]), int(io["write_bytes"])
            calls = Counter((site.directory / "calls").read_text().split())
            edits = sum(each.method == "PATCH" for each in site.github.requests)
        print(
            f"{count} builds in {took_s:.0f} s: the bot used {own_s:.1f} s of CPU, its children "
            f"{children_s:.1f} s, and {int(peak_kib[1]) / 1000:.0f} MB. "
            f"It wrote {written / 1e6:.0f} MB, and {to_disk / 1e6:.0f} MB to the disk. "
            f"{calls['squeue']} polls "
            f"made {calls.total() / calls['squeue']:.2f} calls each. {edits} edits.",
            flush=True,
        )


if __name__ == "__main__":
    what, *paths = sys.argv[1:] or [""]
    if what == "queue":
        queue(*paths)
    elif what in ("real", "chain", "size"):
        with own_cluster() as cluster:
            globals()[what](cluster, *paths)
    else:
        raise SystemExit(__doc__)
