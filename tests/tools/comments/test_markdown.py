import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tools.comments.markdown import block, code, prose
from tools.common.text import visible

PIECES = [
    *"`*_[]()<>|!#~$&\\:-+=\n\r \u2028\x1b",
    *("bot: build", "@alice", "#12", "http://x.org", "www.x.org", "<img src=x>", "</code>"),
    *("</pre>", "<!--", "```", "&#124;", ":tada:", "word", "1. ", "\x1b[31m"),
    *("!1", "%1", "&1", "$1", "~bug", '%"next release"'),
]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.outside_code, self.text, self._depth = set(), "", "", 0
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        self._depth += tag in ("code", "pre")

    def handle_endtag(self, tag):
        self._depth -= tag in ("code", "pre")

    def handle_data(self, data):
        self.text += data
        self.outside_code += " " if self._depth else data


@pytest.mark.parametrize("inert", [code, prose, block])
@settings(max_examples=400)
@given(text=HOSTILE)
def test_no_markup_mention_cell_or_command_comes_out_of_any_text(inert, text):
    markdown = inert(text)

    rendered = Rendered(markdown)
    assert rendered.tags <= {"p", "code", "pre"}
    assert not re.search(r'@\w|[#!&$]\d|[~%][\w"]|://|www\.', rendered.outside_code)
    assert "|" not in markdown
    assert len(markdown.splitlines()) <= 1
    assert not markdown.strip().startswith("bot:")


@pytest.mark.parametrize("inert", [code, block])
@given(text=HOSTILE)
def test_the_reader_sees_the_text_as_it_was(inert, text):
    assert Rendered(inert(text)).text.split() == visible(text).split()


def test_ordinary_text_stays_readable_as_source():
    assert prose("Built `x86_64/amd/zen4` on node_1: done.") == (
        "Built `x86_64/amd/zen4` on node_1: done."
    )
