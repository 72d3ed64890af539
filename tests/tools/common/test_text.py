import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.common.text import decode, first_of
from tools.history.dump import read_dump

LINE = "name = Zoë Müller — «naïve» 5 €\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["é", "Köln", "01;5€\r\n", LINE, "# coding: latin-1\n" + LINE, "x\n" * 9999 + LINE]
)
def test_a_saved_file_reads_as_it_was_typed(text, encoding):
    assert decode(text.encode(encoding)) == text


@settings(max_examples=500)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
def test_unicode_is_never_taken_for_anything_else(text):
    assert decode(text.encode()) == text
    assert decode(f"\ufeffa{text}".encode("utf-16-be")) == f"a{text}"


@settings(max_examples=500)
@given(st.sampled_from([b"\xef\xbb\xbf", b"\xff\xfe", b"+/v8", b""]), st.binary())
def test_any_bytes_give_text_and_keep_their_ascii(mark, content):
    assert len(decode(mark + content)) <= len(mark + content)
    assert decode(b"key = " + content).startswith("key = ")


def test_one_line_of_a_dump_in_latin_1_spoils_no_other():
    dump = "Übersicht\n".encode("latin-1") + "JobID|JobName\n1|café\n".encode()
    assert [job.name for job in read_dump(io.BufferedReader(io.BytesIO(dump)), print)] == ["café"]


def test_a_long_list_says_how_many_names_are_left_out():
    assert first_of(["a", "b"], 2) == "a, b"
    assert first_of(["a", "b", "c"], 2) == "a, b and 1 more"
    assert first_of(["a"], 2, total=1500) == "a and 1,499 more"
