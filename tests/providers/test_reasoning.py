"""Which reasoning a view keeps, by who wrote it and by what the reply answered."""

import json

import pytest
from llama_index.core.base.llms.types import ChatMessage, TextBlock, ToolCallBlock

from llama_index_turnkeep import TurnkeepChatMemoryBuffer
from tests.support.chat import assistant, calls, dicts, feed, result, small_talk, tokens, user
from turnkeep import BudgetError, BufferMemory, CompactMemory, TurnMemory, integration
from turnkeep.formats import from_anthropic, to_anthropic
from turnkeep.memories.base import session_of
from turnkeep.stores import InMemoryStore
from turnkeep.stores.protocol import NO_LOG, Batch

NEWER, EARLIER = "claude-opus-5-5", "claude-sonnet-4-5"


def thought(label):
    return {"type": "thinking", "thinking": label, "signature": f"signed {label}"}


def claude(model, label, call=None):
    said = {"type": "tool_use", "id": call, "name": "read", "input": {}}
    content = [thought(label), said if call else {"type": "text", "text": "Done."}]
    named = {"model": model} if model else {}
    return from_anthropic([{"role": "assistant", "content": content, **named}])[0]


def thinking_in(view):
    return [part.text for message in view for part in message.parts if part.type == "reasoning"]


def round_broken_by_a_new_system_message(memory, model):
    feed(memory, [user("Hi"), claude(model, "old"), user("Go"), claude(model, "open", "a")])
    memory.add(result("a", "found"), {"role": "system", "content": "Be brief."})
    return memory.view()


@pytest.mark.parametrize(
    ("model", "kept"),
    [
        (NEWER, []),
        ("claude-fable-5-1", []),
        ("global.anthropic.claude-haiku-6-v1:0", []),
        ("claude-opus-5", ["open"]),
        ("claude-sonnet-4-20250514", ["open"]),
        ("claude-3-7-sonnet-latest", ["open"]),
        ("deepseek-v4-pro", ["old", "open"]),
    ],
)
def test_after_a_break_the_models_name_decides(make_memory, model, kept):
    view = round_broken_by_a_new_system_message(make_memory(), model)
    assert thinking_in(view) == kept
    assert view[-1].role == "tool"


def test_for_an_unnamed_claude_the_broken_turn_is_ended_and_another_begun(make_memory):
    memory = make_memory()
    view = round_broken_by_a_new_system_message(memory, None)
    assert thinking_in(view) == []
    assert [message.role for message in view[-3:]] == ["tool", "assistant", "user"]
    memory.add(claude(None, "next", "b"), result("b", "more"))
    assert memory.view()[:-2] == view
    assert thinking_in(memory.view()) == ["next"]


def test_a_broken_turn_is_ended_before_a_user_who_interrupts_it(make_memory):
    round_broken_by_a_new_system_message(memory := make_memory(), None)
    memory.add(user("Stop"))
    assert [message.text for message in memory.view()[-3:]] == ["found", "[Paused]", "Stop"]


def test_the_tokenizer_setting_names_the_model():
    view = round_broken_by_a_new_system_message(CompactMemory(tokenizer=EARLIER), None)
    assert thinking_in(view) == ["open"]


def test_an_adapter_names_the_model(make_memory):
    memory = integration.with_limits(make_memory(), integration.Limits(model=EARLIER))
    assert thinking_in(round_broken_by_a_new_system_message(memory, None)) == ["open"]


@pytest.mark.parametrize("limit", range(100, 200, 9))
def test_a_view_with_an_ended_turn_still_fits(limit):
    memory = feed(CompactMemory(max_tokens=limit), [user("Go"), claude(None, "a", "a")])
    memory.add(result("a", "word " * 500), {"role": "system", "content": "Be brief."})
    assert memory.view()[-1].role == "user"
    assert tokens(memory.view()) <= limit


def test_a_reply_is_judged_by_the_view_that_it_answered():
    memory = feed(CompactMemory(), [*small_talk(20), user("Go")])
    memory.view(window=300)
    memory.add(claude(NEWER, "narrow", "a"), result("a", "found"))
    assert thinking_in(memory.view()) == []


