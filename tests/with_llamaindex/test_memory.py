"""TurnkeepMemory in the place of LlamaIndex's Memory, with its blocks."""

import asyncio
import copy
import gc
import json
import pickle
import subprocess
import sys
import uuid
from importlib.metadata import version

import pytest
from llama_index.core import MockEmbedding
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import (
    BaseMemoryBlock,
    FactExtractionMemoryBlock,
    Memory,
    StaticMemoryBlock,
    VectorMemoryBlock,
)
from llama_index.core.storage.chat_store.base_db import MessageStatus
from llama_index.core.vector_stores import SimpleVectorStore, VectorStoreQueryResult
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from packaging.version import Version
from pydantic import BaseModel

from llama_index_turnkeep import TurnkeepFunctionAgent, TurnkeepMemory, memory_tools
from tests.support.chat import count
from tests.support.llamaindex import ENGINES, MEMORIES, ask, chat, model, said, user, weather
from tests.support.provider import Reply, call
from turnkeep import CompactMemory, InputError, WindowMemory
from turnkeep.integration import Handle


class Recorder(BaseMemoryBlock[str]):
    name: str = "recorder"
    got: list = []  # noqa: RUF012 (pydantic copies it)
    fails: bool = False

    async def _aget(self, messages=None, **options):
        return ""

    async def _aput(self, messages):
        if self.fails:
            raise OSError("private")
        self.got += said(messages)


class Nodes(SimpleVectorStore):
    stores_text: bool = True
    nodes: list = []  # noqa: RUF012

    def add(self, nodes, **options):
        self.nodes += nodes

    def query(self, query, **options):
        return VectorStoreQueryResult(nodes=self.nodes[:1], similarities=[1.0])


def static(text="The user is called Ada.", **options):
    return StaticMemoryBlock(static_content=text, **options)


def tokens(body):
    calls = [each for message in body["messages"] for each in message.get("tool_calls", [])]
    texts = [*map(json.dumps, body.get("tools", [])), *(c["function"]["arguments"] for c in calls)]
    return sum(map(count, texts)) + sum(
        4 + count(str(m["content"] or "")) for m in body["messages"]
    )


@pytest.mark.parametrize(
    ("caller", "insert_method"),
    [
        (FunctionAgent, "system"),
        (TurnkeepFunctionAgent, "user"),
        ("simple", "user"),
        ("context", "system"),
    ],
)
async def test_the_model_gets_what_memory_would_give_it(provider, caller, insert_method):
    requests = []
    for kind in (Memory, TurnkeepMemory):
        memory = kind.from_defaults(memory_blocks=[static()], insert_method=insert_method)
        first = len(provider.requests)
        for turn, way in enumerate(["chat", "achat", "astream_chat"]):
            if caller in ENGINES:
                await ask(ENGINES[caller](memory=memory), way, f"Question {turn}")
                continue
            asks = {"id": f"call_{turn}", "name": "weather", "arguments": '{"city": "Oslo"}'}
            provider.script(Reply(calls=[asks]))
            agent = caller(llm=model(), tools=[weather], system_prompt="Be brief.")
            await agent.run(f"Question {turn}", memory=memory)
        requests.append([each["messages"] for each in provider.requests[first:]])
        requests.append(said(await memory.aget_all()))
    assert requests[2:] == requests[:2] and "called Ada" in str(requests[0][-1])


async def test_every_call_fits_with_the_prompt_the_schemas_and_the_blocks(provider):
    def read(page: int) -> str:
        """One page of a report."""
        return f"Page {page}. " + "The figures were much as expected. " * 30

    blocks = [static("Ada grows roses. " * 60)]
    memory = TurnkeepMemory.from_defaults(None, chat(30), 2000, memory_blocks=blocks)
    provider.script(*(Reply(calls=[call("read", page=n)]) for n in range(12)))
    tools = [read, *memory_tools(memory)]
    agent = TurnkeepFunctionAgent(llm=model(), tools=tools, system_prompt="Read with care. " * 60)
    await agent.run("Read the report.", memory=memory)
    assert max(map(tokens, provider.requests)) <= 2000
    assert all(
        "Ada grows" in str(each) and "Read the report." in str(each) for each in provider.requests
    )
    assert len(memory.get_all()) == len(memory.memory.transcript()) == 60 + 26


