"""Short in every run. `STORM=long scripts/test tests/faults/test_storm.py -s` runs it long, on a
cluster of its own whose daemons it may stop. STORM_SEED chooses another storm."""

import os

import pytest

from tests.support.services import LMOD, require
from tests.support.storm import Storm

IS_LONG = os.environ.get("STORM") == "long"


@pytest.mark.slow_start
def test_nothing_is_lost_doubled_or_left_held(site):
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    storm = Storm(site, int(os.environ.get("STORM_SEED", 1)), owns_cluster=IS_LONG)
    if IS_LONG:
        assert not os.environ.get("EESSI_BOT_TEST_SLURM"), "this would stop a shared cluster"
        site.env["HANG_S"] = "20"
        storm.run(commands=1000, graphs=20, kills=260, faults=130)
    else:
        storm.run(commands=20, graphs=1, kills=10, faults=10)

    broken = storm.check()

    site.stop(kill=True)
    print(*(f"{count:6} {name}" for name, count in sorted(storm.tally.items())), sep="\n")
    assert broken == []
    assert storm.tally["deaths"] >= (200 if IS_LONG else 5)
    assert storm.tally["kills during an installation"]
