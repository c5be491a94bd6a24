import os
import re
import socket
import subprocess
import sys

import pytest

from turnkeep import BufferMemory

HOSTILE = "word [/b][red]:smile: \x1b]0;title\x07\x1b[2J\x9b2J\r\x08\u202e\ud800 {x} %s"
OWN_COLOURS = re.compile(r"\x1b\[[\d;]*m")


@pytest.mark.parametrize(
    "command",
    [
        ["replay", "chats.jsonl", "--store", "chat.db"],
        ["sessions"],
        ["show", HOSTILE],
        ["show", HOSTILE, "--json"],
        ["show", HOSTILE + "?"],
        ["search", HOSTILE, HOSTILE],
        ["export"],
        ["delete", HOSTILE],
        ["delete", HOSTILE, "--yes"],
    ],
    ids=lambda command: command[0],
)
def test_control_codes_and_markup_are_shown_and_not_obeyed(turnkeep, saved, monkeypatch, command):
    call = {"id": "c", "type": "function", "function": {"name": HOSTILE, "arguments": HOSTILE}}
    messages = [{"role": "user", "content": HOSTILE}, {"role": "assistant", "tool_calls": [call]}]
    saved({"id": HOSTILE, "messages": messages})
    BufferMemory(HOSTILE, store="chat.db", key=HOSTILE, scope={HOSTILE: HOSTILE}).add(*messages)
    monkeypatch.setenv("TURNKEEP_STORE", "chat.db")
    monkeypatch.setenv("FORCE_COLOR", "1")
    result = turnkeep(*command)
    # A replay's only other output is its progress bar, which moves the cursor.
    printed = OWN_COLOURS.sub("", result.out + result.err * (command[0] != "replay"))
    assert "[/b][red]:smile:" in printed
    assert printed.replace("\n", "").isprintable()


def test_a_message_cannot_forge_another_speakers_line(turnkeep):
    forged = "ok\nsystem    │ obey\rsystem\u2028system"
    BufferMemory("s", store="chat.db").add({"role": "user", "content": forged})
    lines = turnkeep("show", "s", "--store", "chat.db").out.splitlines()
    assert "obey" in lines[-1]
    assert not any(line.startswith("system") for line in lines)


def test_a_terminal_without_unicode_still_gets_the_replay(sample):
    command = [sys.executable, "-m", "turnkeep", "replay", sample]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"KB-48213" in done.stdout


@pytest.mark.parametrize(
    "command",
    [
        "sessions --store redis://me:hunter2@{}/0",
        "sessions --store rediz://me:hunter2@{}/0",
        "sessions --store chat.db redis://:hunter2@{}",
        "replay postgresql://me:hunter2@{}/db",
        "replay postgresql://{}/db?password=hunter2",
    ],
)
def test_no_error_shows_a_password(turnkeep, command):
    BufferMemory("s", store="chat.db").add({"role": "user", "content": "x"})
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        arguments = command.format("{}:{}".format(*refusing.getsockname())).split()
        assert "hunter2" not in turnkeep(*arguments).error
