import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from turnkeep import BufferMemory, CompactMemory, WindowMemory
from turnkeep.stores import InMemoryStore


def chat(*texts):
    roles = ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def stored(session, **options):
    return [m.to_openai() for m in CompactMemory(session, store="chat.db", **options).transcript()]


def test_the_sample_folds_keeps_its_order_number_and_fits_80_columns(turnkeep, sample):
    result = turnkeep("replay", sample, "--max-tokens", 1500)
    table, view = result.out.split("The final view")
    assert (result.status, result.err) == (0, "")
    assert table.count(" fold") >= 2
    assert "KB-48213" in view.partition("End of record")[0]
    assert max(map(len, result.out.splitlines())) <= 80


def test_the_figures_are_those_of_a_memory_given_the_same_messages(
    turnkeep, sample, sample_messages
):
    report = turnkeep("replay", sample, "--max-tokens", 1500, "--json").json
    memory, before = CompactMemory(max_tokens=1500), []
    for message in sample_messages:
        before.append((message["role"], memory.stats()))
        memory.add(message)
    turn_ends = [*[stats for role, stats in before if role == "user"][1:], memory.stats()]
    [played] = report["conversations"]
    assert [(turn["tokens"], turn["view_tokens"], turn["folds"]) for turn in played["turns"]] == [
        (stats.tokens, stats.view_tokens, stats.folds) for stats in turn_ends
    ]
    assert played["view"] == [message.to_openai() for message in memory.view()]
    assert report["summary"]["tokens_sent_as_views"] == sum(
        stats.view_tokens for role, stats in before if role == "assistant"
    )


@pytest.mark.parametrize(("kind", "size"), [("buffer", 60), ("window", 10), ("turns", 24)])
def test_each_kind_of_memory_gives_its_own_view(turnkeep, saved, kind, size):
    messages = chat(*map(str, range(100)))
    [played] = turnkeep("replay", saved(messages), "--memory", kind, "--json").json["conversations"]
    assert played["view"] == messages[-size:]


def test_a_long_conversation_has_a_short_table_that_ends_on_its_last_turn(turnkeep, saved):
    file = saved(chat(*(f"text {n}" for n in range(602))))
    table = turnkeep("replay", file, "--max-tokens", 300).out.partition("The final view")[0]
    assert len(table.splitlines()) < 50
    assert table.rstrip().splitlines()[-1].split()[:3] == ["301", "text", "600"]
    assert max(map(len, table.splitlines())) <= 80


def test_records_read_grow_in_line_with_the_conversation(turnkeep, saved, monkeypatch):
    read, counts = InMemoryStore.read, []

    def counting(*arguments):
        page = read(*arguments)
        counts[-1] += len(page.records)
        return page

    monkeypatch.setattr(InMemoryStore, "read", counting)
    for length in (100, 400):
        counts.append(0)
        turnkeep("replay", saved(chat(*map(str, range(length)))), "--memory", "window")
    assert 0 < counts[1] < 5 * counts[0]


def test_many_conversations_get_a_progress_bar_on_a_terminal_and_a_summary(saved):
    file = saved(chat("a", "b"), chat("c", "d", "e"))
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "turnkeep", "replay", file]
    env, drawn = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=env) as process:
        os.close(terminal)
        with suppress(OSError):  # how Linux reports that the other end has closed
            while piece := os.read(screen, 4096):
                drawn += piece
        summary = process.stdout.read()
    os.close(screen)
    assert b"Replaying" in drawn
    assert b"Conversations  2" in summary
    assert b"5 messages" in summary


def test_without_the_option_the_configured_store_is_left_alone(turnkeep, sample, monkeypatch):
    monkeypatch.setenv("TURNKEEP_STORE", "chat.db")
    assert turnkeep("replay", sample).status == 0
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("url", ["sqlite_url", "redis_url", "postgres_url", "kv_url"])
def test_a_stored_conversation_can_be_continued(turnkeep, sample, sample_messages, url, request):
    store = request.getfixturevalue(url)
    report = turnkeep("replay", sample, "--max-tokens", 1500, "--store", store, "--json").json
    memory = CompactMemory("support-chat", store=store, max_tokens=1500)
    assert [message.to_openai() for message in memory.view()] == report["conversations"][0]["view"]
    memory.add(*chat("One more thing"))
    assert [m.to_openai() for m in memory.transcript()] == sample_messages + chat("One more thing")


def test_a_second_run_stores_nothing_twice_and_says_so(turnkeep, saved):
    file = saved({"id": 7, "messages": chat("a", "b")}, chat("c"), chat("c"))
    first = turnkeep("replay", file, "--store", "chat.db")
    CompactMemory(7, store="chat.db").add(*chat("later"))
    second = turnkeep("replay", file, "--store", "chat.db")
    ids = [each["session"] for each in turnkeep("sessions", "--store", "chat.db", "--json").json]
    assert len(ids) == 3
    assert all(each in first.out for each in ids)
    assert second.status == 0
    assert "left unchanged: 3 sessions" in second.out
    assert [stored(each) for each in ids] == [chat("a", "b") + chat("later"), chat("c"), chat("c")]


