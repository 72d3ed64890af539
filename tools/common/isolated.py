"""Call a function in a process of its own.

For work that loads large libraries, which would stay in the bot's memory for good, or that feeds
a job's files to C code, whose crash must not be the bot's.
"""

import pickle
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tools.common import process
from tools.common.errors import BotError

_TIMEOUT_S = 120
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def call_in_child(
    function: Callable[_Parameters, _Result], *args: _Parameters.args, **kwargs: _Parameters.kwargs
) -> _Result:
    return call_in_child_within(_TIMEOUT_S, function, *args, **kwargs)


def call_in_child_within(
    timeout_s: float,
    function: Callable[_Parameters, _Result],
    *args: _Parameters.args,
    **kwargs: _Parameters.kwargs,
) -> _Result:
    done = process.run(
        [sys.executable, "-P", "-m", __name__],
        stdin=pickle.dumps((function, args, kwargs)),
        timeout_s=timeout_s,
    )
    if done.returncode:
        raise BotError(f"`{function.__name__}` crashed.", detail=process.text(done.stderr))
    result: _Result = pickle.loads(done.stdout)
    return result


if __name__ == "__main__":
    answer, sys.stdout = sys.stdout.buffer, sys.stderr
    called, its_args, its_kwargs = pickle.load(sys.stdin.buffer)
    pickle.dump(called(*its_args, **its_kwargs), answer)
