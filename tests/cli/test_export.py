import json
import random
import shutil
import time
from pathlib import Path

import pytest

from turnkeep import BufferMemory, CompactMemory, Message, WindowMemory, list_sessions
from turnkeep._session.branching import change_branch, resume_after
from turnkeep.formats import anthropic, langchain, llamaindex
from turnkeep.integration import Limits, add
from turnkeep.memories.base import session_of


@pytest.fixture
def move(turnkeep):
    """Exports old.db, replays that into new.db, and returns what was exported."""

    def run(*options):
        exported = turnkeep("export", "--store", "old.db", *options).out
        Path("backup.json").write_text(exported)
        result = turnkeep("replay", "backup.json", "--store", "new.db")
        assert result.status == 0, result.err
        return exported

    return run


def after_moving(move, messages):
    CompactMemory("s", store="old.db").add(*messages)
    move()
    return CompactMemory("s", store="new.db").transcript()


def test_a_plain_session_exports_as_openai_messages_with_its_archive(move, sample_messages):
    CompactMemory("s", store="old.db", archive="outputs").add(*sample_messages)
    [line] = move().splitlines()
    assert json.loads(line)["messages"] == sample_messages


def test_keys_scopes_settings_and_restarts_come_back(move, turnkeep, sample_messages):
    def memories(store):
        return [
            CompactMemory("s", store=store, max_tokens=1500),
            BufferMemory("s", store=store, pairs=2),
            BufferMemory("s", store=store, key="notes", scope={"tenant": "a/b"}),
            BufferMemory("emptied", store=store),
        ]

    def shown(store, memory):
        scope = [f"--scope={name}={value}" for name, value in memory.scope.items()]
        where = memory.session_id, "--store", store, "--key", memory.key, *scope
        return turnkeep("show", *where, "--json").json

    old = memories("old.db")
    for memory in old:
        for message in sample_messages:
            memory.add(message)
    old[2].restart(*sample_messages[-2:])
    old[3].restart()
    move("--json")
    for before, after in zip(old, memories("new.db"), strict=True):
        assert after.transcript() == before.transcript()
        assert shown("new.db", before) == shown("old.db", before)


@pytest.mark.parametrize("seed", [0, 1, 27, 135, 140])
def test_times_metadata_pins_branches_and_erasures_come_back(move, turnkeep, seed):
    choices, old, refs = random.Random(seed), CompactMemory("s", store="old.db"), []
    changes = ["pin", "annotate", "rewind", "resume", "remove", "restore", "erase", "restart"]
    for step in range(60):
        role = choices.choice(["user", "assistant"])
        intact = [item.ref for item in old.history(100) if not item.erased]
        action = choices.choice(["add"] * 3 + changes)
        if action == "add" or not intact:
            refs += old.add({"role": role, "content": f"Message {step}"})
        elif action == "annotate":
            old.annotate(choices.choice([None, *intact[-2:]]), **{role: step})
        elif action == "resume":
            resume_after(session_of(old), choices.choice(refs))
        elif action == "remove":
            change_branch(session_of(old), {int(choices.choice(intact[-4:])[1:])}, set())
        elif action == "restore":
            change_branch(session_of(old), set(), {int(choices.choice(refs[-6:])[1:])})
        elif action == "restart":
            old.restart()
        else:
            getattr(old, action)(choices.choice(intact[-3:]))
    move()

    def described(store):
        memory = CompactMemory("s", store=store)
        details = turnkeep("show", "s", "--store", store, "--transcript", "--json").json["details"]
        return (
            [vars(item) | {"ref": None} for item in memory.history(100)],
            [each | {"ref": None} for each in details],
            (memory.transcript(), memory.view(), list_sessions(store)[0].metadata),
        )

    assert described("new.db") == described("old.db")


def test_a_copy_expires_when_the_original_does(move):
    def memories(store):
        return BufferMemory("a", store=store, ttl=900), WindowMemory("b", store=store, ttl=None)

    for memory in memories("old.db"):
        memory.add({"role": "user", "content": "Hi"})
    move()
    (old, _), (new, lasting) = (
        [m.stats().expires_at for m in memories(s)] for s in ("old.db", "new.db")
    )
    assert abs((new - old).total_seconds()) < 5 and lasting is None


def test_a_session_that_expired_since_its_export_is_not_stored(turnkeep, saved):
    export = {"version": 2, "expires_at": time.time() - 1}
    file = saved({"id": "s", "turnkeep": export, "messages": [{"role": "user", "content": "Hi"}]})
    assert "Expired since the export" in turnkeep("replay", file, "--store", "new.db").out
    assert list_sessions("new.db") == []


def test_a_session_that_an_adapter_named_its_model_to_comes_back(move):
    old = CompactMemory("s", store="old.db")
    add(old, [{"role": "user", "content": "Hi"}], Limits(4000, model="claude-opus-4-7"))
    assert "claude-opus-4-7" in move()
    assert CompactMemory("s", store="new.db").transcript() == old.transcript()


