import io
import json
import sys
from typing import NamedTuple

import pytest

from turnkeep.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        assert self.status != 0
        assert self.out == ""
        return self.err


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("TURNKEEP_STORE", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def turnkeep(monkeypatch, capsys):
    """Runs the command's entry point. An exception that would be a traceback fails the test."""

    def run(*arguments, typed=""):
        monkeypatch.setattr(sys, "argv", ["turnkeep", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as stopped:
            main()
        return Result(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def sample(request):
    return request.config.rootpath / "examples" / "support_chat.json"


@pytest.fixture
def sample_messages(sample):
    return json.loads(sample.read_text())["messages"]


@pytest.fixture
def saved(tmp_path):
    """Writes values as JSON Lines."""

    def save(*values, name="chats.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(value) + "\n" for value in values))
        return name

    return save
