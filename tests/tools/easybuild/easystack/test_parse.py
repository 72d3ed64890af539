import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.easybuild.easystack import document
from tools.easybuild.easystack.document import Malformed
from tools.easybuild.easystack.parse import parse

STACK = """\
easyconfigs:  # café
  - zlib-1.3
  - /somewhere/Foo-1.10.eb:
      options:
        try-software-version: 1.10
        from-commit: 0123456
"""


def mistake(content):
    with pytest.raises(Malformed) as caught:
        parse(content.encode() if isinstance(content, str) else content)
    return caught.value


@pytest.mark.parametrize(
    "content",
    [
        STACK.encode(),
        codecs.BOM_UTF8 + STACK.encode(),
        STACK.replace("\n", "\r\n").encode(),
        STACK.encode("utf-16"),
    ],
    ids=["plain", "bom", "crlf", "utf-16"],
)
def test_names_are_completed_and_values_stay_as_written(content):
    assert [(entry.name, dict(entry.options), entry.line) for entry in parse(content)] == [
        ("zlib-1.3.eb", {}, 2),
        ("Foo-1.10.eb", {"try-software-version": "1.10", "from-commit": "0123456"}, 3),
    ]


def test_options_can_be_shared_through_anchors_and_merge_keys():
    entries = parse(b"""
common: &common {from-pr: 1, rebuild: True}
easyconfigs:
  - a: {options: *common}
  - b: {options: {from-pr: 2, <<: *common}}
""")
    assert [dict(entry.options) for entry in entries] == [
        {"from-pr": "1", "rebuild": "true"},
        {"from-pr": "2", "rebuild": "true"},
    ]


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", 1, "no top-level `easyconfigs`"),
        ("software:\n  a: b\n", 1, "no top-level `easyconfigs`"),
        ("easyconfigs:\n", 1, "must be a list"),
        ("easyconfigs:\n  a.eb\n  b.eb\n", 1, "must be a list"),
        ("easyconfigs: [a]\neasyconfigs: [b]\n", 2, "duplicate key `easyconfigs`"),
        ("easyconfigs:\n- a\n- - b\n", 3, "must be the name"),
        ("easyconfigs:\n- a\n-\n", 3, "must be the name"),
        ("easyconfigs:\n- dir/\n", 2, "not the name"),
        ("easyconfigs:\n- a --rebuild\n", 2, "whitespace"),
        ("easyconfigs:\n- a\n    options:\n", 3, "colon missing"),
        ("easyconfigs:\n- a:\n  options:\n", 3, "indent it further"),
        ("easyconfigs:\n- a: 1\n", 2, "only `options:`"),
        ("easyconfigs:\n- a:\n    options:\n    from-pr: 1\n", 4, "has the key `from-pr`"),
        ("easyconfigs:\n- a:\n    options:\n    - x\n", 3, "must be a mapping"),
        ("easyconfigs:\n\t- a\n", 2, "not a tab"),
        ("# é\n```yaml\n", 2, "'`'"),
        ("easyconfigs:\n- a:\n    options:\n      from-pr:\xa01\n", 3, "no-break space"),
        ("easyconfigs: []\n---\neasyconfigs: []\n", 2, "second YAML document"),
        ("easyconfigs: &self [*self]\n", 1, "refers to nothing"),
        ("easyconfigs: !!python/name:os.getcwd x\n", 1, "tag"),
        ("easyconfigs:\n- a\0\n", 2, "U+0000"),
        (b"easyconfigs:\n- a  # caf\xe9\n", 2, "not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_line(content, line, cause):
    found = mistake(content)
    assert found.line == line
    assert cause in found.cause


def test_aliases_nesting_and_size_are_bounded():
    def chain(length, width):
        lists = (f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * width}]\n" for n in range(length))
        return "a0: &a0 x\n" + "".join(lists) + "easyconfigs: []\n"

    assert "counting its aliases" in mistake(chain(20, 9)).cause
    assert "nested" in mistake(chain(2000, 1)).cause
    assert "nest" in mistake("easyconfigs: " + "[" * 100_000).cause
    assert "larger than 4 MiB" in mistake("#" * (document.MAX_BYTES + 1)).cause


PIECES = ["easyconfigs:", "options:", "<<:", "\n", "  ", "- ", "a", "&x ", "*x", *":[]{},'?|!%"]


@given(st.lists(st.sampled_from(PIECES)).map("".join).map(str.encode) | st.binary())
def test_any_content_gives_entries_or_a_cause(content):
    try:
        assert all(entry.name.endswith(".eb") for entry in parse(b"easyconfigs:\n" + content))
    except Malformed as error:
        assert error.cause
