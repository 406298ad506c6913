import shlex

import pytest

from timedlearn.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """`run(line)` returns what a command printed; `run.err` is its standard error."""
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        found = main(shlex.split(line))
        out, command.err = capsys.readouterr()
        assert found == status, command.err
        return out

    return command
