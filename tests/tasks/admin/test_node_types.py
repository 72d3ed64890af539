from tasks.admin.node_types import propose
from tools.slurm.sinfo import parse_sinfo

SINFO = """\
CLUSTER: skarv
debug|up|30:00|rome,ib|(null)|64000+|64|n[1-4]
gpu|up|12:00:00|genoa|shard:8,gpu:h100:4(S:0-1)|64000+|64|n[1-4]
normal*|up|7-00:00:00|rome,ib|(null)|64000+|64|n[1-4]
normal*|up|7-00:00:00|AMD_Genoa|(null)|64000+|64|n[1-4]
chrome|up|infinite|(null)|gpu:2|64000+|64|n[1-4]
icelake|down|infinite|(null)|(null)|64000+|64|n[1-4]
"""


def test_one_node_type_for_each_cpu_and_gpu():
    proposal = propose(parse_sinfo(SINFO), "x86_64")
    assert {name: list(node.values()) for name, node in proposal.node_types.items()} == {
        "zen2": ["x86_64/amd/zen2", "--partition=normal --constraint=rome"],
        "zen4": ["x86_64/amd/zen4", "--partition=normal --constraint=AMD_Genoa"],
        "x86_64_generic": ["x86_64/generic", "--partition=chrome"],
        "zen4_cc90": [
            "x86_64/amd/zen4",
            "--partition=gpu --gres=gpu:h100:1 --time=12:00:00",
            "nvidia/cc90",
        ],
    }
    assert (
        proposal.notes[0] == "zen2: cpu_subdir `x86_64/amd/zen2` is a guess from the name `rome`."
    )
    assert "x86_64_generic: its GPUs are unknown and unused." in proposal.notes
    assert proposal.notes[-1].endswith(": debug, icelake.")
