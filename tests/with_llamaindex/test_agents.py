"""LlamaIndex's agents, through its OpenAI client."""

import asyncio
import gc
import json
import re
import subprocess
import sys

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context
from openai import InternalServerError

from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
from llama_index_turnkeep import TurnkeepFunctionAgent, TurnkeepMemory, memory_tools, summarizer
from tests.support.llamaindex import (
    BURIED_FACT,
    MEMORIES,
    assistant,
    cancel,
    chat,
    model,
    said,
    stored_bytes,
    user,
    weather,
)
from tests.support.provider import Failure, Reply, call, text_of
from turnkeep import BufferMemory, CompactMemory, InputError
from turnkeep._tokens.meter import meter_for

either_agent = pytest.mark.parametrize("agent_class", [FunctionAgent, TurnkeepFunctionAgent])
# Each memory, and each of the two classes with streaming and without.
every_memory = pytest.mark.parametrize(
    ("kind", "holder", "streaming"),
    list(zip(MEMORIES, [Buffer, TurnkeepMemory] * 2, [False, False, True, True], strict=True)),
)


def hide(text):
    return text.replace("4-9-2-1", "#")


def last_text(body):
    return text_of(body["messages"][-1])


def tokens_in(body):
    count = meter_for("o200k_base").text
    calls = [each["function"] for m in body["messages"] for each in m.get("tool_calls", [])]
    texts = [*map(text_of, body["messages"]), *(text for each in calls for text in each.values())]
    return sum(map(count, texts)) + 4 * len(body["messages"])


@every_memory
@either_agent
async def test_a_run_with_tools_is_stored_once_and_sent_as_the_stock_buffer_sends_it(
    provider, agent_class, kind, holder, streaming
):
    calls = [call("weather", city="Oslo"), call("weather", city="Oslo")]

    async def requests(agent_class, memory):
        agent = agent_class(llm=model(), tools=[weather], streaming=streaming)
        for each in calls:
            provider.script(Reply(calls=[each]), "Cold.")
            assert str(await agent.run("Oslo?", memory=memory)) == "Cold."
        return provider.requests[-4:]

    stock, buffer = ChatMemoryBuffer.from_defaults(), holder(memory=kind())
    assert await requests(agent_class, buffer) == await requests(FunctionAgent, stock)
    assert [m.model_dump() for m in buffer.get_all()] == [m.model_dump() for m in stock.get_all()]
    assert len(buffer.get_all()) == 8


@every_memory
async def test_a_react_agent_remembers_its_reasoning(provider, kind, holder, streaming):
    agent = ReActAgent(llm=model(), tools=[weather], streaming=streaming)
    buffer = holder(memory=kind())
    provider.script(
        'Thought: look it up\nAction: weather\nAction Input: {"city": "Oslo"}',
        "Thought: known\nAnswer: Cold.",
        "Thought: easy\nAnswer: Yes.",
    )
    assert str(await agent.run("Oslo?", memory=buffer)) == "Cold."
    await agent.run("Sure?", memory=buffer)
    _, first, reasoning, second = provider.said()
    assert (first, second) == (("user", "Oslo?"), ("user", "Sure?"))
    assert "Oslo: -3" in reasoning[1] and len(buffer.get_all()) == 4


@every_memory
@either_agent
async def test_a_handoff_is_stored_once(provider, agent_class, kind, holder, streaming):
    desk = agent_class(name="desk", description="Greets", llm=model(), streaming=streaming)
    expert = agent_class(name="expert", description="Knows", llm=model(), tools=[weather])
    workflow, buffer = AgentWorkflow([desk, expert], root_agent="desk"), holder(memory=kind())
    provider.script(
        Reply(calls=[call("handoff", to_agent="expert", reason="weather")]),
        Reply(calls=[call("weather", city="Oslo"), call("weather", city="Rome")]),
        "Cold.",
    )
    ctx = Context(workflow)
    await workflow.run(user_msg="Weather?", memory=buffer, ctx=ctx)
    await workflow.run(user_msg="Thanks", ctx=ctx)
    assert " ".join(role for role, _ in provider.said()) == (
        "user assistant tool assistant tool tool assistant user"
    )
    assert said(buffer.get_all()) == [*provider.said(), ("assistant", "Noted.")]


