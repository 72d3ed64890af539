import pytest

from tools.slurm.states import is_final, is_running, may_be_requeued


@pytest.mark.parametrize(
    ("state", "final", "requeue", "running"),
    [
        ("COMPLETED", True, False, False),
        ("CANCELLED by 1234", True, False, False),
        ("CANCELLED+", True, False, False),
        ("OUT_OF_MEMORY", True, False, False),
        ("NODE_FAIL", True, True, False),
        ("PREEMPTED", True, True, False),
        ("RUNNING", False, False, True),
        ("COMPLETING", False, False, False),
        ("SUSPENDED", False, False, False),
        ("REQUEUED", False, False, False),
        ("NEW_IN_SOME_RELEASE", False, False, False),
        (None, False, False, False),
    ],
)
def test_what_a_state_means(state, final, requeue, running):
    assert (is_final(state), may_be_requeued(state), is_running(state)) == (final, requeue, running)
