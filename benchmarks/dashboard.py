#!/usr/bin/env python3
"""How long the dashboard's pages take on a store with a year of made-up builds, and a stack.

The store is kept in DIRECTORY with an app.cfg, so `eessi-bot dashboard` can show it afterwards.
"""

import argparse
import json
import random
import statistics
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import bot_speed  # noqa: F401, since it makes `tests` importable

from eessi_bot.web import metrics
from eessi_bot.web.dashboard.access import Access
from eessi_bot.web.dashboard.app import create_app
from tasks.site.targets import native_targets
from tests.support.records import add_build
from tools.common.units import GIB, MIB
from tools.config.load import load_config
from tools.model import (
    BranchRef,
    Change,
    EasyconfigUsage,
    FinalReport,
    Inputs,
    JobRef,
    JobState,
    LogEntry,
    PullRef,
    Setup,
    Sizing,
    Source,
    StackRow,
    StackState,
    StackView,
    Target,
    Times,
)
from tools.slurm.ending import Ending
from tools.slurm.options import Requested, parse_options
from tools.slurm.record import JobRecord
from tools.store.database import Database
from tools.store.store import Store

CONFIG = """[github]
app_id = 1
private_key = unused.pem
[bot_control]
command_permission = alice
[buildenv]
jobs_base_dir = jobs
[architecturetargets]
node_type_map = %s
"""
TARGETS = [
    *("generic", "haswell", "skylake_avx512", "cascadelake", "icelake", "sapphirerapids"),
    *("zen2", "zen3", "zen4", "zen5", "neoverse_n1", "neoverse_v1", "a64fx", "grace"),
]
SOFTWARE = ["GROMACS-2024.4", "OpenFOAM-11", "SciPy-bundle-2024.05", "LAMMPS-29Aug2024", "R-4.4.1"]
NODES = {"zen4": "x86_64/amd/zen4", "icelake": "x86_64/intel/icelake", "grace": "aarch64/generic"}
YEAR_S = 364 * 86400
RUNS = 9


