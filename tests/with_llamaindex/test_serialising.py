"""A buffer as data, and back: in the same process and in another."""

import copy
import gc
import json
import pickle
import subprocess
import sys
import time
import uuid
import weakref

import pytest
from llama_index.core.memory import ChatMemoryBuffer
from pydantic import BaseModel

from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
from tests.support.llamaindex import MEMORIES, chat, user
from tests.support.servers import PASSWORD
from turnkeep import BufferMemory, CompactMemory, InputError, TurnMemory, WindowMemory
from turnkeep.stores import InMemoryStore
from turnkeep.stores.urls import PROCESS_STORE


def hide(text):
    return text.replace("4-9-2-1", "#")


def holding(messages, memory):
    buffer = Buffer(memory=memory)
    buffer.put_messages(messages)
    return buffer


def elsewhere(code, saved):
    """What `code` prints in a new process, given `saved` as JSON data."""
    start = "import json, sys; from turnkeep import *; saved = json.load(sys.stdin)\n"
    command = [sys.executable, "-c", start + code]
    run = subprocess.run(command, input=json.dumps(saved), capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def as_if_from_elsewhere(buffer):
    """Its description, with no way back to any object of this process."""
    data = json.loads(buffer.to_string())
    data["memory"]["handle"] = uuid.uuid4().hex
    return data


class State(BaseModel):
    buffer: Buffer


COPIES = {
    "dict": lambda buffer: Buffer.from_dict(buffer.to_dict()),
    "string": lambda buffer: Buffer.from_string(buffer.to_string()),
    "json": lambda buffer: Buffer.from_json(buffer.to_json()),
    "nested": lambda b: State.model_validate_json(State(buffer=b).model_dump_json()).buffer,
    "deepcopy": copy.deepcopy,
    "copy": copy.copy,
    "pickle": lambda buffer: pickle.loads(pickle.dumps(buffer)),
}


@pytest.mark.parametrize("kind", MEMORIES)
@pytest.mark.parametrize("way", COPIES)
def test_a_copy_goes_on_with_the_same_session(kind, way):
    buffer = holding(chat(2), kind(redact=lambda text: hide(text)))
    again = COPIES[way](buffer)
    again.put(user("PIN 4-9-2-1"))
    assert again.get_all() == buffer.get_all() == [*chat(2), user("PIN #")]


def test_another_process_gets_the_same_views_and_settings(sqlite_url):
    buffers = [
        holding(chat(30), memory)
        for store in (None, InMemoryStore(), sqlite_url)
        for memory in (
            BufferMemory("elsewhere", pairs=2, scope={"tenant": 7}, store=store),
            WindowMemory(pairs=3, ttl=900, store=store),
            TurnMemory(turns=3, key="mine", store=store),
            CompactMemory(max_tokens=400, tokenizer="cl100k_base", store=store),
        )
    ]
    saved = [buffer.to_dict() for buffer in buffers]
    code = """
from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
buffers = [Buffer.from_dict(each) for each in saved * 2][len(saved):]
print(json.dumps([[b.to_dict(), b.memory.text(), len(b.get_all())] for b in buffers]))
"""
    restored = elsewhere(code, saved)
    for each, data in zip(restored, saved, strict=True):
        if log := data["memory"].get("log"):
            log["expires_at"] = log["expires_at"] and pytest.approx(log["expires_at"], abs=1)
        assert each[0] == data
    assert [each[1:] for each in restored] == [[b.memory.text(), 60] for b in buffers]
    buffers[0].reset()


def test_a_durable_session_is_a_reference_without_its_password(any_store):
    buffer = holding(chat(1), CompactMemory("s", store=any_store))
    saved = buffer.to_string()
    assert PASSWORD not in saved + repr(buffer) + str(pickle.dumps(buffer))
    assert ("garden" in saved) == isinstance(any_store, InMemoryStore)
    assert Buffer.from_dict(as_if_from_elsewhere(buffer)).get_all() == chat(1)


def test_a_custom_stores_url_is_not_trusted():
    class Custom:
        url = f"vault://:{PASSWORD}@localhost"

        def __init__(self):
            inner = InMemoryStore()
            for name in ("append", "read", "delete", "keys", "prune"):
                setattr(self, name, getattr(inner, name))

    buffer = holding(chat(1), BufferMemory("custom", store=(store := Custom())))
    data = as_if_from_elsewhere(buffer)
    assert PASSWORD not in json.dumps(data)
    assert Buffer.from_dict(data).memory is buffer.memory
    other_tenant = Buffer(memory=BufferMemory("custom", store=Custom()))
    with pytest.raises(InputError, match="without its store"):
        Buffer.from_dict(data)
    assert Buffer.from_dict(data, store=store).get_all() == chat(1) != other_tenant.get_all()


@pytest.mark.parametrize("keeps_object", [True, False])
def test_restoring_never_rolls_back_doubles_or_resurrects(keeps_object):
    name = uuid.uuid4()
    buffer = holding(chat(1), BufferMemory(name))
    saved = buffer.to_dict()
    if not keeps_object:
        del buffer
        gc.collect()
    other = holding(chat(1, start=1), BufferMemory(name))
    assert Buffer.from_dict(saved).get_all() == chat(2)
    other.reset()
    assert Buffer.from_dict(saved).get_all() == []
    other.put(user("Anew"))
    assert Buffer.from_dict(saved).get_all() == [user("Anew")]
    other.reset()


def test_a_generated_session_outlives_its_object_only_as_data():
    def is_held():
        gc.collect()
        return any(saved["memory"]["session_id"] in key for key in PROCESS_STORE.keys())  # noqa: SIM118

    saved = holding(chat(1), BufferMemory(redact=lambda text: hide(text))).to_dict()
    assert not is_held()
    restored = Buffer.from_dict(saved)
    second = Buffer.from_dict(saved, redact=str.upper)
    restored.put(user("4-9-2-1"))
    del restored
    assert is_held() and second.get_all() == [*chat(1), user("#")]
    second.reset()
    assert Buffer.from_dict(saved).get_all() == []
    second.put(user("Anew"))
    del second
    assert not is_held()


def test_a_log_that_grew_in_another_process_is_caught_up():
    buffer = holding(chat(1), BufferMemory())
    code = """
from turnkeep.integration import Handle
memory = (handle := Handle.restore(saved["memory"])[0]).memory
memory.add({"role": "user", "content": "From afar"})
print(json.dumps({"memory": handle.snapshot()}))
"""
    grown = elsewhere(code, buffer.to_dict())
    for _ in range(2):
        assert Buffer.from_dict(grown).get_all() == [*chat(1), user("From afar")]


def test_another_process_gets_the_newer_settings_and_the_whole_history():
    settings = {"recall": False, "summarize_outputs": "at_once", "background": True}
    memory = CompactMemory(redact_roles=["user", "tool"], **settings)
    buffer = Buffer.from_defaults(chat(3), memory=memory, model="claude-opus-4-7", cache=True)
    buffer.set(chat(2))
    first = memory.history()[0].ref
    memory.pin(first)
    memory.annotate(first, mood="calm")
    memory.annotate(title="Garden")
    code = """
from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
buffer = Buffer.from_dict(saved)
history = [[item.pinned, item.metadata] for item in buffer.memory.history()]
print(json.dumps([buffer.to_dict(), history, list_sessions()[0].metadata]))
"""
    again, history, metadata = elsewhere(code, saved := buffer.to_dict())
    assert again == saved and saved["cache"] and saved["memory"]["model"] == "claude-opus-4-7"
    assert (saved["memory"]["settings"] | saved["memory"]["options"]).items() >= settings.items()
    assert history == [[True, {"mood": "calm"}], *[[False, {}]] * 3]
    assert metadata == {"title": "Garden"}


@pytest.mark.parametrize("keeps_object", [True, False])
@pytest.mark.parametrize("has_own_store", [True, False])
def test_an_old_snapshot_does_not_bring_back_what_was_erased(keeps_object, has_own_store):
    memory = CompactMemory(max_tokens=500, store=InMemoryStore() if has_own_store else None)
    buffer = holding([user("My locker is QX-7731."), *chat(30)[1:]], memory)
    assert "QX-7731" in buffer.get()[0].content
    saved = as_if_from_elsewhere(buffer)
    memory.erase(memory.history(100)[0].ref)
    memory.erase(memory.add({"role": "user", "content": "Said after the snapshot"})[0])
    if not keeps_object:
        del memory, buffer
        gc.collect()
    restored = Buffer.from_dict(saved)
    assert restored.get_all()[1:60] == chat(30)[1:]
    assert "QX-7731" not in restored.to_string() + str(restored.get())


def test_an_old_snapshot_does_not_undo_a_reset_after_the_object_has_gone():
    buffer = holding(chat(1), BufferMemory())
    saved = buffer.to_dict()
    buffer.reset()
    del buffer
    gc.collect()
    assert Buffer.from_dict(saved).get_all() == []


def test_an_erasure_in_another_process_is_caught_up():
    buffer = holding([user("PIN 4-9-2-1"), *chat(1)], BufferMemory())
    code = """
from turnkeep.integration import Handle
memory = (handle := Handle.restore(saved["memory"])[0]).memory
memory.erase(memory.history()[0].ref)
print(json.dumps({"memory": handle.snapshot()}))
"""
    Buffer.from_dict(elsewhere(code, buffer.to_dict()))
    assert "4-9-2-1" not in buffer.to_string() and buffer.get_all()[1:] == chat(1)


def test_a_buffer_for_each_request_leaves_few_objects_behind(sqlite_url):
    memories, functions = weakref.WeakSet(), weakref.WeakSet()
    for _ in range(1000):
        functions.add(redact := lambda text: text)
        memories.add(memory := BufferMemory("s", store=sqlite_url, redact=redact))
        Buffer.from_dict(Buffer(memory=memory).to_dict())
    gc.collect()
    assert len(memories) == 1 and len(functions) <= 256


def test_clearing_a_restored_session_deletes_what_it_archived(tmp_path):
    memory = CompactMemory(store=InMemoryStore(), archive=tmp_path)
    memory.add({"role": "tool", "tool_call_id": "a", "content": "line\n" * 5000})
    restored = Buffer.from_dict(as_if_from_elsewhere(Buffer(memory=memory)))
    assert restored.get_all()[0].content == "line\n" * 5000 and any(tmp_path.iterdir())
    restored.reset()
    assert not any(tmp_path.iterdir())


def test_an_expired_session_is_not_brought_back():
    saved = holding(chat(1), WindowMemory(ttl=0.2)).to_dict()
    assert saved["memory"]["log"]["records"]
    time.sleep(0.2)
    gc.collect()
    assert Buffer.from_dict(saved).get_all() == []


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("redact", hide),
        ("summarizer", repr),
        ("tokenizer", len),
        ("embedder", list),
        ("on_fold", repr),
    ],
)
def test_a_function_that_cannot_be_found_must_be_given_again(name, function, sqlite_url):
    data = as_if_from_elsewhere(Buffer(memory=CompactMemory(store=sqlite_url, **{name: function})))
    session_id = data["memory"]["session_id"]
    gc.collect()
    without = Buffer(memory=CompactMemory(session_id, store=sqlite_url))
    with pytest.raises(InputError, match=f"without its {name}.*pass {name}="):
        Buffer.from_dict(data)
    made_first = Buffer(memory=CompactMemory(session_id, store=sqlite_url, **{name: function}))
    assert Buffer.from_dict(data).memory is made_first.memory is not without.memory
    given = Buffer.from_dict(data, **{name: function})
    assert given.memory is not made_first.memory
    assert given.to_dict()["memory"]["needs"] == [name]


