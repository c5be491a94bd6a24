"""The memory tools and the summarizer."""

import json
import re

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from langchain_turnkeep import TurnkeepMiddleware, memory_tools, summarizer
from tests.support.chat import assistant, user
from tests.support.langchain_agents import agent_with, says, sent, stored, thread
from tests.support.provider import Failure, Reply, call, text_of
from turnkeep import BufferMemory, CompactMemory, InputError

NAMES = ["inspect_memory", "search_memory", "expand_memory"]
FACT = "the spare key is under the heron statue"


def fill(memory, exchanges=40):
    """Buries FACT in the middle of an early reply, behind ids that the digest prefers."""
    filler = "We went through the garden plan once more and changed little. " * 6
    for n in range(exchanges):
        reply = f"{filler}Also, {FACT}. {filler}" if n == 1 else filler
        memory.add(user(f"Go on with beds B{n}01X and B{n}02X."), assistant(reply))
    return memory


def last_text(body):
    return text_of(body["messages"][-1])


def offered(provider):
    return [each["function"]["name"] for each in provider.requests[-1].get("tools", [])]


@pytest.mark.parametrize(
    ("model", "run"), [("gpt", "invoke"), ("claude", "astream")], indirect=True
)
async def test_an_agent_finds_a_folded_fact_expands_it_and_answers(model, run, provider, session):
    fill(CompactMemory(session, max_tokens=1500), exchanges=160)
    middleware = TurnkeepMiddleware(lambda run: CompactMemory(run.thread_id, max_tokens=1500))
    agent = create_agent(model, middleware=[middleware])
    provider.script(
        Reply(calls=[call("search_memory", query="spare key heron")]),
        lambda body: Reply(
            calls=[call("expand_memory", ref=re.search(r"(\S+) assistant", last_text(body))[1])]
        ),
        lambda body: re.search(r"the spare key is [\w ]+", last_text(body))[0],
    )
    await run(agent, says("How do I get in?"), thread(session))
    assert "heron" not in json.dumps(provider.requests[0])
    assert stored(CompactMemory(session))[-1] == FACT


def test_an_agent_reads_a_large_output_page_by_page(gpt, provider):
    @tool
    def logs() -> str:
        """The server's log."""
        return "\n".join(f"request {n} was served" for n in range(400))

    def expand(body):
        found = re.search(r'expand_memory\(ref="(.+)"\)|characters, ref (\w+)', last_text(body))
        pages.append(last_text(body))
        if not found:
            return "Read."
        provider.script(expand)
        return Reply(calls=[call("expand_memory", ref=found[1] or found[2], turns=0)])

    pages = []
    provider.script(Reply(calls=[call("logs")]), expand)
    agent_with(gpt, CompactMemory(summarize_outputs="at_once"), [logs]).invoke(
        says("Read the log.")
    )
    assert len(pages) > 3
    assert {str(n) for n in range(400)} <= set(" ".join(pages[1:]).split())


def test_only_a_compact_memory_brings_tools_and_they_can_be_declined(gpt, provider):
    agent_with(gpt, CompactMemory(), []).invoke(says("Hi"))
    assert offered(provider) == NAMES
    schemas = [each["function"]["parameters"] for each in provider.requests[-1]["tools"]]
    assert [list(each["properties"]) for each in schemas] == [[], ["query"], ["ref", "turns"]]
    agent_with(gpt, BufferMemory(), []).invoke(says("Hi"))
    assert offered(provider) == []
    declined = TurnkeepMiddleware(lambda run: CompactMemory(), tools=False)
    create_agent(gpt, middleware=[declined]).invoke(says("Hi"))
    assert offered(provider) == []


def test_tools_given_by_hand_are_offered_once(kind, gpt, provider):
    memory = kind()
    agent_with(gpt, memory, memory_tools(memory)).invoke(says("Hi"))
    assert offered(provider) == NAMES


def test_a_models_arguments_reach_no_other_session(gpt, provider, session):
    fill(CompactMemory(f"{session}-other"), 2)
    agent = create_agent(gpt, middleware=[TurnkeepMiddleware(lambda r: CompactMemory(r.thread_id))])
    provider.script(Reply(calls=[call("search_memory", query="statue", thread_id="other")]))
    agent.invoke(says("Search"), thread(session))
    assert "heron" not in sent(provider)[-1]
    assert "heron" in memory_tools(CompactMemory(f"{session}-other"))[1].invoke("statue")


async def test_bound_tools_work_alone():
    inspect, search, expand = memory_tools(fill(CompactMemory(max_tokens=1000)))
    assert "80 messages" in inspect.invoke({})
    ref = (await search.ainvoke({"query": "heron"})).split()[0]
    assert FACT in expand.invoke({"ref": ref}).replace("\n> ", "")
    assert "search_memory" in expand.invoke({"ref": "no such ref"})


def test_a_model_writes_the_summary(model, provider):
    provider.script(*["They plan a garden."] * 20)
    memory = fill(CompactMemory(max_tokens=1000, summarizer=summarizer(model)), 12)
    assert "They plan a garden." in memory.view()[0].text
    assert FACT in sent(provider, 0)[0]


def test_a_failing_model_leaves_an_extractive_digest(gpt, provider, caplog):
    provider.script(*[Failure()] * 20)
    memory = fill(CompactMemory(max_tokens=1000, summarizer=summarizer(gpt)), 12)
    assert len(provider.requests) == memory.stats().folds > 0
    assert "scripted failure" not in memory.text()
    assert "The summarizer raised" in caplog.text


@pytest.mark.parametrize("way", ["stream", "astream", "astream_events"])
async def test_the_summary_stays_out_of_streams(way, gpt, provider):
    memory = fill(CompactMemory(max_tokens=2000, summarizer=summarizer(gpt)), 10)
    assert not provider.requests
    provider.script("SUMMARY", "ANSWER")
    agent, request = agent_with(gpt, memory), says("A long request. " * 100)
    if way == "stream":
        seen = list(agent.stream(request, stream_mode="messages"))
    elif way == "astream":
        seen = [each async for each in agent.astream(request, stream_mode="messages")]
    else:
        events = agent.astream_events(request, version="v2")
        seen = [each async for each in events if each["event"].endswith("_stream")]
    assert "SUMMARY" in sent(provider)[0]
    assert "ANS" in str(seen)
    assert "SUM" not in str(seen)


def test_a_summarizer_needs_a_model():
    with pytest.raises(InputError, match="LangChain model, not str"):
        summarizer("gpt-4o")
