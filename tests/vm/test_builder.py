"""The bot's own builder as an ordinary user, where the kernel enforces a job's memory."""

import re

from tests.support.easystacks import BASE, listing, package


def test_a_sandboxed_graph_is_measured_and_a_kill_for_memory_stops_only_its_easyconfig(vm):
    def holds(mib):
        return f"python3 -c \"import time; held = b'x' * {mib} * 2**20; time.sleep(20)\""

    submits = "! timeout 60 sbatch --wrap=true"
    change = package("Fits", run=f"{submits} && {holds(200)}") | package("Big", run=holds(900))
    for commit, files in ("base", BASE), ("change", change | listing("Fits", "Big")):
        for name, text in files.items():
            (vm.share / commit / name).parent.mkdir(parents=True, exist_ok=True)
            (vm.share / commit / name).write_text(text)

    said = vm.run("""cd $(mktemp -dp ~); git init -q -b main
        git config user.name a; git config user.email a@b
        commit() { cp -r /share/$1/. .; git add .; git commit -qm $1; }
        commit base; git checkout -qb change; commit change
        COLUMNS=200 eessi-bot try --slurm-params=--mem=500M || true""")

    assert "(1 built, 1 failed)" in said
    assert "Big-1.0 failed: out of memory" in said
    assert "test only" not in said
    assert 200 < float(re.search(r"Fits-1.0 .* ([\d.]+) MiB of 500 MiB", said)[1]) < 350
