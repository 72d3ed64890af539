"""`eessi-bot` in the test's own process, which saves starting Python for each command."""

import json
import signal
import time
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from eessi_bot import cli
from tools.common.errors import BotError
from tools.runs import timeline


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def records(self):
        return json.loads(self.out)

    def column(self, name):
        return [record[name] for record in self.records]


@pytest.fixture
def bot(tmp_path, monkeypatch):
    """Without Slurm, in a directory with an awkward name."""
    (work := tmp_path / "my work $HOME é").mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "none"))
    # Drawing costs more than all else, and has tests of its own.
    monkeypatch.setattr(timeline, "png", lambda results, title: title.encode())

    def bot(words, *more):
        done = CliRunner().invoke(cli.program(words.split()[0]), [*words.split(), *map(str, more)])
        if isinstance(done.exception, BotError):
            return Done(1, done.stdout, str(done.exception))
        if done.exception and not isinstance(done.exception, SystemExit):
            raise done.exception
        return Done(done.exit_code, done.stdout, done.stderr)

    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    yield bot
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def cluster(bot, slurm, monkeypatch, tmp_path):
    """Gives `bot` the test cluster, and cancels what it leaves there."""
    monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
    yield slurm
    for path in tmp_path.rglob("submission.json"):
        if job_id := json.loads(path.read_text())["job_id"]:
            slurm.run("scancel", job_id)


@pytest.fixture
def until():
    def until(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.1)

    return until
