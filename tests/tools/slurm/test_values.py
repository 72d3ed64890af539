import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.common.errors import BotError
from tools.common.units import GIB, MIB, TIB
from tools.slurm.values import format_memory, format_time_limit, parse_memory, parse_time_limit


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 5400),
        ("2:30", 150),
        ("1:02:03", 3723),
        ("1-2", 93600),
        ("1-2:03", 93780),
        ("1-2:03:04", 93784),
        *((text, None) for text in ("0", "0:00", "-1", "infinite", "UNLIMITED")),
    ],
)
def test_time_limits(text, seconds):
    assert parse_time_limit(text) == seconds


@pytest.mark.parametrize(
    ("text", "size"),
    [("500", 500 * MIB), ("32g", 32 * GIB), ("1TB", TIB), ("1500K", 2 * MIB), ("0", 0)],
)
def test_memory(text, size):
    assert parse_memory(text) == size


@pytest.mark.parametrize("parse", [parse_memory, parse_time_limit])
@pytest.mark.parametrize("text", ["", "1.5G", "1GiB", "1h", "1:2:3:4", "-5", "9" * 5000])
def test_what_sbatch_rejects_is_an_error(parse, text):
    with pytest.raises(BotError, match="is not a"):
        parse(text)


def test_formats():
    assert [format_memory(size) for size in (32 * GIB, GIB + 1, 1)] == ["32G", "1025M", "1M"]
    assert [format_time_limit(s) for s in (93784, 60, 0)] == ["1-02:03:04", "00:01:00", "00:00:01"]


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**13))
def test_a_formatted_value_reads_back_and_is_never_less(amount):
    assert parse_time_limit(format_time_limit(amount)) == amount
    assert amount <= parse_memory(format_memory(amount)) < amount + MIB
