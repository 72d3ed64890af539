import pytest

from tasks.analysis.advice import advise
from tasks.analysis.usage import Measured
from tools.common.units import GIB
from tools.profile.phases import SerialStretch
from tools.slurm.record import JobRecord
from tools.slurm.sinfo import limits, parse_sinfo

WELL_SIZED = {
    "elapsed_s": 3600,
    "time_limit_s": 86400,
    "cpus": 16,
    "cpu_used_s": 12 * 3600,
    "memory_bytes": 32 * GIB,
    "peak_memory_bytes": 16 * GIB,
}


@pytest.mark.parametrize(
    ("usage", "profile", "said"),
    [
        ({}, {}, None),
        ({"elapsed_s": 5, "cpu_used_s": 1, "peak_memory_bytes": 1000}, {}, None),
        ({"memory_bytes": GIB, "peak_memory_bytes": GIB // 10}, {}, None),
        ({"peak_memory_bytes": 31 * GIB, "memory_includes_cache": True}, {}, None),
        ({"cpu_used_s": 4 * 3600}, {"peak_cores": 16}, None),
        ({"peak_memory_bytes": 31 * GIB}, {}, "It used 97 % of its memory; `--mem=47G` is safer."),
        (
            {"peak_memory_bytes": 4 * GIB},
            {},
            "Memory peaked at 4 GiB of 32 GiB; `--mem=6G` is enough.",
        ),
        ({"time_limit_s": 3700}, {}, "It took 97 % of its time limit; `--time=01:30:00` is safer."),
        (
            {"cpu_used_s": 3 * 3600},
            {"peak_cores": 4.1},
            "It never used more than 4 of its 16 cores; `--cpus-per-task=4` is enough.",
        ),
        (
            {"cpu_used_s": 4 * 3600},
            {"peak_cores": 16, "serial": SerialStretch(2400, "GCC-14.eb", "testing")},
            "For 40 min in a row, only one of 16 cores was busy in `GCC-14` (testing).",
        ),
        ({"gpus": 1, "gpu_used_s": 0, "gpu_type": "a100"}, {}, "The GPU stayed idle"),
        ({"gpus": 1, "gpu_used_s": 0}, {}, "Slurm saw no GPU use. Unless it was a MIG slice"),
    ],
)
def test_advice_is_given_only_where_it_is_warranted(usage, profile, said):
    advice = advise(Measured(JobRecord("1", **WELL_SIZED | usage), **profile))

    assert [each.text[: len(said or "")] for each in advice] == ([said] if said else [])


def test_a_partitions_limits_come_from_its_settings_and_its_largest_node():
    scontrol = (
        "PartitionName=a Default=YES MaxTime=2-00:00:00 MaxMemPerNode=UNLIMITED\n"
        "PartitionName=b Default=NO MaxTime=UNLIMITED MaxMemPerNode=2048\n"
    )

    def of(partition):
        nodes = parse_sinfo("a|up||||1024|4|n1\na|up||||4096|8|n2\nb|up||||8192|8|n3\n")
        found = limits(scontrol, nodes, partition)
        return found.memory_bytes, found.time_s

    assert of(None) == (4 * GIB, 172800)
    assert of("b") == (2 * GIB, None)
    assert of("a,b") == (4 * GIB, None)
    assert of("unknown") == (None, None)
