import html
import re

import pytest

from tests.support.bench import Bench


@pytest.fixture
def running(tmp_path):
    bench = Bench(tmp_path)
    job = bench.submit()
    bench.scheduler.show(job.ref, "RUNNING")
    bench.poll()
    lines = [f"line {number:05}" for number in range(5000)]
    lines[2000] = "Some <b>Words</b>: @alice | token=hunter22 \x1b[31m"
    job.files.output.write_text("\n".join([*lines, "bot: cancel\n"]))
    return bench


def reply(bench, text):
    before = len(bench.comments)
    bench.submit(text)
    (found,) = bench.comments[before:]
    return found


def test_the_pages_hold_each_line_once(running):
    assert re.search(
        r"the end, of 5 pages.*line 04999&#10;bot: cancel", reply(running, "bot: log"), re.S
    )

    pages = [html.unescape(reply(running, f"bot: log jobid:1 page:{n}")) for n in range(1, 7)]

    numbers = [int(each) for each in re.findall(r"line (\d+)", "".join(pages))]
    assert numbers == [number for number in range(5000) if number != 2000]
    assert "its last page is 5" in pages[-1]


def test_a_match_is_inert_and_a_secret_cannot_be_searched_for(running):
    found = reply(running, 'bot: log find:"words</b>: @"')

    assert "--- page 2 ---&#10;line 01998&#10;line 01999&#10;Some &lt;b&gt;Words" in found
    assert "&#64;alice &#124; token=[hidden]" in found
    assert "no matches" in reply(running, "bot: log find:hunter2")


def test_private_logs_stay_private(running):
    running.configure(reports={"log_excerpts": False})

    assert "Logs stay private" in reply(running, "bot: log")
