import pytest

from tools.common.errors import BotError
from tools.runs.parameters import Batch
from tools.runs.task_list import from_command, from_job_file


def test_parameters_give_their_product_and_nothing_else_is_substituted():
    batch = Batch(["a=1,{p[b]}", "b=x=y,\\1"])
    tasks = from_command(["{p[a]}-{p[b]}", "{a} {} ${HOME} {p}"], batch)

    assert [task.argv[0] for task in tasks] == ["1-x=y", "1-\\1", "{p[b]}-x=y", "{p[b]}-\\1"]
    assert {task.argv[1] for task in tasks} == {"{a} {} ${HOME} {p}"}


@pytest.mark.parametrize(
    "content",
    [
        b"one\ntwo 'a  b'\n",
        b"one\ntwo 'a  b'",
        b"one\r\n\r\ntwo 'a  b'\r\n\r\n",
        b"one\rtwo 'a  b'\r",
        b"\xef\xbb\xbfone\n\xef\xbb\xbftwo 'a  b'\n",
        "one\r\ntwo 'a  b'\r\n".encode("utf-16"),
        b"\n  one\n\n\ttwo 'a  b'\n  \n  # the end\n",
    ],
)
def test_a_job_file_reads_the_same_however_it_was_saved(content):
    tasks = from_job_file(content, "jobs")

    assert [(task.number, task.line) for task in tasks] == [(1, "one"), (2, "two 'a  b'")]


def test_a_job_file_from_windows_keeps_its_letters():
    assert [task.line for task in from_job_file("echo Zoë\r\n".encode("cp1252"), "jobs")] == [
        "echo Zoë"
    ]


def test_a_comment_takes_a_number_as_in_the_launcher():
    assert [task.number for task in from_job_file(b"# head\na\n\n#b\nc # d\n", "jobs")] == [2, 4]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n# nothing\n", "has no command"),
        (b"a\n\nb \\\n c\n", "Line 3 of `jobs` ends with a backslash"),
        (b"a\0b", "not plain text"),
        (b"a" * 2**17, "over 128 KiB"),
        (b"a\n" * 100_001, "more than 100,000"),
    ],
    ids=range(5),
)
def test_a_job_file_that_cannot_work_is_refused(content, cause):
    with pytest.raises(BotError, match=cause):
        from_job_file(content, "jobs")
