import json

import pytest
from typer.testing import CliRunner

from eessi_bot.commands.sizing import sizing_app
from tests.support.paths import SHARED_DATA
from tools.common.errors import BotError
from tools.common.units import GIB
from tools.model import Software
from tools.sizing.replay import replay, sparse
from tools.sizing.trace import Row, read_trace

SPACK = SHARED_DATA / "traces" / "spack-ci.csv"
HEADER = "order,name,toolchain,arch,peak_mem_bytes,elapsed_s\n"
TRACE = f"{HEADER}20,a,gcc,x,{4 * GIB},3600\n21,a,gcc,x,{6 * GIB},3600\n40,a,gcc,x,{GIB},7200\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "trace.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def run(*arguments):
    return (
        CliRunner()
        .invoke(sizing_app, ["replay", *map(str, arguments)], catch_exceptions=False)
        .stdout
    )


def test_every_attempt_is_charged_in_full(saved):
    assert json.loads(run(saved(TRACE), "--format", "json")) == {
        "ratio": (48 + 5 + 7.5 + 2 * 7) / 12,
        "first_try_oom": 1 / 3,
        "requests": [[48 * GIB], [5 * GIB, 7.5 * GIB], [7 * GIB]],
    }


def test_sparse_takes_every_twentieth_order(saved):
    assert run(saved(TRACE), "--sparse", "--format", "csv").splitlines() == [
        "builds,used_gib_hours,reserved_gib_hours,ratio,first_try_oom",
        "2,6.0,58.0,9.667,0.0",
    ]
    with pytest.raises(BotError, match="divisible by 20"):
        run(saved(f"{HEADER}1,a,gcc,x,5,5\n"), "--sparse")


def test_a_first_request_knows_nothing_of_its_own_row_or_later_ones():
    rows = [Row(n, Software("abc"[n % 3]), "x", (n * 7 % 11 + 1) * GIB, 60) for n in range(30)]
    requests = replay(rows).requests
    for n, row in enumerate(rows):
        changed = replay([*rows[:n], Row(n, row.software, "x", 48 * GIB, 9999)]).requests
        assert changed[n][0] == requests[n][0]
        assert changed[n][-1] == 48 * GIB


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"{HEADER}1,é,gcc,x,1234567,1.5\n".replace("\n", "\r\n"), "utf-8-sig"),
        (f"{HEADER}1,é,gcc,x,1234567,1.5\n".replace(",", "\t"), "utf-16"),
        (f'Builds\n\n{HEADER},,,,,\n1, é ,gcc,x,"1,234,567",1.500,\n', "utf-8"),
        ("Elapsed (s);Name;Arch;Toolchain;Peak mem bytes\n1,5;é;x;gcc;1.234.567\n", "latin-1"),
    ],
)
def test_a_trace_is_read_as_people_save_it(saved, text, encoding):
    expected = Row(1, Software("é", toolchain="gcc"), "x", 1234567, 1.5)
    assert read_trace(saved(text, encoding)) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "has no build"),
        ("name,elapsed_s\na,1\n", "line 1: there is no column `peak_mem_bytes`"),
        (f"{TRACE}41,a,gcc,x,nan,1\n", "line 5: `peak_mem_bytes` is 'nan'"),
        (f"{TRACE}41,a,gcc,x,5,-1\n", "line 5: `elapsed_s` is '-1'"),
        (f"{TRACE}#N/A,a,gcc,x,5,1\n", "line 5: `order` is '#N/A'"),
        (f"{TRACE}41,a,gcc\n", "line 5: `peak_mem_bytes` is ''"),
        (f"{TRACE}41,a,gcc,x,1,234,5\n", "line 5: 7 fields under 6 columns"),
        (f'{TRACE}41,a,gcc,x,5,"1,234"\n', "line 5: .* thousands or decimals"),
        (f"{TRACE}41,a,gcc,x,{49 * GIB},1\n", "line 5: a peak of 49 GiB is above 48 GiB"),
    ],
)
def test_a_faulty_trace_is_refused_with_its_line(saved, text, message):
    with pytest.raises(BotError, match=message):
        read_trace(saved(text))


@pytest.mark.skipif(not SPACK.is_file(), reason="../shared/data/traces is absent")
def test_the_figures_on_spacks_builds():
    rows = read_trace(SPACK)
    full, thin = replay(rows), replay(sparse(rows))
    assert [round(score.used_byte_s / GIB / 3600) for score in (full, thin)] == [33_282, 1_495]
    assert full.ratio <= 1.50
    assert full.first_try_oom <= 0.02
    assert thin.ratio <= 1.70
    assert thin.first_try_oom <= 0.06
    assert full.share_needing_more_than(3) == thin.share_needing_more_than(3) == 0