@either_agent
async def test_a_tool_that_returns_directly_ends_the_turn(provider, agent_class):
    agent = agent_class(
        llm=model(), tools=[FunctionTool.from_defaults(weather, return_direct=True)]
    )
    provider.script(Reply(calls=[call("weather", city="Oslo")]))
    await agent.run("Oslo?", memory=(buffer := Buffer.from_defaults()))
    assert said(buffer.get())[2:] == [("tool", "Oslo: -3"), ("assistant", "Oslo: -3")]


async def test_the_state_that_an_agent_writes_into_its_prompt_is_not_stored(provider):
    agent, buffer = FunctionAgent(llm=model(), initial_state={"mood": "calm"}), Buffer()
    await agent.run("Hi", memory=buffer)
    assert "calm" in provider.said()[-1][1]
    assert buffer.get() == [user("Hi"), assistant("Noted.")]


async def test_chat_history_given_to_a_run_is_not_doubled(provider):
    agent, buffer = FunctionAgent(llm=model()), Buffer.from_defaults(chat(40), token_limit=500)
    await agent.run(chat_history=[*buffer.get(), user("Next")], memory=buffer)
    assert buffer.get_all() == [*chat(40), user("Next"), assistant("Noted.")]


@either_agent
@pytest.mark.parametrize("redact", [None, hide])
async def test_private_text_is_live_for_every_call_of_its_turn(
    provider, agent_class, redact, memory_store
):
    agent = agent_class(llm=model(), tools=[weather])
    buffer = Buffer(memory=CompactMemory(store=memory_store, redact=redact))
    provider.script(Reply(calls=[call("weather", city="Oslo")]))
    request = user("PIN 4-9-2-1") if redact else user("PIN 4-9-2-1", stored_as="PIN #")
    await agent.run(request, memory=buffer)
    await agent.run("Thanks", memory=buffer)
    assert [provider.said(n)[0][1] for n in range(3)] == ["PIN 4-9-2-1", "PIN 4-9-2-1", "PIN #"]
    assert b"4-9-2-1" not in stored_bytes(memory_store)


class TestContext:
    @pytest.mark.parametrize(
        ("kind", "restores"), [*((k, True) for k in MEMORIES), (CompactMemory, False)]
    )
    async def test_later_runs_go_on_with_the_session(self, provider, kind, restores):
        agent = FunctionAgent(llm=model())
        ctx = Context(agent)
        await agent.run("One", ctx=ctx, memory=Buffer(memory=kind(redact=lambda t: hide(t))))
        for text in ("PIN 4-9-2-1", "Three"):
            if restores:
                saved = json.dumps(ctx.to_dict())
                del ctx
                gc.collect()
                ctx = Context.from_dict(agent, json.loads(saved))
            await agent.run(text, ctx=ctx)
            assert provider.said()[-1] == ("user", text)
        assert [text for _, text in provider.said()[::2]] == ["One", "PIN #", "Three"]

    async def test_later_runs_keep_every_function_and_the_store(self, provider, memory_store):
        memory = CompactMemory(
            store=memory_store,
            max_tokens=600,
            tokenizer=lambda text: len(text.split()),
            summarizer=lambda request: "They spoke of beans.",
        )
        agent, buffer = FunctionAgent(llm=model()), Buffer(memory=memory)
        await agent.run("One", ctx=(ctx := Context(agent)), memory=buffer)
        async with ctx.store.edit_state() as state:
            state["seen"] = True
        await agent.run("Two", ctx=ctx, chat_history=[*buffer.get(), *chat(30)])
        assert "They spoke of beans." in provider.said()[0][1]
        assert len(buffer.get_all()) == 64

    async def test_another_process_needs_the_buffer_made_again(self, provider, sqlite_url):
        agent = FunctionAgent(llm=model())
        buffer = Buffer(memory=CompactMemory("s", store=sqlite_url, redact=hide))
        await agent.run("One", ctx=(ctx := Context(agent)), memory=buffer)
        code = """
import asyncio, json, sys
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAI
from llama_index_turnkeep import TurnkeepChatMemoryBuffer
from turnkeep import CompactMemory

async def main(saved):
    agent = FunctionAgent(llm=OpenAI(model="gpt-4o"))
    try:
        await agent.run("Unredacted", ctx=Context.from_dict(agent, json.loads(saved)))
    except Exception as error:
        print(error)
    memory = CompactMemory("s", store=sys.argv[1], redact=str.lower)
    buffer = TurnkeepChatMemoryBuffer(memory=memory)
    await agent.run("TWO", ctx=Context.from_dict(agent, json.loads(saved)), memory=buffer)

asyncio.run(main(sys.stdin.read()))
"""
        command, saved = [sys.executable, "-c", code, sqlite_url], json.dumps(ctx.to_dict())
        run = subprocess.run(command, input=saved, capture_output=True, text=True)
        assert "can't be restored without its redact" in run.stdout, run.stderr
        assert [text for _, text in said(buffer.get_all())] == ["One", "Noted.", "two", "Noted."]


