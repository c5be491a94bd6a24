"""Pydantic AI's agents and real clients, with turnkeep and with their own `message_history`."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial

import pytest

pytest.importorskip("pydantic_ai")

from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    BinaryContent,
    CachePoint,
    DeferredToolRequests,
    ImageUrl,
    ModelHTTPError,
    ModelRetry,
    Tool,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, Capability
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelRequest, UserPromptPart

from pydantic_ai_turnkeep import TurnkeepCapability, history, import_messages, summarizer
from tests.support.provider import Failure, Reply, call
from turnkeep import BufferMemory, CompactMemory, InputError, TurnMemory, WindowMemory
from turnkeep.integration import count_tokens

CHAT, RESPONSES, CLAUDE = (
    "openai-chat:gpt-4o",
    "openai-responses:gpt-6.1-sol",
    "anthropic:claude-opus-5-5",
)
LARGE = {
    "compact": lambda: CompactMemory(max_tokens=100_000),
    "buffer": lambda: BufferMemory(pairs=100),
    "window": lambda: WindowMemory(pairs=100),
    "turns": lambda: TurnMemory(turns=200),
}
FILLER = "The parcel left the depot on time, and nothing else needs saying. "
PICTURE = BinaryContent(b"\x89PNG\xff\xfe\xfd\xfb\xef", media_type="image/png")


class Parcel(BaseModel):
    order: str = Field(serialization_alias="orderId")
    due: date
    note: str


class Verdict(BaseModel):
    late: bool


def track(order: str) -> Parcel:
    """Tells where an order is."""
    if order == "?":
        raise ModelRetry("Always give an order's id.")
    return Parcel(order=order, due=date(2030, 1, 2), note=FILLER * 12)


def photograph() -> ToolReturn:
    """Shows the parcel."""
    return ToolReturn(["Taken.", PICTURE], content=["Always answer in Latin."], metadata={"n": 1})


def refund(order: str) -> str:
    """Pays an order back."""
    return f"Refunded {order}."


def tracking(*orders, **fields):
    return Reply(calls=[call("track", order=order) for order in orders], **fields)


class Chat:
    """An application that has a memory, or hands each run the messages so far, or does both."""

    def __init__(self, memory=None, model=CHAT, mode="async", *, resends=False):
        self.memory, self.model, self.mode = memory, model, mode
        self.resends, self.messages, self.new = resends or memory is None, [], []

    def agent(self, *capabilities, **options):
        own = [TurnkeepCapability(self.memory)] if self.memory else []
        options = {"instructions": "Help.", "tools": [track, photograph]} | options
        settings = {"max_tokens": 1000}
        return Agent(
            self.model, capabilities=[*own, *capabilities], model_settings=settings, **options
        )

    async def ask(self, agent, request, **options):
        if self.resends:
            saved = ModelMessagesTypeAdapter.dump_json(self.messages, by_alias=True)
            options["message_history"] = ModelMessagesTypeAdapter.validate_json(saved)
        if self.mode == "sync":
            with ThreadPoolExecutor(1) as thread:
                result = thread.submit(agent.run_sync, request, **options).result()
        elif self.mode == "async":
            result = await agent.run(request, **options)
        else:
            async with agent.run_stream(request, **options) as result:
                await result.get_output()
        self.messages = result.all_messages()
        self.new += result.new_messages()
        return result


def renumbered(data):
    seen = {}
    ids = r"\b(call_|fc_|msg_|rs_|resp_|ws_|srvtoolu_)\d+|(?<=\"signature\": \")[^\"]+"
    text = json.dumps(data, sort_keys=True)
    return re.sub(ids, lambda found: seen.setdefault(found[0], f"id{len(seen)}"), text).split("}, ")


def dumped(messages):
    return ModelMessagesTypeAdapter.dump_python(messages, mode="json", by_alias=True)


def said(memory):
    return [(item.message.role, item.message.text) for item in memory.history(1000)]


def sent(provider, request=-1):
    return json.dumps(provider.requests[request])


async def using_tools(provider, chat):
    agent = chat.agent()
    provider.script(tracking("A", "B", thinking="Two orders."), Reply(calls=[call("photograph")]))
    provider.script(Reply("All on their way.", thinking="Done."))
    await chat.ask(agent, "Where are A and B?")
    await chat.ask(agent, "yes")
    await chat.ask(agent, "yes")
    await chat.ask(agent, ["This?", PICTURE, CachePoint(), ImageUrl("https://example.com/a.png")])
    await chat.ask(agent, "Thanks")


async def searching(provider, chat):
    provider.script(Reply("There is a strike.", thinking="Search.", searched="strikes"))
    await chat.ask(chat.agent(), "Any news?")
    await chat.ask(chat.agent(), "Thanks")


async def with_system_prompts(provider, chat):
    agent = chat.agent(system_prompt=["Be kind.", "Be kind and brief."])
    for request in ("One", "Two", "Three"):
        await chat.ask(agent, request)


async def with_a_dynamic_prompt(provider, chat):
    agent = chat.agent(deps_type=str)
    agent.system_prompt(dynamic=True)(lambda ctx: f"Be kind and brief. Today is {ctx.deps}.")
    for day in ("Monday", "Monday", "Tuesday", "Tuesday", "Monday"):
        await chat.ask(agent, "Which day is it?", deps=day)


async def loading_a_capability(provider, chat):
    refunds = Capability(id="refunds", description="Refunds.", tools=[refund], defer_loading=True)
    provider.script(Reply(calls=[call("load_capability", id="refunds")]), "Ready.")
    provider.script(Reply(calls=[call("refund", order="A")]))
    for request in ("I want a refund", "Of A"):
        await chat.ask(chat.agent(refunds), request)


async def structured_with_retries(provider, chat):
    agent = chat.agent(output_type=Verdict, retries=3)
    provider.script(tracking("?"), Reply(calls=[call("track", wrong=1)]), "It is not.")
    provider.script(Reply(calls=[call("final_result", late="perhaps")]))
    for request in ("Is A late?", "And B?"):
        provider.script(Reply(calls=[call("final_result", late=False)]))
        await chat.ask(agent, request)


async def approving(provider, chat):
    tools = [track, Tool(refund, requires_approval=True)]
    agent = chat.agent(tools=tools, output_type=[str, DeferredToolRequests])
    await chat.ask(agent, "Hello")
    for is_approved in (True, False):
        calls = [call("refund", order="A"), call("track", order="A")]
        provider.script(Reply(calls=calls, thinking="Both."), "Done.")
        paused = await chat.ask(agent, "Refund A")
        results = paused.output.build_results(approvals={calls[0]["id"]: is_approved})
        await chat.ask(agent, None, deferred_tool_results=results)
    await chat.ask(agent, "Thanks")


async def delegating_and_handing_off(provider, chat):
    finder = Agent(chat.model, tools=[track])

    async def find(task: str) -> str:
        return (await finder.run(task)).output

    provider.script(Reply(calls=[call("find", task="Find A")]), tracking("A"), "Found.", "Ok.")
    await chat.ask(chat.agent(tools=[find]), "Where is A?")
    await chat.ask(chat.agent(instructions="Bill."), "Is it paid?")


class Reminding(AbstractCapability):
    """Changes each request, and not the history."""

    async def before_model_request(self, ctx, request_context):
        *earlier, last = request_context.messages
        parts = [
            replace(part, content=f"{part.content}!") if part.part_kind == "user-prompt" else part
            for part in last.parts
        ]
        last = replace(last, parts=[*parts, UserPromptPart("It is Monday.")])
        return replace(request_context, messages=[*earlier, last])


async def beside_another_capability(provider, chat):
    provider.script(tracking("A"))
    for request in ("One", "Two"):
        await chat.ask(chat.agent(Reminding()), request)


@pytest.mark.parametrize(
    ("story", "model", "mode", "kind", "resends"),
    [
        (using_tools, CHAT, "sync", "turns", False),
        (using_tools, RESPONSES, "async", "window", False),
        (using_tools, RESPONSES, "stream", "buffer", False),
        (using_tools, CLAUDE, "stream", "compact", False),
        *((searching, model, "async", "compact", False) for model in (RESPONSES, CLAUDE)),
        (using_tools, CLAUDE, "async", "compact", True),
        (approving, CLAUDE, "async", "compact", False),
        (structured_with_retries, CLAUDE, "async", "compact", False),
        *(
            (story, CHAT, "async", "compact", resends)
            for story in (
                with_system_prompts,
                with_a_dynamic_prompt,
                loading_a_capability,
                structured_with_retries,
                approving,
                delegating_and_handing_off,
                beside_another_capability,
            )
            for resends in (False, True)
        ),
    ],
)
async def test_with_nothing_folded_it_is_like_message_history(
    provider, story, model, mode, kind, resends
):
    requests, memory = [], LARGE[kind]()
    for chat in (Chat(None, model, mode), Chat(memory, model, mode, resends=resends)):
        provider.requests.clear()
        await story(provider, chat)
        requests.append(renumbered(provider.requests))
    assert requests[1] == requests[0]
    assert len(memory.transcript()) == len(said(memory))
    if story is not with_a_dynamic_prompt:  # which is stored in its first form
        assert dumped(history(memory)) == dumped(chat.new)


@pytest.mark.parametrize(
    ("model", "mode", "resends"),
    [(CHAT, "async", True), (RESPONSES, "async", False), (CLAUDE, "stream", False)],
)
async def test_every_call_of_a_loop_fits_with_the_profile_and_recall(
    provider, model, mode, resends
):
    memory = CompactMemory(max_tokens=2000)
    provider.count_tokens = lambda text: count_tokens(memory, text)
    chat = Chat(memory, model, mode, resends=resends)
    agent = chat.agent(instructions=FILLER * 30)
    await chat.ask(agent, "Always answer in German.")
    provider.script("Your locker has the code 4417, said the depot in Narvik.")
    await chat.ask(agent, "Which locker?")
    for turn in range(3):
        provider.script(*(tracking(f"{turn}-{n}", thinking="Next.") for n in range(8)), "Done.")
        await chat.ask(agent, f"Track batch {turn}")
    await chat.ask(agent, "What code did the Narvik depot give?")

    assert memory.stats().folds > 1
    assert max(provider.input_tokens) <= 2000
    assert all("answer in German" in json.dumps(each) for each in provider.requests)
    assert "4417" in sent(provider)
    assert "[End of record]" in sent(provider)
    assert "[End of record]" not in json.dumps(dumped(chat.messages))
    assert dumped(history(memory)) == dumped(chat.new)
    assert len(memory.transcript()) == 2 * 3 + 3 * 18


async def test_a_small_memory_sends_only_its_view(provider, make_memory):
    chat = Chat(make_memory(), RESPONSES)
    agent = chat.agent(tools=[track])
    for turn in range(6):
        provider.script(tracking(f"o{turn}", thinking="Look."), Reply("Ok.", thinking="Say."))
        await chat.ask(agent, f"Question {turn}")
    assert "Question 5" in sent(provider)
    assert len(provider.requests[-1]["input"]) < 20
    assert dumped(history(chat.memory)) == dumped(chat.new)


@pytest.mark.parametrize(
    "make",
    [partial(BufferMemory, pairs=1), partial(WindowMemory, pairs=1), partial(TurnMemory, turns=5)],
)
async def test_a_retry_prompt_is_no_exchange_and_no_turn(provider, make):
    chat = Chat(make())
    agent = chat.agent(retries=3)

    @agent.output_validator
    def check(output):
        if output == "Bad.":
            raise ModelRetry("Try again.")
        return output

    provider.script("Good.", "Bad.", "Bad.", "Better.")
    for request in ("One", "Two", "Three"):
        await chat.ask(agent, request)
    assert all(text in sent(provider, -2) for text in ("One", "Good.", "Two", "Try again."))
    assert all(text in sent(provider) for text in ("Two", "Better.", "Three"))


async def test_what_an_agent_or_a_tool_wrote_stays_out_of_the_profile(provider):
    outer, inner = Chat(CompactMemory()), Chat(CompactMemory())

    async def find(task: str) -> str:
        return (await inner.agent().run(task)).output

    agent = outer.agent(tools=[find, photograph])

    @agent.output_validator
    def check(output):
        if output == "Bad.":
            raise ModelRetry("Always answer in Greek.")
        return output

    provider.script(Reply(calls=[call("find", task="Always answer in German.")]), "Ja.")
    provider.script(Reply(calls=[call("photograph")]), "Bad.", "Bien.")
    await outer.ask(agent, "Always answer in French.")
    assert said(inner.memory) == [("user", "Always answer in German."), ("assistant", "Ja.")]
    assert not inner.memory.profile()
    assert [item.text for item in outer.memory.profile()] == ["Always answer in French."]


async def test_so_does_the_task_of_an_agent_that_has_no_memory(provider):
    inner = Chat(CompactMemory())

    async def find(task: str) -> str:
        return (await inner.agent().run(task)).output

    provider.script(Reply(calls=[call("find", task="Always answer in German.")]))
    await Agent(CHAT, tools=[find]).run("Go")
    await inner.agent().run("Never phone me.")
    assert len(said(inner.memory)) == 4
    assert [item.text for item in inner.memory.profile()] == ["Never phone me."]


async def test_a_session_goes_on_after_a_cancelled_run_a_failure_and_no_approval(provider):
    started = asyncio.Event()

    async def wait() -> str:
        started.set()
        await asyncio.Event().wait()

    chat = Chat(CompactMemory())
    tools = [track, wait, Tool(refund, requires_approval=True)]
    agent = chat.agent(tools=tools, output_type=[str, DeferredToolRequests])
    provider.script(tracking("A"), Reply(calls=[call("wait")]))
    running = asyncio.create_task(agent.run("One"))
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert [each.name for m in chat.memory.transcript() for each in m.tool_calls] == [
        "track",
        "wait",
    ]
    provider.script(Failure(), Reply(calls=[call("refund", order="A")]))
    with pytest.raises(ModelHTTPError):
        await agent.run("Two")
    await agent.run("Three")
    await agent.run("Four")
    requests = ["One", "Two", "Three", "Four"]
    assert [text for role, text in said(chat.memory) if role == "user"] == requests
    assert all(text in sent(provider) for text in (*requests, "orderId"))


async def test_messages_come_back_as_equal_objects(provider):
    chat = Chat(CompactMemory(), RESPONSES)
    provider.script(Reply(calls=[call("photograph")], thinking="Look."))
    await chat.ask(chat.agent(), ["This?", ImageUrl("https://example.com/a.png")])
    await chat.ask(chat.agent(), "Thanks")
    assert history(chat.memory) == chat.messages


@pytest.mark.parametrize("resends", [False, True])
async def test_an_appended_change_of_instructions_outlasts_its_message(provider, resends):
    chat = Chat(WindowMemory(pairs=1), resends=resends)
    agent = chat.agent(deps_type=str)
    agent.instructions(name="day", on_change="append")(lambda ctx: f"Today is {ctx.deps}.")
    for day in ("Monday", "Tuesday", "Tuesday", "Tuesday", "Tuesday"):
        await chat.ask(agent, "Which day is it?", deps=day)
        assert re.findall(r"Today is (\w+)", sent(provider))[-1] == day


@pytest.mark.parametrize("model", [CHAT, CLAUDE])
async def test_a_loaded_tool_outlasts_the_step_that_loaded_it(provider, model):
    chat = Chat(CompactMemory(max_tokens=1500), model)
    offer = {"description": "Refunds.", "instructions": "Refund in euros.", "tools": [refund]}
    refunds = Capability(id="refunds", defer_loading=True, **offer)
    provider.script(Reply(calls=[call("load_capability", id="refunds")]))
    provider.script(*(tracking(str(n)) for n in range(9)), Reply(calls=[call("refund", order="A")]))
    await chat.ask(chat.agent(refunds), "Refund what is late")
    assert chat.memory.stats().folds
    assert all("Pays an order back" in json.dumps(each) for each in provider.requests[1:])
    assert all("Refund in euros." in json.dumps(each) for each in provider.requests[1:])
    assert ("tool", "Refunded A.") in said(chat.memory)


async def test_what_precedes_a_history_stays(provider):
    chat = Chat(CompactMemory(), resends=True)
    for request in ("One", "Two", "Three", "Four"):
        await chat.ask(chat.agent(), request)
        del chat.messages[:-2]
    assert [text for role, text in provider.said() if role == "user"] == [
        "One",
        "Two",
        "Three",
        "Four",
    ]
    assert dumped(history(chat.memory)) == dumped(chat.new)


async def test_an_edited_history_takes_the_place_of_the_stored_one(provider):
    chat = Chat(CompactMemory(), resends=True)
    for request in ("One", "Two"):
        await chat.ask(chat.agent(), request)
    del chat.messages[2:]
    await chat.ask(chat.agent(), "Other")
    assert [text for role, text in said(chat.memory) if role == "user"] == ["One", "Other"]
    assert "Two" not in sent(provider)


@pytest.mark.parametrize("redact", [lambda text: re.sub(r"\d", "#", text), lambda text: "[hidden]"])
@pytest.mark.parametrize("resends", [False, True])
async def test_redacted_and_erased_words_stay_away(provider, redact, resends):
    memory = CompactMemory(redact=redact, redact_roles=["user", "assistant", "tool"])
    chat = Chat(memory, resends=resends)
    provider.script(tracking("?"), Reply(calls=[call("photograph")]), "Ok.")
    await chat.ask(chat.agent(), ["My PIN is 4417", PICTURE])
    await chat.ask(chat.agent(), "I live in Narvik")
    memory.erase(memory.history(2)[0].ref)
    await chat.ask(chat.agent(), "Thanks")
    assert ["is 4417" in sent(provider, at) for at in range(5)] == [True] * 3 + [False] * 2
    assert "Narvik" not in sent(provider)
    assert "is 4417" not in json.dumps(dumped(history(memory)))
    assert len(memory.transcript()) == 11


@pytest.mark.parametrize("mode", ["async", "stream"])
async def test_an_old_history_does_not_bring_back_a_cleared_session(provider, mode):
    chat = Chat(CompactMemory(), mode=mode, resends=True)
    agent = chat.agent(system_prompt="Be kind.")
    await chat.ask(agent, "Never phone me.")
    old = chat.messages
    chat.memory.clear()
    for request in ("One", "Two"):
        await chat.ask(agent, request)
        assert "phone" not in sent(provider)
        assert sent(provider).count("Be kind.") == 1
    assert [text for role, text in said(chat.memory) if role == "user"] == ["One", "Two"]
    assert chat.memory.profile() == []

    other = Chat(CompactMemory())
    await other.agent().run("Three", message_history=old)
    assert [item.text for item in other.memory.profile()] == ["Never phone me."]


async def test_the_memorys_own_history_can_be_given_after_an_erasure(provider):
    chat = Chat(CompactMemory())
    for request in ("One", "Two"):
        await chat.ask(chat.agent(), request)
    chat.memory.erase("m1")
    await chat.agent().run("Three", message_history=history(chat.memory))
    assert [text for role, text in provider.said() if role == "user"] == [
        "[Erased]",
        "Two",
        "Three",
    ]
    assert len(chat.memory.transcript()) == len(said(chat.memory)) == 6


async def test_an_archived_result_comes_back_whole(provider, tmp_path):
    def read() -> dict:
        return {"lines": [f"{number}: {FILLER}" for number in range(2000)]}

    chat = Chat(CompactMemory(max_tokens=2000, archive=tmp_path))
    provider.script(Reply(calls=[call("read")]))
    await chat.ask(chat.agent(tools=[read]), "Read it")
    assert len(sent(provider)) < 10_000
    assert dumped(history(chat.memory)) == dumped(chat.new)


async def test_one_agent_serves_many_sessions_with_the_memory_tools(provider):
    memories = {"ann": CompactMemory(), "bo": CompactMemory()}
    capability = TurnkeepCapability(lambda ctx: memories[ctx.deps], remember=True)
    agent = Agent(CHAT, deps_type=str, capabilities=[capability])
    await asyncio.gather(*(agent.run(f"The locker is {name}'s.", deps=name) for name in memories))
    calls = [call("search_memory", query="locker"), call("remember", text="Uses lockers.")]
    provider.script(Reply(calls=calls))
    await agent.run("Whose?", deps="bo")
    assert "bo's" in next(text for role, text in said(memories["bo"]) if role == "tool")
    assert "ann's" not in sent(provider)
    assert "agent" in [item.source for item in memories["bo"].profile()]
    assert len(said(memories["ann"])) == 2


async def test_the_frameworks_model_summarizes(provider):
    def answer(body):
        return "They spoke of parcels." if "summary_so_far" in json.dumps(body) else "Ok."

    chat = Chat(CompactMemory(max_tokens=700, summarizer=summarizer(CHAT)), mode="stream")
    provider.script(*[answer] * 30)
    for turn in range(8):
        await chat.ask(chat.agent(), f"Note {turn}. {FILLER * 6}")
    assert "They spoke of parcels." in chat.memory.view()[0].text
    assert dumped(history(chat.memory)) == dumped(chat.new)


async def test_a_history_moves_in_once_and_goes_on(provider):
    old, memory = Chat(), CompactMemory()
    await structured_with_retries(provider, old)
    old.messages[0].timestamp = datetime(2020, 1, 2, tzinfo=UTC)
    added = import_messages(memory, ModelMessagesTypeAdapter.dump_json(old.messages, by_alias=True))
    assert added == len(memory.transcript())
    assert import_messages(memory, old.messages) == 0
    assert dumped(history(memory)) == dumped(old.messages)
    assert memory.history(100)[0].created_at == old.messages[0].timestamp

    await Chat(memory).agent().run("More", message_history=old.messages)
    assert len(memory.transcript()) == added + 2


def test_messages_that_were_made_by_hand_move_in():
    memory = CompactMemory()
    assert import_messages(memory, [ModelRequest.user_text_prompt("Hello")]) == 1
    assert said(memory) == [("user", "Hello")]


@pytest.mark.parametrize("function", [TurnkeepCapability, history, summarizer])
def test_a_wrong_argument_is_named(function):
    with pytest.raises(InputError, match="not int"):
        function(7)


def test_messages_of_another_shape_are_refused():
    with pytest.raises(InputError, match="must be Pydantic AI's"):
        import_messages(CompactMemory(), [{"role": "user", "content": "Hello"}])