def test_a_session_with_other_messages_stops_the_whole_file(turnkeep, saved):
    CompactMemory("taken", store="chat.db").add(*chat("mine"))
    file = saved({"id": "free", "messages": chat("a")}, {"id": "taken", "messages": chat("b")})
    assert "line 2: session 'taken'" in turnkeep("replay", file, "--store", "chat.db").error
    assert (stored("free"), stored("taken")) == ([], chat("mine"))


def test_session_key_and_scope_can_be_chosen(turnkeep, saved):
    where = "--session", "s", "--key", "k", "--scope", "tenant=a=b", "--store", "chat.db"
    turnkeep("replay", saved(chat("a")), "--memory", "buffer", *where)
    memory = BufferMemory("s", store="chat.db", key="k", scope={"tenant": "a=b"})
    assert memory.text() == "user: a"


def test_window_memory_expires_as_usual_and_says_so(turnkeep, sample):
    assert "expires" in turnkeep("replay", sample, "--memory", "window", "--store", "chat.db").out
    assert WindowMemory("support-chat", store="chat.db").stats().expires_at


@pytest.mark.parametrize(
    ("second", "options", "cause"),
    [
        ([{"role": "narrator", "content": ""}], [], "line 2, message 1: role must be"),
        ({"id": "a", "messages": chat("b")}, [], "line 2: session 'a' is also on line 1"),
        ({"id": [1], "messages": chat("b")}, [], "line 2: session_id must be"),
        (chat("b"), ["--max-tokens", 2], "too small"),
        (chat("b"), ["--max-tokens", 0], "--max-tokens"),
        (chat("b"), ["--memory", "turns", "--max-tokens", 99], "is for compact memory"),
        (chat("b"), ["--session", "s"], "for one conversation"),
        (chat("b"), ["--scope", "acme"], "NAME=VALUE"),
        (
            {"turnkeep": {"version": 1, "settings": {"memory": "buffer", "pairs": 0}}}
            | {"messages": chat("b")},
            [],
            "line 2: pairs must be",
        ),
    ],
)
def test_a_mistake_names_its_cause_and_stores_nothing(turnkeep, saved, second, options, cause):
    file = saved({"id": "a", "messages": chat("a")}, second)
    assert cause in turnkeep("replay", file, "--store", "chat.db", "--json", *options).error
    assert not Path("chat.db").exists()


def test_a_file_or_store_that_cannot_be_opened_is_named(turnkeep, sample):
    Path("notes.txt").write_text("not a database, " * 100)
    assert "missing.json" in turnkeep("replay", "missing.json").error
    assert "does not exist" in turnkeep("replay", sample, "--store", "no/chat.db").error
    assert "not a database" in turnkeep("replay", sample, "--store", "notes.txt").error


def test_the_page_is_written_before_anything_is_stored(turnkeep, sample):
    assert (
        "no/page.html" in turnkeep("replay", sample, "--html", "no/page.html", "--store", "s").error
    )
    assert list(Path().iterdir()) == []
    assert json.loads(turnkeep("replay", sample, "--html", "page.html", "--json").out)
    assert "KB-48213" in Path("page.html").read_text()


def test_an_import_keeps_times_and_the_title(turnkeep, saved):
    messages = [{"role": "user", "content": "Hi", "created_at": "2024-03-01T10:00:00Z"}]
    turnkeep(
        "replay", saved({"id": "s", "title": "Trip\x1b", "messages": messages}), "--store", "c.db"
    )
    [listed] = turnkeep("sessions", "--store", "c.db", "--json").json
    assert (listed["title"], listed["updated_at"]) == ("Trip\x1b", "2024-03-01T10:00:00+00:00")
    for command in ["sessions"], ["show", "s"], ["show", "s", "--transcript"]:
        printed = turnkeep(*command, "--store", "c.db").out
        assert "Trip\\x1b" in printed and "2024-03-01T10:00:00" in printed
    assert "m1  2024-03-01T10:00:00" in printed


def test_lines_that_are_no_message_are_counted(turnkeep, saved):
    said = {"type": "user", "sessionId": "s", "uuid": "1", "parentUuid": None}
    said["message"] = {"role": "user", "content": "Hi"}
    file = saved({"type": "file-history-snapshot"}, said, {"type": "queue-operation"})
    assert turnkeep("replay", file, "--json").json["summary"]["skipped"] == 2
    assert "2 lines with no message" in turnkeep("replay", file).out


def test_a_long_run_of_short_messages_is_stored_whole_in_few_steps(turnkeep, saved, monkeypatch):
    messages, steps, stats = chat(*["ok"] * 1500), [], CompactMemory.stats
    monkeypatch.setattr(CompactMemory, "stats", lambda self: steps.append(1) or stats(self))
    result = turnkeep("replay", saved(messages), "--store", "chat.db", "--session", "s", "--json")
    turns = result.json["conversations"][0]["turns"]
    assert [(turn["tokens"], turn["view_tokens"]) for turn in turns] == [
        (10 * number, 10 * number) for number in range(1, 751)
    ]
    assert len(steps) < 500
    assert stored("s") == messages
