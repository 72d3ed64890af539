"""What a pull request that is closed without a merge is told to do."""

from dataclasses import replace

import pytest

from tasks.site.installed import stack_of
from tasks.site.targets import native_targets
from tasks.stack.closed import after_close
from tools.forge.events import Closed
from tools.model import LogEntry, PullRef
from tools.store.inbox import Received


@pytest.mark.parametrize(
    ("action", "advice"),
    [
        ("install", "`eessi-bot stack rollback Lib/1 --target zen3`"),
        ("pack", "The bot cannot undo that."),
    ],
)
def test_the_advice_undoes_only_its_own_installation(bench, action, advice):
    nodes = {name: {"cpu_subdir": name} for name in ("zen3", "zen4")}
    bench.configure(architecturetargets={"node_type_map": nodes}, easybuild={"command": "eb"})
    ours = bench.forge.ref
    origins = ours, PullRef(ours.repo, 2)
    for target, origin in zip(native_targets(bench.config, nodes), origins, strict=True):
        top = stack_of(bench.bot, target)
        entry = LogEntry(1, action, top, top, "Lib/1", "Lib-1.eb", target, origin, "", 1, "", "")
        bench.store.stack_log.add([entry])
    closed = replace(bench.forge.pull_request(ours), is_open=False)
    bench.forge.pull_request = lambda _: closed
    event = Closed(ours, "alice")

    after_close(bench.bot, Received(1, "1", event, 0, 0), event)

    assert advice in bench.comments[-1]
