"""Writes what release 0.2 stores through the frameworks. Run it with that release on the path:

    PYTHONPATH=RELEASE/core:RELEASE/langchain_adapter:RELEASE/llamaindex_adapter:. \\
        python tests/format/frameworks/make_framework_samples.py tests/format/frameworks/release_0_2
"""

import json
import lzma
import pickle
import sqlite3
import sys
from base64 import b64encode
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from llama_index.core.llms import ChatMessage

from llama_index_turnkeep import TurnkeepChatMemoryBuffer
from tests.format.frameworks.threads import KINDS, Thread, memory_for
from turnkeep import CompactMemory
from turnkeep.stores import SQLiteStore


def run_thread(kind, saver):
    """An edit of the last request, a fork and an erasure."""
    thread = Thread(kind, saver)
    thread.ask("Hello")
    thread.ask("Look up Porto")
    thread.ask([HumanMessage("Book Lyon", id="booking")])
    request, reply = thread.messages[-2:]
    edit = [RemoveMessage(id=reply.id), HumanMessage("Book Turin", id=request.id)]
    thread.ask(edit)
    fork = thread.graph.get_state(thread.config).config
    thread.ask("Left")
    left = thread.graph.get_state(thread.config).config
    thread.ask("Right", fork)
    thread.ask("My PIN is 4711")
    thread.ask("Thanks")
    memory = memory_for(kind)
    memory.erase(next(item.ref for item in memory.history() if "4711" in item.message.text))
    thread.ask("Bye")
    return {"left": left, "sent": thread.sent}


def save_buffers():
    """Each has a changed prompt, a later system message, and copies made by an insertion."""
    store = SQLiteStore("chat.db")
    store.url = "sqlite:///chat.db"  # in place of its absolute path
    saved = {}
    for name, place in {"in_memory": None, "by_reference": store}.items():
        buffer = TurnkeepChatMemoryBuffer(CompactMemory(name, store=place), token_limit=2000)
        said = [("system", "Be brief."), ("user", "One"), ("assistant", "1")]
        later = [("user", "Locker QX-7731"), ("assistant", "2")]
        changed = [("system", "Answer in Dutch."), *said[1:], ("user", "Inserted"), *later]
        for history in ([*said, *later], changed, [*changed, ("system", "It is Monday.")]):
            buffer.set([ChatMessage(role=role, content=text) for role, text in history])
        pickled = b64encode(pickle.dumps(buffer)).decode()
        saved[name] = {"dict": buffer.to_dict(), "pickle": pickled, "history": history}
    return saved


def make(folder):
    with SqliteSaver.from_conn_string("threads.db") as saver:
        threads = {kind: run_thread(kind, saver) for kind in KINDS}
    saved = {"threads": threads, "buffers": save_buffers()}
    (folder / "saved.json").write_text(json.dumps(saved, indent=1) + "\n")
    for name in ("chat", "threads"):
        with closing(sqlite3.connect(f"{name}.db")) as db:
            db.execute("VACUUM INTO ?", [f"{name}.copy"])
        (folder / f"{name}.db.xz").write_bytes(lzma.compress(Path(f"{name}.copy").read_bytes()))


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    target.mkdir()
    with TemporaryDirectory() as scratch, chdir(scratch):
        make(target)
