import pytest

from tools.slurm.cores import options_for_cores
from tools.slurm.options import as_text, parse_options


@pytest.mark.parametrize(
    ("given", "cores", "expected"),
    [
        ("-c 16", 2, "--cpus-per-task=2"),
        ("-N1 -n1 -c 16 --gpus=1", 1, "--cpus-per-task=1"),
        ("--ntasks=16 -c1", 2, "--ntasks=2"),
        ("--nodes=1 --ntasks-per-node=16", 4, "--ntasks-per-node=4"),
        ("-n16 --ntasks-per-node=16", 4, "--ntasks=4 --ntasks-per-node=4"),
        ("-n4 -c4", 8, "--cpus-per-task=2"),
        ("-n4 -c4", 2, ""),
        ("-c16 --exclusive", 2, ""),
        ("-N2 --ntasks-per-node=8", 2, ""),
        ("-n4 --gpus-per-task=1", 2, ""),
        ("--gpus=1 --cpus-per-gpu=16", 2, ""),
        ("-c16 --mincpus=16", 2, ""),
        ("--mem=4G", 1, ""),
    ],
)
def test_cores_are_asked_for_as_the_site_does(given, cores, expected):
    assert as_text(options_for_cores(parse_options(given, "site"), cores, "sizing")) == expected