def test_a_reply_that_another_request_overtook_is_stale(make_memory):
    first = make_memory()
    first.add(user("One"))
    first.view()
    second = make_memory(first.session_id)
    second.add(user("Two"))
    second.view()
    first.add(claude(NEWER, "to one"))
    assert thinking_in(second.view()) == []


def test_a_reply_that_an_erasure_overtook_is_stale():
    memory = feed(CompactMemory(max_tokens=1000), [user("Go")])
    memory.view()
    memory.erase(memory.history()[0].ref)
    memory.add(claude(NEWER, "before the erasure"))
    assert thinking_in(memory.view()) == []


def test_a_reply_is_stale_if_a_fold_came_between_two_views_that_it_may_answer():
    def summarizer(request):
        memory.view()  # as a request does that does not wait for the fold
        return "They talked."

    memory = CompactMemory(max_tokens=2000, summarizer=summarizer)
    memory.add(*small_talk(40), user("Go"))
    memory.view()
    memory.add(claude(NEWER, "either", "a"), result("a", "found"))
    memory.view()
    memory.add(claude(NEWER, "certain"))
    assert memory.stats().folds == 1
    assert thinking_in(memory.view()) == ["certain"]


def test_an_imported_conversation_keeps_its_thinking_only_if_it_is_shown_whole():
    chat = [each for n in range(4) for each in (user(f"Q{n}"), claude(NEWER, f"t{n}"))]
    whole, cut = BufferMemory(pairs=9), BufferMemory(pairs=2)
    for memory in (whole, cut):
        memory.add(*chat)
    assert thinking_in(whole.view()) == ["t0", "t1", "t2", "t3"]
    assert thinking_in(cut.view()) == []


def replies_after_each_turn(memory, field, *, with_calls):
    for n in range(12):
        tool_round = [calls(f"c{n}", **{field: "look"}), result(f"c{n}", "yes")]
        memory.add(user(f"Q{n}"), *(tool_round if with_calls else []))
        memory.add(assistant("Yes, and there is much more to say of it.") | {field: "so"})
        yield [each for each in dicts(memory.view()) if each["role"] == "assistant"]


@pytest.mark.parametrize(
    ("field", "with_calls"),
    [("reasoning_content", True), ("reasoning_content", False), ("reasoning", True)],
)
def test_unsigned_reasoning_stays_where_a_provider_may_need_it(make_memory, field, with_calls):
    for replies in replies_after_each_turn(make_memory(), field, with_calls=with_calls):
        assert all(field in reply for reply in replies)


def test_other_unsigned_reasoning_goes_at_a_break():
    *_, replies = replies_after_each_turn(BufferMemory(pairs=2), "reasoning", with_calls=False)
    assert [set(reply) for reply in replies] == [{"role", "content"}] * 2


@pytest.mark.parametrize("model", [NEWER, EARLIER])
def test_old_reasoning_does_not_crowd_out_what_was_said(model):
    def messages_after_a_fold(thinking):
        memory = CompactMemory(max_tokens=4000, tokenizer=model)
        for message in small_talk(200):
            if thinking and message["role"] == "assistant":
                message = assistant(
                    [thought(thinking), {"type": "text", "text": message["content"]}]
                )
            memory.add(message)
            if memory.stats().folds:
                break
        return len(memory.view())

    assert messages_after_a_fold("Let me see. " * 20) >= messages_after_a_fold("") - 2 >= 6


def with_pinned_thinking(model, *, calls_a_tool=False):
    memory = CompactMemory(max_tokens=700)
    for turn in range(6):
        call = f"call{turn}" if calls_a_tool else None
        memory.add(user(f"Question {turn}"))
        memory.add(claude(model, "The ledger is long. " * 64, call), pin=turn < 3)
        if call:
            memory.add(result(call, f"Result {turn}"), claude(model, "Brief."))
        yield memory.view()


@pytest.mark.parametrize("calls_a_tool", [False, True])
@pytest.mark.parametrize("model", [NEWER, EARLIER, None])
def test_pinned_replies_give_up_their_thinking_before_their_words(model, calls_a_tool):
    *_, view = views = list(with_pinned_thinking(model, calls_a_tool=calls_a_tool))
    assert max(map(tokens, views)) <= 700
    said = [message.text for message in view]
    if calls_a_tool:
        assert {"Result 0", "Result 1", "Result 2"} <= set(said)
    else:
        assert said.count("Done.") >= 4