def add_made_up(store: Store, number: int, of: int, chance: random.Random) -> None:
    at, node = time.time() - YEAR_S * (1 - number / of), chance.choice(list(NODES))
    names = [f"{name}-foss-2024a.eb" for name in chance.sample(SOFTWARE, chance.randint(1, 3))]
    sha, ref = chance.randbytes(20).hex(), JobRef(str(4_000_000 + number), Path("/jobs"))
    options, setup = parse_options("-p build -c 16 --time=24:00:00 --hold", "the site"), Setup()
    add = partial(
        add_build,
        store,
        origin=PullRef("EESSI/software-layer", 1 + number // 12),
        target=Target(node, "eessi.io-2025.06", NODES[node]),
        source=Source(sha, sha, "main", sha, ""),
        created_at=at,
        change=Change(tuple(names)),
        options=options,
        setup=setup,
        ref=ref,
        times=Times(sbatch=at, queued=at, released=at, starts=[at]),
    )
    if number > of - 8:
        add(state=chance.choice([JobState.QUEUED, JobState.RUNNING]))
        return
    elapsed_s, peak, memory = chance.randint(60, 3600), chance.randint(2, 30) * GIB, 64 * GIB
    ending = None
    if number > of / 2:
        memory = peak * 3 // 2
        sized = parse_options(f"--mem={memory // MIB}M", "sizing")
        options += sized
        setup.sizing = Sizing(tuple(sized), ("From 3 builds.",), Requested(16, 64 * GIB, 86400))
        ending = Ending.OUT_OF_MEMORY if chance.random() < 0.04 else None
    usage = JobRecord(ref.id, end=int(at) + elapsed_s, elapsed_s=elapsed_s, cpus=16)
    usage.cpu_used_s = 16 * elapsed_s * chance.uniform(0.2, 0.95)
    usage.memory_bytes, usage.peak_memory_bytes = memory, peak
    verdict = "FAILURE" if ending or chance.random() < 0.15 else "SUCCESS"
    used = tuple(EasyconfigUsage(name, 60, 9, peak, "completed", "") for name in names)
    job = add(record=usage, report=FinalReport(verdict, ending, usage, easyconfigs=used))
    with store.builds.edit(job.build_id) as build:
        # As long as a real report's Mermaid charts.
        build.report = replace(build.report, charts="x" * 2000)


def add_stack(store: Store, target: Target, size: int, chance: random.Random) -> None:
    """A sync has installed nearly all since the comparison, which is the most to look through."""
    origin, stack = BranchRef("EESSI/software-layer", "main"), Path("/stacks", target.node_type)
    sha, rows, entries = chance.randbytes(20).hex(), [], []
    states: list[StackState] = ["installed", "missing", "outdated", "extra", "unknown"]
    for number in range(size):
        module = f"{SOFTWARE[number % len(SOFTWARE)].replace('-', '/', 1)}.{number}-foss-2024a"
        name, (state,) = (
            f"{module.replace('/', '-')}.eb",
            chance.choices(states, [980, 12, 5, 2, 1]),
        )
        note = "it was rolled back" * (state == "outdated" and chance.random() < 0.3)
        rows.append(StackRow(name, module, state, note, is_listed=True))
        entry = LogEntry(
            time.time(),
            "install",
            stack,
            stack,
            module,
            name,
            target,
            origin,
            sha,
            1,
            "alice",
            "bob",
        )
        # As long as a real entry's checksums and paths.
        entries.append(replace(entry, inputs=Inputs({"easyconfig": "x" * 1500})))
    store.stack_views.replace(StackView(origin, target, stack, sha, time.time() - 86400, 1), rows)
    store.stack_log.add(entries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--builds", type=int, default=100_000)
    parser.add_argument("--easyconfigs", type=int, default=1100, help="on each of 14 targets")
    arguments = parser.parse_args()
    arguments.directory.mkdir(exist_ok=True)
    nodes = {name: {"cpu_subdir": NODES.get(name, f"x86_64/{name}")} for name in TARGETS}
    (arguments.directory / "app.cfg").write_text(CONFIG % json.dumps(nodes))
    config = load_config(arguments.directory / "app.cfg")
    if not config.state_dir.exists():
        store, chance = Store(config.state_dir), random.Random(1)
        with store.transaction():
            for number in range(arguments.builds):
                add_made_up(store, number, arguments.builds, chance)
            for target in native_targets(config, config.node_types):
                add_stack(store, target, arguments.easyconfigs, chance)
        store.database.query("PRAGMA wal_checkpoint(TRUNCATE)")
    print(f"The store has {(config.state_dir / 'bot.sqlite').stat().st_size / MIB:.0f} MiB.\n")

    statements: list[float] = []
    query = Database.query

    def timed(self: Database, sql: str, *parameters: object) -> object:
        began = time.process_time()
        rows = query(self, sql, *parameters)
        statements.append(time.process_time() - began)
        return rows

    Database.query = timed  # type: ignore[assignment, method-assign]
    app = create_app(lambda: config, config.state_dir)
    app.register_blueprint(metrics.blueprint(lambda: config, Store(config.state_dir)))
    client = app.test_client()
    client.get(f"/?token={Access(config.state_dir).token()}")
    print("| Page | CPU | Wall | Longest statement, CPU |\n|---|---|---|---|")
    for page in (
        *("/", "/?before=100", "/?state=failed&node=grace", "/?pr=3", "/?q=no-such-software"),
        *("/builds/5", "/efficiency", "/efficiency?period=52+weeks", "/events"),
        *("/stack", "/stack?page=9999", "/stack?q=gromacs", "/stack?node=zen4", "/stack/log"),
        *("/stack/log?module=R/4.4.1.4-foss-2024a", "/stack/log?q=no-such-software", "/metrics"),
    ):
        runs = []
        for _ in range(RUNS):
            statements.clear()
            cpu, wall = time.process_time(), time.perf_counter()
            assert client.get(page).status_code == 200
            runs.append((time.process_time() - cpu, time.perf_counter() - wall, max(statements)))
        medians = (f"{1000 * statistics.median(each):.1f} ms" for each in zip(*runs, strict=True))
        print(f"| `{page}` | {' | '.join(medians)} |")


if __name__ == "__main__":
    main()
