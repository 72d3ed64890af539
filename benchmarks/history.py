#!/usr/bin/env python3
"""CPU time and memory of `eessi-bot history`, beside slurm2sql and reportseff.

SMALL and LARGE are `sacct -P` dumps, such as 100,000 and a million jobs. The peers get a stand-in
for sacct that prints a prepared answer, so the work of sacct and its database is not counted.
"""

import argparse
import compileall
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

Job = dict[str, str]
BOT = [sys.executable, "-m", "eessi_bot", "history"]
SACCT = """#!/bin/sh
here=$(dirname "$0")
case $1 in
    --version) echo "slurm 23.02.7" ;;
    --helpformat) cat "$here/fields" ;;
    *) echo "$@" > "$here/asked"; cat "$here/answer" ;;
esac
"""


class Cost(NamedTuple):
    cpu_s: float
    mib: float

    def __str__(self) -> str:
        return f"{self.cpu_s:.2f} s, {self.mib:.0f} MiB"


def measure(*command: str | Path, env: dict[str, str] | None = None) -> Cost:
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def peer_environment(scratch: Path) -> dict[str, str]:
    return {**os.environ, "PATH": f"{scratch}:{os.environ['PATH']}"}


def measure_peer(
    command: Sequence[str | Path], dump: Path, wanted: Callable[[Job], bool], scratch: Path
) -> Cost:
    """A first run, with no answer, shows which columns the peer asks for."""
    for name, script in (("sacct", SACCT), ("scontrol", "#!/bin/sh\n")):
        (scratch / name).write_text(script)
        (scratch / name).chmod(0o755)
    env = peer_environment(scratch)
    with dump.open() as lines:
        titles = next(lines).rstrip("\n").split("|")
        (scratch / "fields").write_text(" ".join([*titles, "AdminComment"]))
        (scratch / "answer").write_text("")
        subprocess.run(command, env=env, capture_output=True)
        asked = (scratch / "asked").read_text()
        columns = re.findall(r"(?:-o |--format=)(\S+)", asked)[0].split(",")
        delimiter = re.findall(r"--delimiter=(\S+)", asked)[0]
        end = f"{delimiter}\n" if "--parsable" in asked.split() else "\n"
        lower = [title.lower() for title in titles]
        places = [lower.index(name.lower()) if name.lower() in lower else -1 for name in columns]
        with (scratch / "answer").open("w") as answer:
            if "-n" not in asked.split():
                answer.write(delimiter.join(columns) + end)
            keep = False
            for line in lines:
                row = [*line.rstrip("\n").split("|"), ""]
                if "." not in row[lower.index("jobid")]:
                    keep = wanted(dict(zip(titles, row, strict=False)))
                if keep:
                    answer.write(delimiter.join([row[at] for at in places]) + end)
    return measure(*command, env=env)


def show(task: str, ours: Cost, peer: str = "", theirs: Cost | None = None) -> None:
    rest = f"{peer}: {theirs} | {theirs.cpu_s / ours.cpu_s:.1f}" if theirs else " | "
    print(f"| {task} | {ours} | {rest} |", flush=True)


def compare_queries(arguments: argparse.Namespace, db: Path, scratch: Path) -> None:
    since, until = arguments.since, arguments.until
    month = ["--since", since, "--until", until]
    for task, ours, theirs, user in (
        ("A month's report", "report", [], ""),
        ("A month's failed jobs", "jobs", ["--state", "FAILED"], ""),
        ("A busy user's month", "jobs", ["--user", arguments.busy], arguments.busy),
        ("A quiet user's month", "jobs", ["--user", arguments.quiet], arguments.quiet),
    ):

        def wanted(job: Job, user: str = user) -> bool:
            return bool(since <= job["Submit"][:10] <= until) and user in ("", job["User"])

        command = [arguments.peers / "reportseff", "--no-color", *month, *theirs]
        cost = min(measure(*BOT, ours, "--db", db, *month, *theirs) for _ in range(3))
        peer = measure_peer(command, arguments.large, wanted, scratch)
        # A short command is at the mercy of the machine, so the two take turns.
        for _ in range(9 if peer.cpu_s < 1 else 0):
            cost = min(cost, measure(*BOT, ours, "--db", db, *month, *theirs))
            peer = min(peer, measure(*command, env=peer_environment(scratch)))
        show(task, cost, "reportseff", peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", type=Path)
    parser.add_argument("large", type=Path)
    parser.add_argument("--peers", type=Path, required=True, help="their environment's bin/")
    parser.add_argument("--since", default="2025-02-01")
    parser.add_argument("--until", default="2025-02-28")
    parser.add_argument("--busy", default="user000", help="a user with many jobs")
    parser.add_argument("--quiet", default="user100", help="a user with few")
    arguments = parser.parse_args()
    # As pip has done for the peers.
    for package in "eessi_bot", "tools":
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    print("| Task | eessi-bot | Peer | Times as fast |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        small, large = scratch / "small.sqlite", scratch / "large.sqlite"
        ours = measure(*BOT, "import", arguments.small, "--db", small)
        command = [arguments.peers / "slurm2sql", scratch / "peer.sqlite", "--quiet"]
        theirs = measure_peer(command, arguments.small, lambda _: True, scratch)
        show("Import SMALL", ours, "slurm2sql", theirs)
        show("Import SMALL again", measure(*BOT, "import", arguments.small, "--db", small))
        show("Import LARGE", measure(*BOT, "import", arguments.large, "--db", large))
        compare_queries(arguments, large, scratch)


if __name__ == "__main__":
    main()