def test_a_turn_is_ended_if_a_pin_puts_a_step_without_thinking_at_its_start():
    memory = CompactMemory(max_tokens=400)
    _, first, _ = memory.add(user("Go"), calls("a"), result("a", "word " * 300))
    for call in "bcd":
        memory.view()
        memory.add(claude(EARLIER, call, call), result(call, "word " * 20))
    assert memory.view()[1].parts[0].type == "reasoning"
    memory.pin(first)
    assert memory.view()[1].parts[0].type == "tool_call"
    assert [message.role for message in memory.view()[-3:]] == ["tool", "assistant", "user"]


def test_a_reply_of_thinking_alone_gets_its_text_after_the_thinking(make_memory):
    memory = make_memory()
    memory.add(user("Go"), *from_anthropic([{"role": "assistant", "content": [thought("only")]}]))
    content = to_anthropic(memory.view())["messages"][1]["content"]
    assert [block["type"] for block in content] == ["thinking", "text"]


def test_a_gemini_signature_stays_with_its_call_when_the_text_before_it_goes():
    blocks = [TextBlock(text="Looking."), ToolCallBlock(tool_call_id="a", tool_name="read")]
    signatures = {"thought_signatures": [None, b"signed"]}
    buffer = TurnkeepChatMemoryBuffer(TurnMemory(turns=1))
    buffer.put(ChatMessage(role="user", content="Go"))
    buffer.put(ChatMessage(role="assistant", blocks=blocks, additional_kwargs=signatures))
    buffer.put(ChatMessage(role="tool", content="found", additional_kwargs={"tool_call_id": "a"}))
    reply = buffer.get()[1]
    assert reply.blocks == blocks[1:]
    assert reply.additional_kwargs["thought_signatures"] == [b"signed"]


def test_no_fingerprint_is_taken_of_live_text(tmp_path):
    def fingerprints(card):
        memory = CompactMemory(store=tmp_path / f"{card}.db", redact=lambda text: "[card]")
        memory.add(user(card))
        memory.view()
        memory.add(claude(NEWER, "paying", "a"), result("a", "paid"))
        assert thinking_in(memory.view()) == ["paying"]
        return [entry.prefix for entry in session_of(memory).tail().entries]

    assert fingerprints("4111") == fingerprints("5500")


def test_thinking_stored_by_format_1_is_kept_while_the_view_is_the_whole_conversation():
    store = InMemoryStore()
    memory = BufferMemory("old", store=store, pairs=2)
    parts = [
        {
            "type": "reasoning",
            "text": "old",
            "extra": {"block": thought("old"), "path": "thinking"},
        },
        {"type": "text", "text": "Done."},
    ]
    records = [[1, "user", "Hi"], [1, "assistant", {"parts": parts}]]
    batch = Batch([json.dumps(each).encode() for each in records], "token", NO_LOG)
    store.append(session_of(memory).log.key, batch)
    memory.add(user("Again"))
    assert thinking_in(memory.view()) == ["old"]
    memory.add({"role": "system", "content": "Be brief."})
    assert thinking_in(memory.view()) == []


def test_pinned_replies_of_deepseek_fit_with_the_start_of_their_reasoning():
    memory = CompactMemory(max_tokens=500)
    for number in range(3):
        reasoned = assistant(f"Answer {number}") | {"reasoning_content": "Let me think. " * 100}
        memory.add(user(f"Question {number}"))
        memory.add(reasoned, pin=True)
    memory.add(user("And now?"))
    replies = [each.to_openai() for each in memory.view() if each.text.startswith("Answer")]
    assert [each["reasoning_content"][:13] for each in replies] == ["Let me think."] * 3


def test_pins_of_which_not_even_the_start_fits_are_named_as_the_cause():
    memory = CompactMemory(max_tokens=200)
    memory.add(*small_talk(20), pin=True)
    with pytest.raises(BudgetError, match="pinned messages; unpin some"):
        memory.view()
