"""Blocks that name other blocks stay with them, or lose the reference."""

import pytest

from tests.support.chat import assistant, feed, small_talk, user
from tests.support.provider_rules import blocks_of, check_anthropic
from turnkeep import CompactMemory, WindowMemory
from turnkeep.formats import from_anthropic, from_responses, to_anthropic, to_responses

CODE = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {}}
RAN = {
    "type": "code_execution_tool_result",
    "tool_use_id": CODE["id"],
    "content": {"stdout": "360"},
}
COMPACTION = {"type": "compaction", "content": "The order is 4711.", "signature": "c2ln"}


def use(call_id, **fields):
    return {"type": "tool_use", "id": call_id, "name": "sales", "input": {}, **fields}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def sent(memory):
    request = to_anthropic(memory.view())
    check_anthropic({"model": "claude-opus-5-5", **request}, {})
    return [block for message in request["messages"] for block in blocks_of(message["content"])]


def test_calls_made_from_code_name_it_only_while_it_is_in_view():
    memory = feed(CompactMemory(max_tokens=2000), [user("Add up the sales.")])
    caller, named = {"type": "code_execution_20260120", "tool_id": CODE["id"]}, []
    for n in range(12):
        found = {"type": "tool_result", "tool_use_id": f"t{n}", "content": "sold 12. " * 60}
        reply = assistant([CODE] * (n == 0) + [use(f"t{n}", caller=caller)])
        memory.add(*from_anthropic([reply, user([found])]))
        named.append("caller" in sent(memory)[-2])
    assert named[:3] == [True] * 3
    assert not named[-1]
    memory.add(*from_anthropic(assistant([RAN, text("Done.")])), user("Thanks"))
    assert "360" in sent(memory)[-3]["text"]


def test_openais_call_loses_a_program_that_is_out_of_view():
    caller = {"type": "program", "caller_id": "p1"}
    call = {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c1", "output": "12"}
    program = {"type": "program", "id": "pr_1", "call_id": "p1", "code": "f()"}
    called = [each | {"caller": caller} for each in (call, output)]
    for items, shown in [([program, *called], [program, *called]), (called, [call, output])]:
        memory = feed(CompactMemory(), from_responses([user("Go"), *items]))
        assert to_responses(memory.view())[1:] == shown


def test_a_paused_call_stays_until_the_user_speaks(make_memory):
    memory = feed(
        make_memory(), from_anthropic([user("When?"), assistant([text("Let me see."), CODE])])
    )
    assert to_anthropic(memory.view())["messages"][-1]["content"][-1] == CODE
    memory.add(user("Never mind."))
    assert sent(memory) == [text("When?"), text("Let me see."), text("Never mind.")]


def test_a_citation_goes_when_its_place_is_another_documents():
    memory = WindowMemory(pairs=2)
    for number, words in enumerate(["Ferries leave at nine.", "Buses leave at ten."]):
        source = {"type": "text", "media_type": "text/plain", "data": words}
        cited = {"type": "char_location", "cited_text": words, "document_index": number}
        request = user([{"type": "document", "source": source}, text("When?")])
        memory.add(*from_anthropic([request, assistant([text("Then.", citations=[cited])])]))
    memory.add(user("Thanks"))
    assert sum("citations" in block for block in sent(memory)) == 2
    memory.add(*from_anthropic([assistant("Welcome."), request]))
    assert text("Then.") in sent(memory)


def test_a_result_that_the_view_made_up_names_its_toolset(make_memory):
    chat = [user("Go"), assistant([use("t1", toolset_name="shop")]), user("Hello?")]
    assert sent(feed(make_memory(), from_anthropic(chat)))[2]["toolset_name"] == "shop"


@pytest.mark.parametrize("way", ["add", "restart"])
def test_claudes_compaction_comes_first_and_pins_follow_it(make_memory, way):
    memory = make_memory()
    memory.add(user("I am in room 12."), pin=True)
    memory.add(assistant("OK"), user("Order 4711"), assistant("Noted"))
    getattr(memory, way)(*from_anthropic(assistant([COMPACTION])))
    memory.add(user("Has it shipped?"))
    first, *rest = sent(memory)
    assert first == COMPACTION
    assert text("I am in room 12.") in rest
    assert text("Noted") not in rest
    assert rest[-1] == text("Has it shipped?")


def test_the_digest_and_the_open_request_follow_a_compaction_within_a_turn():
    memory = feed(CompactMemory(max_tokens=600), [*small_talk(30), user("Count the sales.")])
    found = {"type": "tool_result", "tool_use_id": "t1", "content": "12"}
    memory.add(*from_anthropic([assistant([COMPACTION, use("t1")]), user([found])]))
    blocks = sent(memory)
    assert blocks[0] == COMPACTION
    assert "record" in blocks[1]["text"]
    assert blocks[-3:] == [text("Count the sales."), use("t1"), found]


def test_what_the_user_laid_down_follows_the_compaction():
    memory = feed(CompactMemory(), [user("From now on, always answer in German."), *small_talk(2)])
    memory.add(*from_anthropic(assistant([COMPACTION])), user("Has it shipped?"))
    block, profile, *_ = sent(memory)
    assert block == COMPACTION
    assert "always answer in German" in profile["text"]
