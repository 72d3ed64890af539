import pytest

from tools.easybuild.easystack.parse import parse
from tools.easybuild.easystack.wanted import wanted


def entry(options):
    (found,) = parse(f"easyconfigs:\n- x/A-1:\n    options: {{{options}}}".encode())
    return wanted("stack.yml", found, "added")


def test_options_become_the_arguments_that_easybuild_would_make():
    found = entry("parallel: 1, rpath: False, robot: , filter-deps: [a, b], k: yes, optarch: 'a b'")

    assert found.path == "x/A-1.eb"
    assert found.options == (
        *("--filter-deps=a,b", "-k", "--optarch=a b", "--parallel=1", "--robot", "--disable-rpath"),
    )


@pytest.mark.parametrize(
    "option",
    [
        "installpath",
        "installp",
        "installpath-modules",
        "prefix",
        "p",
        "job",
        "job-cores",
        "--job",
        "disable-fixed-installdir-naming-scheme",
        "new-pr",
        "try-toolchain-version",
        "configfiles",
    ],
)
def test_an_option_that_leaves_the_staging_area_is_refused(option):
    assert f"`stack.yml:2`: the option `{option}` is refused" in entry(f"{option}: x").problem


@pytest.mark.parametrize(
    "option",
    [
        "include-easyblocks",
        "from-commit",
        "from-pr",
        "rebuild",
        "force",
        "hooks",
        "robot-paths",
        "skip",
        "accept-eula-for",
        "software-commit",
        "module-only",
        "pre-create-installdir",
        "trace",
    ],
)
def test_usual_options_pass(option):
    assert entry(f"{option}: x").options == (f"--{option}=x",)
