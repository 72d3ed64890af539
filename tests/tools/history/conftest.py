import gc
import json

import pytest
import typer
from typer.testing import CliRunner

from eessi_bot.commands.history import history_app


class History:
    """`eessi-bot history` in this process, on a file of its own."""

    def __init__(self, directory):
        self.directory, self.db = directory, directory / "history.sqlite"

    def run(self, *arguments):
        words = [*map(str, arguments), "--db", str(self.db)]
        result = CliRunner().invoke(history_app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def load(self, content, *options):
        dump = self.directory / "dump.txt"
        dump.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.run("import", dump, *options)

    def records(self, *arguments):
        return json.loads(self.run(*arguments, "--format", "json").stdout)

    def column(self, field, *options):
        return [job[field] for job in self.records("jobs", "--fields", field, *options)]


@pytest.fixture(scope="session")
def _command():
    return typer.main.get_command(history_app)


@pytest.fixture
def history(tmp_path, _command, monkeypatch):
    # Typer would build the command again for each call.
    monkeypatch.setattr("typer.testing._get_command", lambda _: _command)
    thresholds = gc.get_threshold()
    yield History(tmp_path)
    gc.set_threshold(*thresholds)
