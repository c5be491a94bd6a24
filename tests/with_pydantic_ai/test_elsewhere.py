"""A conversation goes from Pydantic AI to other frameworks and to `turnkeep replay`, and back."""

import json

import pytest

pytest.importorskip("pydantic_ai")
pytest.importorskip("agents")

import agents
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai import BinaryContent
from pydantic_ai.messages import ModelMessagesTypeAdapter

from langchain_turnkeep import TurnkeepMiddleware
from llama_index_turnkeep import TurnkeepFunctionAgent, TurnkeepMemory
from openai_agents_turnkeep import TurnkeepSession
from pydantic_ai_turnkeep import history
from tests.support import llamaindex
from tests.support.provider import Reply, call
from tests.with_pydantic_ai.test_capability import (
    CLAUDE,
    PICTURE,
    RESPONSES,
    Chat,
    dumped,
    said,
    sent,
    structured_with_retries,
    using_tools,
)
from turnkeep import CompactMemory, InputError
from turnkeep.cli import turnkeep
from turnkeep.formats import from_anthropic, from_pydantic_ai, to_pydantic_ai


def locate(order: str) -> str:
    """Tells where an order is."""
    return f"{order} is in Narvik"


async def in_pydantic_ai(memory, request, model=CLAUDE, **options):
    await Chat(memory, model).agent(tools=[locate]).run(request, **options)


async def in_pydantic_ai_with_responses(memory, request):
    await in_pydantic_ai(memory, request, RESPONSES)


async def in_pydantic_ai_with_history(memory, request):
    await in_pydantic_ai(memory, request, message_history=history(memory))


async def in_the_agents_sdk(memory, request):
    session, model = TurnkeepSession(memory), agents.OpenAIResponsesModel("gpt-4o", AsyncOpenAI())
    agent = agents.Agent("Clerk", model=model, tools=[agents.function_tool(locate)])
    config = agents.RunConfig(call_model_input_filter=session.input_filter, tracing_disabled=True)
    await agents.Runner.run(agent, request, session=session, run_config=config)


async def in_langchain(memory, request):
    middleware = [TurnkeepMiddleware(lambda run: memory, tools=False)]
    agent = create_agent(ChatOpenAI(model="gpt-4o"), [locate], middleware=middleware)
    await agent.ainvoke({"messages": request}, {"configurable": {"thread_id": "t"}})


async def in_llamaindex(memory, request):
    agent = TurnkeepFunctionAgent(llm=llamaindex.model(), tools=[locate])
    await agent.run(request, memory=TurnkeepMemory(memory))


async def test_a_session_goes_on_in_each_framework_with_its_tool_calls(provider):
    memory = CompactMemory(max_tokens=50_000)
    turns = [
        *(in_pydantic_ai, in_the_agents_sdk, in_pydantic_ai_with_responses, in_langchain),
        *(in_the_agents_sdk, in_langchain, in_pydantic_ai, in_pydantic_ai_with_history),
        *(in_pydantic_ai_with_history, in_the_agents_sdk, in_llamaindex, in_pydantic_ai),
        *(in_llamaindex, in_the_agents_sdk),
    ]
    for number, take in enumerate(turns):
        provider.script(Reply(calls=[call("locate", order=f"o{number}")], thinking="Look."))
        provider.script(f"Answer {number}")
        await take(memory, f"Question {number}.")
        for earlier in range(number + 1):
            assert sent(provider).count(f"Question {earlier}.") == 1, take
            assert sent(provider).count(f"o{earlier} is in Narvik") == 1, take
        assert len(memory.transcript()) == len(said(memory)) == 4 * (number + 1), take


def test_another_formats_files_arrive():
    source = {"type": "base64", "media_type": "image/png", "data": PICTURE.base64}
    blocks = [
        {"type": "image", "source": source},
        {"type": "document", "source": {"type": "url", "url": "https://example.com/terms"}},
    ]
    data = to_pydantic_ai(from_anthropic([{"role": "user", "content": blocks}]))
    image, document = ModelMessagesTypeAdapter.validate_python(data)[0].parts[0].content
    assert isinstance(image, BinaryContent)
    assert image.data == PICTURE.data
    assert (document.kind, document.url) == ("document-url", "https://example.com/terms")


@pytest.mark.parametrize("story", [using_tools, structured_with_retries])
async def test_replay_reads_saved_messages(provider, tmp_path, story):
    chat, saved, store = Chat(), tmp_path / "messages.json", tmp_path / "chat.db"
    await story(provider, chat)
    saved.write_bytes(ModelMessagesTypeAdapter.dump_json(chat.messages, by_alias=True))
    arguments = ["replay", str(saved), "--store", str(store), "--session", "moved"]
    turnkeep.main(arguments, standalone_mode=False)
    assert dumped(history(CompactMemory("moved", store=store))) == json.loads(saved.read_text())


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "parts": [{"text": "Hello"}]},
        {"kind": "request", "parts": ["Hello"]},
        {"kind": "request", "parts": [{"part_kind": "user-prompt"}]},
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": [7]}]},
        {"kind": "request", "parts": [{"part_kind": "tool-return", "content": "7"}]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": 7}]},
    ],
)
def test_a_malformed_message_is_refused(message):
    with pytest.raises(InputError, match="message 1: "):
        from_pydantic_ai([message])