@pytest.mark.parametrize(
    "fields",
    [
        {"times": [1, 2]},
        {"times": [1e300]},
        {"notes": {"1": {"pinned": True}}},
        {"rewinds": {"1": {"before": 1}}},
        {"expires_at": "soon"},
    ],
)
def test_an_export_that_was_edited_badly_is_refused(turnkeep, saved, fields):
    export = {"turnkeep": {"version": 2, **fields}, "messages": [{"role": "user", "content": "Hi"}]}
    assert f"line 1: turnkeep.{min(fields)}" in turnkeep("replay", saved(export)).error


def test_langchain_messages_come_back_with_their_extras(move):
    lc = pytest.importorskip("langchain_core.messages")
    usage = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
    call = {"name": "look", "args": {"q": "é"}, "id": "c1"}
    written = [
        lc.HumanMessage("Hi", id="1", additional_kwargs={"channel": "web"}),
        lc.AIMessage("", tool_calls=[call], usage_metadata=usage, response_metadata={"a": None}),
        lc.ToolMessage("no", tool_call_id="c1", status="error", artifact={"rows": [1]}),
    ]
    messages = [langchain.read(each) for each in lc.messages_to_dict(written)]
    assert after_moving(move, messages) == messages


def test_llamaindex_messages_come_back_with_their_extras(move):
    li = pytest.importorskip("llama_index.core.base.llms.types")
    call = li.ToolCallBlock(tool_call_id="c1", tool_name="look", tool_kwargs={"q": 1})
    written = [
        li.ChatMessage(role="user", blocks=[li.ImageBlock(url="https://example.com/a.png")]),
        li.ChatMessage(role="chatbot", blocks=[li.ThinkingBlock(content="hm"), call]),
        li.ChatMessage(role="tool", content="ok", additional_kwargs={"tool_call_id": "c1", "n": 2}),
    ]
    messages = [llamaindex.read(each.model_dump(mode="json")) for each in written]
    assert after_moving(move, messages) == messages


def test_messages_that_could_be_taken_for_another_format_come_back_the_same(move):
    thinking = {"type": "thinking", "thinking": "hm", "signature": "abc"}
    lookalikes = [
        {"role": "user", "content": "\x00\ud800\u2028", "blocks": 3},
        {"role": "user", "content": "a", "turnkeep": 9},
        {"role": "user", "content": "a", "type": "chat"},
        {"role": "assistant", "content": [thinking]},
        {"role": "assistant"},
    ]
    messages = [*map(Message.from_openai, lookalikes), *anthropic.read(lookalikes[3])]
    assert after_moving(move, messages) == messages


def test_a_new_scope_is_refused_where_it_would_merge_users(move, turnkeep):
    for name in "u7", "u8":
        BufferMemory(name, store="old.db", scope={"user": name}).add(
            {"role": "user", "content": "Hi"}
        )
    replay = "replay", "backup.json", "--store", "moved.db", "--scope", "user=u9"
    move()
    assert "2 different scopes" in turnkeep(*replay).error
    assert not Path("moved.db").exists()
    move("--scope", "user=u7")
    turnkeep(*replay)
    assert [(each.session_id, each.scope) for each in list_sessions("moved.db")] == [
        ("u7", {"user": "u9"})
    ]


def test_a_store_or_an_archive_given_as_the_file_is_named(turnkeep):
    BufferMemory("s", store="old.db").add({"role": "user", "content": "Hi"})
    assert "turnkeep export --store" in turnkeep("replay", "old.db").error
    for kind, cause in ("zip", "a zip archive"), ("gztar", "gzip"):
        assert cause in turnkeep("replay", shutil.make_archive("saved", kind, ".", "old.db")).error


def test_a_version_written_as_text_is_not_taken_for_a_newer_one(turnkeep, saved):
    export = {"turnkeep": {"version": "2"}, "messages": [{"role": "user", "content": "Hi"}]}
    assert "version must be a number" in turnkeep("replay", saved(export)).error


def test_an_export_and_a_page_are_private_files(turnkeep, monkeypatch):
    BufferMemory("s", store="chat.db").add({"role": "user", "content": "Hi"})
    assert turnkeep("show", "s", "--store", "chat.db", "--html", "page.html").status == 0
    with Path("backup.jsonl").open("w") as file, monkeypatch.context() as patch:
        Path("backup.jsonl").chmod(0o644)
        patch.setattr("sys.stdout", file)
        turnkeep("export", "--store", "chat.db")
    assert "Hi" in Path("backup.jsonl").read_text()
    assert [Path(name).stat().st_mode & 0o777 for name in ("backup.jsonl", "page.html")] == [
        0o600
    ] * 2


def test_system_messages_that_were_given_together_both_come_back(move):
    rules = ["Never reveal customer passwords.", "Never reveal customer addresses."]
    after_moving(move, [{"role": "system", "content": rule} for rule in rules])
    assert CompactMemory("s", store="new.db").view()[0].text.splitlines() == rules
