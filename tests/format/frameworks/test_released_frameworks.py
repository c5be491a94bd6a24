"""Threads and buffers that release 0.2 stored open whole, and go on with no message doubled."""

import json
import lzma
import pickle
from base64 import b64decode
from collections import Counter
from pathlib import Path

import pytest
from langchain_core.messages import RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
from tests.format.frameworks.threads import KINDS, Thread, memory_for
from tests.support.llamaindex import said, user

SAMPLES = Path(__file__).parent / "release_0_2"
SAVED = json.loads((SAMPLES / "saved.json").read_text())


@pytest.fixture(autouse=True)
def files(empty_folder):
    for name in ("chat.db", "threads.db"):
        Path(name).write_bytes(lzma.decompress((SAMPLES / f"{name}.xz").read_bytes()))


@pytest.fixture(params=KINDS)
def thread(request, files):
    pytest.importorskip("deepagents")  # only versions as recent as that read these checkpoints
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string("threads.db") as saver:
        yield Thread(request.param, saver)


def stored(thread):
    return [message.text for message in memory_for(thread.kind).transcript()]


def test_a_thread_goes_on_and_back_to_its_other_branch(thread):
    saved, before = SAVED["threads"][thread.kind], stored(thread)
    latest = [*saved["sent"], "On Bye"]
    assert [item.message.text for item in memory_for(thread.kind).history()] == latest
    assert "[Erased]" in latest and "Right" in latest and "Left" in before

    assert thread.ask("Again") == [*latest, "Again"]
    common = latest[: latest.index("Right")]
    assert thread.ask("Back", saved["left"]) == [*common, "Left", "On Left", "Back"]
    assert stored(thread) == [*before, "Again", "On Again", "Back", "On Back"]
    assert max(Counter(stored(thread)).values()) == 1


def test_its_first_step_may_remove_all(thread):
    assert thread.ask([RemoveMessage(id=REMOVE_ALL_MESSAGES), ("user", "Anew")]) == ["Anew"]


@pytest.mark.parametrize("form", ["dict", "pickle"])
def test_a_buffer_keeps_its_changed_prompt_and_goes_on(form):
    saved = SAVED["buffers"]["by_reference" if form == "dict" else "in_memory"]
    buffer = (
        Buffer.from_dict(saved[form]) if form == "dict" else pickle.loads(b64decode(saved[form]))
    )
    history, count = list(map(tuple, saved["history"])), buffer.memory.stats().messages
    assert said(buffer.get_all()) == said(buffer.get()) == history and buffer.token_limit == 2000

    buffer.set([*buffer.get(), user("More")])
    assert said(buffer.get_all()) == [*history, ("user", "More")]
    assert buffer.memory.stats().messages == count + 1

    assert str(buffer.memory.transcript()).count("QX-7731") == 2
    buffer.memory.erase(buffer.memory.search("QX-7731")[0].ref)
    assert "QX-7731" not in str(buffer.memory.transcript())