async def test_a_task_that_an_agent_wrote_stays_out_of_the_profile(provider):
    inner, outer = TurnkeepMemory(), TurnkeepMemory()

    async def find(task: str) -> str:
        """Asks another agent."""
        return str(await FunctionAgent(llm=model()).run(task, memory=inner))

    provider.script(Reply(calls=[call("find", task="Always answer in German.")]))
    for request in ("Always answer in French.", "Never phone me."):
        await TurnkeepFunctionAgent(llm=model(), tools=[find]).run(request, memory=outer)
    assert inner.get_all()[0] == user("Always answer in German.")
    assert (len(inner.memory.profile()), len(outer.memory.profile())) == (0, 2)


@pytest.mark.skipif(
    Version(version("llama-index-core")) <= Version("0.14.5"),
    reason="with today's workflows, its agents take a tool's wait for an error",
)
@pytest.mark.parametrize("agent_class", [FunctionAgent, TurnkeepFunctionAgent])
async def test_an_approval_and_structured_output_go_as_with_memory(provider, agent_class):
    class Verdict(BaseModel):
        refunded: bool

    async def refund(ctx: Context) -> str:
        """Pays the order back."""
        asks = InputRequiredEvent(prefix="Sure?")
        return (await ctx.wait_for_event(HumanResponseEvent, asks, waiter_id="refund")).response

    outcomes = []
    for kind, runs in ((Memory, FunctionAgent), (TurnkeepMemory, agent_class)):
        memory, agent = kind.from_defaults(), runs(llm=model(), tools=[refund], output_cls=Verdict)
        provider.requests.clear()
        provider.script(Reply(calls=[call("refund") | {"id": "a"}]), "Done.", '{"refunded": true}')
        run = agent.run("Refund it", memory=memory)
        async for event in run.stream_events():
            if isinstance(event, InputRequiredEvent):
                run.ctx.send_event(HumanResponseEvent(response="Approved"))
        assert (await run).structured_response == {"refunded": True}
        outcomes.append((list(provider.requests), said(await memory.aget_all())))
    assert outcomes[1] == outcomes[0] and ("tool", "Approved") in outcomes[0][1]


def test_a_block_with_a_priority_gives_way_to_the_history():
    blocks = [static(), static("Filler. " * 400, name="long", priority=1), Recorder(priority=2)]
    view = TurnkeepMemory.from_defaults(None, chat(30), 1000, memory_blocks=blocks).get()
    assert "Ada" in view[0].content and "Filler" not in view[0].content


@pytest.mark.parametrize("kind", MEMORIES)
def test_what_leaves_the_view_reaches_a_block_once(kind, memory_store):
    block, limit = Recorder(), {"max_tokens": 600} if kind is CompactMemory else {}
    for turn in range(40):  # a new object for each request, as in a server
        memory = TurnkeepMemory(kind("s", store=memory_store, **limit), memory_blocks=[block])
        memory.put_messages(chat(1, start=turn))
    assert block.got == said(memory.get_all(MessageStatus.ARCHIVED)) != []
    assert block.got + said(memory.get_all(MessageStatus.ACTIVE)) == said(chat(40))
    memory.set([*chat(1), user("Inserted"), *chat(39, start=1)])
    assert len(set(block.got)) == len(block.got) and ("user", "Inserted") in block.got


def test_a_block_that_fails_gets_them_later_and_holds_up_no_other(caplog):
    failing, working = Recorder(fails=True), Recorder(name="working")
    memory = TurnkeepMemory.from_defaults(None, chat(30), 600, memory_blocks=[failing, working])
    assert "OSError" in caplog.text and "private" not in caplog.text
    failing.fails = False
    memory.put(user("More"))
    assert failing.got == working.got == said(memory.get_all(MessageStatus.ARCHIVED))


async def test_workers_that_write_at_once_hand_each_message_over_once(sqlite_url):
    class Slow(Recorder):
        async def _aput(self, messages):
            await asyncio.sleep(0.01)
            await super()._aput(messages)

    block = Slow()
    workers = [
        TurnkeepMemory(WindowMemory("s", store=sqlite_url, pairs=1), memory_blocks=[block])
        for _ in range(4)
    ]
    for turn in range(0, 12, 4):
        writes = (each.aput_messages(chat(1, start=turn + n)) for n, each in enumerate(workers))
        await asyncio.gather(*writes)
    assert block.got == said(await workers[0].aget_all())[:-2]


def test_a_worker_that_died_while_handing_holds_the_others_up_only_for_a_time(clock):
    memory = TurnkeepMemory(WindowMemory(pairs=1), memory_blocks=[block := Recorder()])
    memory.put_messages(chat(1))
    assert Handle(memory.memory).lock("handing_to_memory_blocks", 600)
    memory.put_messages(chat(1, start=1))
    assert block.got == []
    clock.advance(601)
    memory.put_messages(chat(1, start=2))
    assert block.got == said(chat(2))


