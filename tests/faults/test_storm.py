"""Short in every run. `STORM=long scripts/test tests/faults/test_storm.py -s` runs it long, on a
cluster of its own whose daemons it may stop. `STORM=paced` has as many commands as GitHub's writes
of one hour allow. STORM_SEED chooses another storm."""

import os

import pytest

from tests.support.services import LMOD, require
from tests.support.storm import Storm

KIND = os.environ.get("STORM", "short")
SIZES = {
    "short": {"commands": 20, "graphs": 1, "syncs": 1, "kills": 10, "faults": 10},
    "paced": {"commands": 60, "graphs": 2, "syncs": 2, "kills": 30, "faults": 26},
    "long": {"commands": 1000, "graphs": 20, "syncs": 5, "kills": 260, "faults": 130},
}


@pytest.mark.slow_start
def test_nothing_is_lost_doubled_or_left_held(site):
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    storm = Storm(site, int(os.environ.get("STORM_SEED", 1)), owns_cluster=KIND != "short")
    if KIND != "short":
        assert not os.environ.get("EESSI_BOT_TEST_SLURM"), "this would stop a shared cluster"
        site.env["HANG_S"] = "20"
        site.configure(profiling={"mode": "auto"}, github={"limit_writes": KIND == "paced"})
    storm.run(**SIZES[KIND])

    broken = storm.check()

    site.stop(kill=True)
    storm.tally["writes"] = sum(
        e.method != "GET" and "/repos/" in e.path for e in site.github.requests
    )
    print(*(f"{count:6} {name}" for name, count in sorted(storm.tally.items())), sep="\n")
    assert broken == []
    assert storm.tally["deaths"] >= (200 if KIND == "long" else 5)
    assert storm.tally["kills during an installation"]
    assert storm.tally["kills during a sync's installation"] and storm.tally["kills of a rollback"]
