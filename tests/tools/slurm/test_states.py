import pytest

from tools.slurm.states import is_final, is_running


@pytest.mark.parametrize(
    ("state", "final", "running"),
    [
        ("COMPLETED", True, False),
        ("CANCELLED by 1234", True, False),
        ("CANCELLED+", True, False),
        ("OUT_OF_MEMORY", True, False),
        ("NODE_FAIL", True, False),
        ("PREEMPTED", True, False),
        ("RUNNING", False, True),
        ("COMPLETING", False, False),
        ("SUSPENDED", False, False),
        ("REQUEUED", False, False),
        ("NEW_IN_SOME_RELEASE", False, False),
        (None, False, False),
    ],
)
def test_what_a_state_means(state, final, running):
    assert (is_final(state), is_running(state)) == (final, running)