def test_fact_and_vector_blocks_work(provider):
    blocks = [
        FactExtractionMemoryBlock(llm=model()),
        VectorMemoryBlock(vector_store=Nodes(), embed_model=MockEmbedding(4), priority=0),
    ]
    provider.script("<facts><fact>The user grows beans.</fact></facts>")
    memory = TurnkeepMemory.from_defaults(token_limit=3000, memory_blocks=blocks)
    for turn in range(100):
        memory.put_messages(chat(1, start=turn))
        if provider.requests:
            break
    memory.token_limit = 10_000
    head = memory.get(input="And the beans?")[0].content
    assert "<fact>The user grows beans.</fact>" in head and "Question 0:" in head


@pytest.mark.parametrize("insert_method", ["system", "user"])
def test_a_view_comes_back_without_the_blocks(insert_method):
    options = {"memory_blocks": [static()], "insert_method": insert_method}
    memory = TurnkeepMemory.from_defaults(None, chat(30), 800, **options)
    memory.set([*memory.get(), user("More")])
    assert (memory.get_all(), memory.memory.stats().messages) == ([*chat(30), user("More")], 61)


async def test_a_context_keeps_the_session_and_its_blocks(provider):
    agent = TurnkeepFunctionAgent(llm=model())
    await agent.run(
        "One", ctx=(ctx := Context(agent)), memory=TurnkeepMemory(memory_blocks=[static()])
    )
    saved = json.loads(json.dumps(ctx.to_dict()))
    await agent.run("Two", ctx=Context.from_dict(agent, saved))
    head, *rest = [text for _, text in provider.said()]
    assert "Ada" in head and rest == ["One", "Noted.", "Two"]


@pytest.mark.parametrize("way", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_is_the_same_session(way):
    memory = TurnkeepMemory.from_defaults("s", chat(1), 900, [static()], insert_method="user")
    way(memory).put(user("More"))
    assert way(memory).get() == memory.get() and memory.get_all()[-1] == user("More")


def test_blocks_that_cannot_be_found_must_be_given_again(sqlite_url):
    data = TurnkeepMemory(CompactMemory("s", store=sqlite_url), memory_blocks=[static()]).to_dict()
    data["memory"]["handle"] = uuid.uuid4().hex
    gc.collect()
    with pytest.raises(InputError, match="such as memory blocks"):
        TurnkeepMemory.from_dict(data)
    given = TurnkeepMemory.from_dict(data, memory_blocks=[static("Bo")])
    assert "Bo" in given.get()[0].content
    assert TurnkeepMemory.from_dict(data).get() == given.get()


def test_a_database_url_selects_the_store_and_without_one_nothing_is_shared(tmp_path, monkeypatch):
    monkeypatch.delenv("TURNKEEP_STORE", raising=False)
    url = f"sqlite+aiosqlite:///{tmp_path}/chat.db"
    for options in ({}, {"async_database_uri": url}):
        TurnkeepMemory.from_defaults("s", **options).put(user("Hello"))
        assert len(TurnkeepMemory.from_defaults("s", **options).get()) == len(options)
    assert CompactMemory("s", store=tmp_path / "chat.db").text() == "user: Hello"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"table_name": "chats"}, "table_name: turnkeep keeps its own log"),
        ({"async_engine": object()}, "async_engine: "),
        ({"chat_store": object()}, "chat_store: "),
        ({"async_database_uri": "mysql+aiomysql://u:secret@db"}, "a SQLite or a PostgreSQL URL$"),
        ({"async_database_uri": "sqlite://", "memory": CompactMemory()}, "give the store"),
        ({"session_id": "a", "memory": CompactMemory("b")}, "another session id"),
        ({"max_tokens": 5}, "unknown arguments"),
        ({"token_limit": 0}, "token_limit"),
    ],
)
def test_no_argument_is_ignored(options, cause):
    with pytest.raises(InputError, match=cause):
        TurnkeepMemory.from_defaults(**options)


def test_the_package_imports_without_the_deprecated_buffer():
    code = (
        "import llama_index.core.agent.workflow, llama_index.core.memory as memory\n"
        "del memory.ChatMemoryBuffer\n"
        "from llama_index_turnkeep import TurnkeepFunctionAgent, TurnkeepMemory, memory_tools\n"
        "memory_tools(TurnkeepMemory())"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
