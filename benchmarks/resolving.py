"""Replay real merges through the resolver: is each graph right, and how long does it take?

    python benchmarks/resolving.py GRAPHS.jsonl COLLECTION

Each line of the file is a merge, with `base_gains`, `base_loses`, `added`, `builds` and
`unresolved`. COLLECTION is the directory of the easybuild-easyconfigs that it was made with.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import eessi_bot
from tools.easybuild.easystack.scope import Scope
from tools.easybuild.trees import RobotPaths
from tools.git.run import git, git_text
from tools.graph.changes import Question, changes_of
from tools.graph.search import Search
from tools.model import Source

TIMED_MERGES = 15


def write(path: Path, names: Iterable[str]) -> None:
    path.write_text(f"easyconfigs: {json.dumps(sorted(names))}\n")


def commit_base(repo: Path, names: Iterable[str]) -> None:
    write(repo / "base.yml", names)
    write(repo / "new.yml", [])
    git("add", "--all", cwd=repo)
    git("commit", "--quiet", "--allow-empty", "--message=Base", cwd=repo)


def seconds_for_command(repo: Path, collection: str) -> float:
    words = (
        "easystack-diff",
        str(repo),
        "--dependencies",
        f"--robot-paths={collection}",
        "--format=json",
    )
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "eessi_bot", *words], check=True, capture_output=True)
    return time.monotonic() - began


def seconds_in_bot(repo: Path, collection: str, cache: Path) -> float:
    """What a `bot:` command waits for."""
    git("add", "--all", cwd=repo)
    base, tree = git_text("rev-parse", "HEAD", cwd=repo), git_text("write-tree", cwd=repo)
    source, search = Source("", base, "", tree, ""), Search(cache)
    began = time.monotonic()
    paths, scopes = RobotPaths(collection), (Scope("id"),)
    changes = changes_of(Question(repo / ".git", source, (), (), scopes, paths, search))
    assert changes["id"].estimate.builds
    return time.monotonic() - began


def main(graphs: Path, collection: str, scratch: Path) -> None:
    repo = scratch / "repo"
    git("init", "--quiet", str(repo), cwd=scratch)
    merges = [json.loads(line) for line in graphs.read_text().splitlines()]
    base, bases, right = set[str](), [], 0
    os.environ["XDG_CACHE_HOME"] = str(scratch / "replay")
    for merge in merges:
        base = base - set(merge["base_loses"]) | set(merge["base_gains"])
        bases.append(base)
        commit_base(repo, base)
        write(repo / "new.yml", merge["added"])
        diff = eessi_bot.easystack_diff(repo, dependencies=True, robot_paths=collection)
        found = {each.easyconfig: set(each.needs) for each in diff.builds}
        expected = {name: set(needs) for name, needs in merge["builds"].items()}
        if found == expected and set(diff.unresolved) == set(merge["unresolved"]):
            right += 1
        else:
            names = sorted(found.keys() | expected.keys())
            print(merge["commit"], [n for n in names if found.get(n) != expected.get(n)])
            print([(each.easyconfig, each.problem) for each in diff.builds if each.problem])
    print(f"{right} of {len(merges)} graphs are right, with all their edges.")

    os.environ["XDG_CACHE_HOME"] = str(scratch / "timed")
    in_bot, in_terminal, cache = [], [], scratch / "bot.json"
    for merge, base in list(zip(merges, bases, strict=True))[-TIMED_MERGES:]:
        commit_base(repo, base)
        write(repo / "new.yml", merge["added"])
        in_bot.append(seconds_in_bot(repo, collection, cache))
        in_terminal.append(seconds_for_command(repo, collection))
    (known,) = json.loads(cache.read_text()).values()
    print(f"In the end {len(known)} files were known.")
    for label, (first, *later) in ("The bot", in_bot), ("easystack-diff", in_terminal):
        print(
            f"{label}: {first:.1f} s at first, and for each later change "
            f"{statistics.median(later):.2f} s (median), {max(later):.2f} s at most."
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]), str(Path(sys.argv[2]).resolve()), Path(directory))