class TestWithinOneRun:
    async def test_a_long_tool_loop_stays_within_the_limit(self, provider):
        def page(number: int) -> str:
            """One page of the ledger."""
            return f"Page {number}. " + "Nothing of note was entered on this line. " * 100

        rounds = 40
        provider.script(*(Reply(calls=[call("page", number=n)]) for n in range(rounds)))
        agent = TurnkeepFunctionAgent(llm=model(), tools=[page], streaming=False)
        buffer = Buffer.from_defaults(token_limit=2000)
        await agent.run("Read the whole ledger", memory=buffer, max_iterations=rounds + 2)
        assert max(map(tokens_in, provider.requests)) <= 2000
        for n, body in enumerate(provider.requests[1:]):
            assert "Read the whole ledger" in text_of(body["messages"][0])
            assert f"Page {n}." in last_text(body)
        results = [text for role, text in said(buffer.get_all()) if role == "tool"]
        assert results == list(map(page, range(rounds)))

    @pytest.mark.parametrize(
        ("agent_class", "kept"), [(FunctionAgent, 1), (TurnkeepFunctionAgent, 3)]
    )
    async def test_only_the_subclass_keeps_the_steps_of_a_failed_run(
        self, provider, agent_class, kept
    ):
        provider.script(Reply(calls=[call("weather", city="Oslo")]), Failure())
        agent, buffer = agent_class(llm=model(), tools=[weather]), Buffer()
        with pytest.raises(InternalServerError):
            await agent.run("Oslo?", memory=buffer)
        assert len(buffer.get_all()) == kept

    async def test_a_call_that_never_ran_is_answered_in_the_view_only(self, provider):
        provider.script(Reply(calls=[call("weather", city="Oslo")]))
        agent, buffer = TurnkeepFunctionAgent(llm=model(), tools=[weather]), Buffer()
        with pytest.raises(Exception, match="Max iterations"):
            await agent.run("Oslo?", memory=buffer, max_iterations=1)
        await agent.run("Well?", memory=buffer)
        assert "interrupted" in dict(provider.said())["tool"]
        assert "tool" not in dict(said(buffer.get_all()))

    @pytest.mark.parametrize("in_workflow", [False, True])
    async def test_a_cancelled_run_keeps_its_request_and_the_call_that_started(
        self, provider, in_workflow
    ):
        started = asyncio.Event()

        async def book(city: str) -> str:
            """Book a trip."""
            started.set()
            return await asyncio.Future()

        provider.script(Reply(calls=[call("book", city="Oslo")]))
        agent, buffer = TurnkeepFunctionAgent(llm=model(), tools=[book]), Buffer()
        runner = AgentWorkflow([agent]) if in_workflow else agent
        await cancel(runner.run(user_msg="Book Oslo", memory=buffer), once=started)
        await runner.run(user_msg="Did it work?", memory=buffer)
        request, booking, result, _ = provider.messages()
        assert text_of(request) == "Book Oslo" and "interrupted" in text_of(result)
        assert booking["tool_calls"][0]["function"]["name"] == "book"
        assert len(buffer.memory.transcript()) == 4

    async def test_huge_arguments_are_sent_back_as_short_valid_json(self, provider):
        provider.script(Reply(calls=[call("weather", city="Oslo " * 5000)]))
        agent = TurnkeepFunctionAgent(llm=model(), tools=[weather])
        await agent.run("Oslo?", memory=Buffer.from_defaults(token_limit=1000))
        arguments = provider.messages()[1]["tool_calls"][0]["function"]["arguments"]
        assert json.loads(arguments)["city"].startswith("Oslo")
        assert tokens_in(provider.requests[-1]) <= 1000


