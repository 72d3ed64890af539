import pytest

from tests.support.bench import Bench
from tests.support.graph_bench import GraphBench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def graph(tmp_path):
    return GraphBench(tmp_path)
