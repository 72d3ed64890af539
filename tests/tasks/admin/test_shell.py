"""`eessi-bot shell`, on the bot's host. test_staged_tests.py has what it does on the node."""

import subprocess
import sys

from tasks.admin import shell
from tests.support.graph_bench import GraphBench
from tests.support.site import node_types

VISIT = """
import pathlib, signal, sys
from tasks.admin.shell import Visit, visit
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(visit(None, Visit(pathlib.Path("/"), ("sh", "-c", sys.argv[1]), None), "", ()))
"""


def test_a_job_that_never_began_leads_to_its_build_and_an_exclusive_node_is_whole(tmp_path):
    bench = GraphBench(tmp_path)
    bench.configure(architecturetargets=node_types(zen4="--exclusive"))
    bench.survey({"Lib": [], "App": ["Lib"]})
    withdrawn = bench.live["App"]
    bench.finish("Lib", "FAILED", Lib="failed")

    plan = shell.plan_visit(bench.config, bench.store, withdrawn, "", on_slurm=True)
    assert '"failed": "Lib"' in plan.words[-1]
    assert "--exclusive" in plan.slurm_options
    assert not any(each.startswith("--cpus-per-task") for each in plan.slurm_options)


def test_after_ctrl_c_it_has_time_to_clean_up():
    script = "sleep 0.2; kill -INT $PPID; sleep 0.5; exit 9"

    assert subprocess.run([sys.executable, "-c", VISIT, script]).returncode == 9
