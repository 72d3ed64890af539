"""From a target's name to EasyBuild's options."""

import pytest

from tools.builder import target_options
from tools.common.errors import BotError
from tools.easybuild.easystack.wanted import Wanted
from tools.model import Target

ZEN4 = "x86_64/amd/zen4"


def test_each_accelerator_of_a_list_counts():
    target = Target("node", "default", ZEN4, "nvidia/cc70+nvidia/cc90a+nvidia/cc100+amd/gfx90a")

    assert target_options.defaults(target) == {
        "cuda_compute_capabilities": ["7.0", "9.0a", "10.0"],
        "amdgcn_capabilities": ["gfx90a"],
    }


@pytest.mark.parametrize(
    ("arch", "option", "said"),
    [
        ("aarch64/generic", "--rebuild", "can't build for"),
        ("x86_64/generic", "--optarch=march=native", "only the site may"),
        ("x86_64/intel/haswell", "--opta=GENERIC", "only the site may"),
    ],
)
def test_what_would_give_the_wrong_code_is_refused(arch, option, said):
    entries = [Wanted("A-1.eb", "A-1.eb", "added", (option,))]
    target_options.check(Target("node", "default", ZEN4), ZEN4, entries)

    with pytest.raises(BotError, match=said):
        target_options.check(Target("node", "default", arch), ZEN4, entries)