def test_tokenizer_fn_can_be_given_again():
    data = as_if_from_elsewhere(Buffer.from_defaults(token_limit=200, tokenizer_fn=list))
    restored = Buffer.from_string(json.dumps(data), tokenizer_fn=list)
    assert (restored.token_limit, len(restored.tokenizer_fn("four"))) == (200, 4)


def test_a_subclass_is_never_restored_as_its_base():
    class Audited(BufferMemory):
        pass

    buffer = Buffer(memory=Audited())
    data = as_if_from_elsewhere(buffer)
    assert Buffer.from_dict(data).memory is buffer.memory
    del buffer
    gc.collect()
    with pytest.raises(InputError, match="without its subclass"):
        Buffer.from_dict(data)


def test_what_a_stock_buffer_saved_is_taken_over():
    saved = ChatMemoryBuffer.from_defaults(token_limit=700).to_dict()
    # By hand, since the stock buffer can't serialise a message under pydantic 2.14.
    saved["chat_store"]["store"] = {"chat_history": [m.model_dump(mode="json") for m in chat(2)]}
    buffer = Buffer.from_string(json.dumps(saved))
    assert (buffer.token_limit, buffer.get_all()) == (700, chat(2))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda memory: memory.clear(), "not a serialised turnkeep memory"),
        (lambda memory: memory.update(version=2), "upgrade turnkeep"),
        (lambda memory: memory.pop("settings"), "damaged: 'settings' is missing"),
        (lambda memory: memory["log"]["records"].append("junk"), "record 3 is damaged"),
    ],
)
def test_damaged_data_names_its_cause(change, cause):
    data = as_if_from_elsewhere(holding(chat(1), BufferMemory()))
    gc.collect()
    change(data["memory"])
    with pytest.raises(InputError, match=cause):
        Buffer.from_dict(data)
