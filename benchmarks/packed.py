"""Short tasks in one allocation against a job each, on the cluster that sbatch reaches.

    python benchmarks/packed.py [--count 200] [--seconds 0.2] [--nodes 2] [--tasks 16] [--rounds 3]

Each time runs from the start of the first command until the queue has none of its jobs, so that of
the run includes starting eessi-bot. The separate jobs are bare `sbatch --wrap`, with no
profile. Give `--tasks` all CPUs of the cluster, since the separate jobs may use them all.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time


def output(directory: str, *argv: str) -> str:
    return subprocess.check_output(argv, cwd=directory, text=True).strip()


def wait_for(directory: str, jobs: list[str]) -> None:
    while set(output(directory, "squeue", "--me", "--noheader", "--format=%i").split()) & set(jobs):
        time.sleep(0.1)


def separate(directory: str, options: argparse.Namespace) -> float:
    began = time.monotonic()
    sbatch = ["sbatch", "--parsable", "--time=5", f"--wrap=sleep {options.seconds}"]
    wait_for(directory, [output(directory, *sbatch) for _ in range(options.count)])
    return time.monotonic() - began


def packed(directory: str, options: argparse.Namespace) -> float:
    bot = [sys.executable, "-m", "eessi_bot"]
    words = ["run", "--format=json", "--time=5", f"--nodes={options.nodes}"]
    words += [f"--tasks={options.tasks}", "--batch-parameter"]
    words += ["s=" + ",".join([str(options.seconds)] * options.count), "--", "sleep", "{p[s]}"]
    began = time.monotonic()
    job = json.loads(output(directory, *bot, *words))[0]["job_id"]
    wait_for(directory, [job])
    took_s = time.monotonic() - began
    results = json.loads(output(directory, *bot, "follow", "--format=json", job))
    assert [each["state"] for each in results] == ["succeeded"] * options.count
    return took_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {
        "count": 200,
        "seconds": 0.2,
        "nodes": 2,
        "tasks": 16,
        "rounds": 3,
    }.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    ratios = []
    for _ in range(options.rounds):
        # Here, since the nodes must see it.
        with tempfile.TemporaryDirectory(dir=".") as directory:
            apart_s, together_s = separate(directory, options), packed(directory, options)
        ratios.append(apart_s / together_s)
        print(f"separate {apart_s:.1f} s, packed {together_s:.1f} s: {ratios[-1]:.1f}x", flush=True)
    print(f"median: {statistics.median(ratios):.1f} times as fast")


if __name__ == "__main__":
    main()
