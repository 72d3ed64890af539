import re

import pytest

NODES = {
    "genoa": {"cpu_subdir": "x86_64/amd/zen4"},
    "gpu": {"cpu_subdir": "x86_64/intel/icelake", "accel": "nvidia/cc80"},
}


@pytest.fixture
def site(bench):
    bench.configure(architecturetargets={"node_type_map": NODES})
    return bench


def reply_to(site, text):
    site.comment(text)
    site.run(site.inbox)
    return site.comments[-1]


@pytest.mark.parametrize(
    ("word", "node_type"),
    [("zen4", "genoa"), ("Genoa", "genoa"), ("cc80", "gpu")],
)
def test_a_node_type_without_for_gets_a_command_that_works(site, word, node_type):
    (command,) = re.findall("`(bot: .*?)`", reply_to(site, f"bot: build {word} profile:off"))
    assert not site.builds

    site.submit(command)

    assert command.endswith(" profile:off")
    assert [each.target.node_type for each in site.builds] == [node_type]


def test_an_unknown_node_type_gets_the_list(site):
    reply = reply_to(site, "bot: build zen9")

    assert "`bot: build for:arch=x86_64/amd/zen4`" in reply and "arch=zen9" not in reply


def test_other_commands_get_the_whole_target_too(site):
    assert "`for:arch=x86_64/amd/zen4`" in reply_to(site, "bot: cancel zen4")