async def test_a_result_with_no_call_is_kept_but_not_sent(provider):
    orphan = ChatMessage(role="tool", content="a\0b", additional_kwargs={"tool_call_id": "x"})
    buffer = Buffer.from_defaults(chat_history=[orphan])
    await FunctionAgent(llm=model()).run("Hi", memory=buffer)
    assert provider.said() == [("user", "Hi")] and buffer.get_all()[0] == orphan


class TestMemoryTools:
    @either_agent
    async def test_an_agent_finds_a_folded_fact_expands_it_and_answers(self, provider, agent_class):
        buffer = Buffer(CompactMemory(max_tokens=4000, recall=False))
        buffer.put_messages([*chat(5), user("And the shed?"), BURIED_FACT])
        for n in range(30):
            buffer.put_messages(
                [
                    user(f"Order seed pack SP-{4100 + n}."),
                    assistant(f"SP-{4100 + n} costs ${n}.50."),
                    *chat(2, start=2 * n),
                ]
            )

        def search(body):
            assert "heron" not in json.dumps(body["messages"])
            return Reply(calls=[call("search_memory", query="shed shelf")])

        def expand(body):
            ref = re.search(r"^(\S+) assistant", last_text(body), re.MULTILINE)[1]
            return Reply(calls=[call("expand_memory", ref=ref)])

        provider.script(
            search,
            expand,
            lambda body: re.search(r"(?<=spare key is )under the \w+", last_text(body))[0],
        )
        agent = agent_class(llm=model(), tools=memory_tools(buffer))
        assert str(await agent.run("Where is it hidden?", memory=buffer)) == "under the heron"
        await agent.run("Thanks", memory=buffer)
        assert any(role == "assistant" and "spare key" in text for role, text in provider.said())

    async def test_a_long_message_is_read_whole_in_pages(self, provider):
        words = [f"item{n}" for n in range(900)]
        buffer = Buffer.from_defaults(token_limit=2000)
        buffer.put_messages([user("List them"), assistant(" ".join(words)), *chat(20)])

        def read_on(body):
            if not (more := re.search(r'ref="(.+)"', last_text(body))):
                return "Done."
            provider.script(read_on)
            return Reply(calls=[call("expand_memory", ref=more[1], turns=0)])

        ref = buffer.memory.search("item7")[0].ref
        provider.script(Reply(calls=[call("expand_memory", ref=ref, turns=0)]), read_on)
        agent = TurnkeepFunctionAgent(llm=model(), tools=memory_tools(buffer))
        await agent.run("Read it again", memory=buffer)
        assert re.findall(r"item\d+", " ".join(map(last_text, provider.requests[1:]))) == words

    def test_the_model_is_told_of_three_tools_that_reach_one_session(self):
        mine, theirs = BufferMemory(), BufferMemory()
        theirs.add({"role": "user", "content": "heron"})
        tools = {tool.metadata.name: tool for tool in memory_tools(mine)}
        assert {
            name: list(tool.metadata.get_parameters_dict()["properties"])
            for name, tool in tools.items()
        } == {"inspect_memory": [], "search_memory": ["query"], "expand_memory": ["ref", "turns"]}
        assert "No message matches" in tools["search_memory"].call(query="heron").content
        assert "search_memory gives refs" in tools["expand_memory"].call(ref="m1").content


class TestSummarizer:
    async def test_the_models_prose_joins_the_digest_from_sync_and_async_code(self, provider):
        buffer = Buffer(memory=CompactMemory(max_tokens=1000, summarizer=summarizer(model())))
        provider.script("First summary.", "Second summary.")
        buffer.put_messages(chat(20))
        assert "Question 0" in provider.said()[0][1] and "First summary." in buffer.get()[0].content
        await buffer.aput_messages(chat(20, start=20))
        assert "First summary." in provider.said()[0][1] and len(provider.requests) == 2
        assert "Second summary." in buffer.get()[0].content

    async def test_a_failing_model_leaves_an_extractive_digest(self, provider, caplog):
        buffer = Buffer(memory=CompactMemory(max_tokens=1000, summarizer=summarizer(model())))
        provider.script(Failure())
        await buffer.aput_messages(chat(20))
        assert "[Quoted record" in (digest := buffer.get()[0].content) and "failure" not in digest
        assert caplog.text.count("The summarizer raised") == 1

    def test_what_is_no_model_is_refused(self):
        with pytest.raises(InputError, match="must be a LlamaIndex LLM"):
            summarizer("gpt-4o")
