"""Placeholders in `[easybuild]`."""

import pytest

from tools.model import Target


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("{accelerator}:own", "own"),
        ("{accelerator}/own:/site/{repo_id}:", "own:/site/r:"),
        ("own/{arch}:\n  /site", "own/zen4:/site"),
    ],
)
def test_an_empty_placeholder_does_not_change_the_kind_of_a_robot_path(load, written, meant):
    config = load(easybuild=f"robot_paths = {written}")

    assert config.easybuild_for(Target("zen4", "r", "zen4")).robot_paths == meant


def test_braces_without_a_name_are_no_placeholder(load):
    config = load(easybuild="after_install = find {modulepath} -exec touch {} +")

    assert config.easybuild.after_install[-2:] == ("{}", "+")


def test_a_backslash_may_end_a_line(load):
    assert load(easybuild="options = --a \\\n  --b").easybuild.options == ("--a", "--b")
