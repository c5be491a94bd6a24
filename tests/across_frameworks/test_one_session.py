"""A session that one framework wrote goes on in the other, through the real clients.

The provider refuses any field that it does not know, so a leak fails the test.
"""

import json

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import (
    CacheControl,
    CachePoint,
    ChatMessage,
    CitableBlock,
    DocumentBlock,
    ImageBlock,
    TextBlock,
    ThinkingBlock,
    ToolCallBlock,
)

from langchain_turnkeep import TurnkeepChatMessageHistory, TurnkeepMiddleware
from llama_index_turnkeep import TurnkeepChatMemoryBuffer
from tests.support.llamaindex import MEMORIES, PNG, PNG_BASE64, chat, model, user, weather
from tests.support.provider import Reply, call
from tests.support.provider_rules import blocks_of
from turnkeep import BufferMemory, CompactMemory

PHOTO = "https://example.com/fjord.jpg"
INLINE = f"data:image/png;base64,{PNG_BASE64}"
PRIVATE = "for-one-framework-only"
CLIENTS = {
    "openai": lambda: ChatOpenAI(model="gpt-4o"),
    "anthropic": lambda: ChatAnthropic(model="claude-sonnet-4-5"),
}

either_client = pytest.mark.parametrize("client", CLIENTS)
every_memory = pytest.mark.parametrize("kind", MEMORIES)


async def in_langchain(memory, client, request):
    middleware = TurnkeepMiddleware(lambda run: memory)
    agent = create_agent(CLIENTS[client](), [weather], middleware=[middleware])
    await agent.ainvoke({"messages": [request]}, {"configurable": {"thread_id": "s"}})


async def in_llamaindex(memory, request):
    agent = FunctionAgent(llm=model(), tools=[weather])
    await agent.run(request, memory=TurnkeepChatMemoryBuffer(memory=memory))


def sent(provider):
    """The images, calls and results of the last request, in either provider's spelling."""
    images, calls, results = [], [], []
    for message in provider.messages():
        for each in message.get("tool_calls", []):
            function = each["function"]
            calls.append((each["id"], function["name"], json.loads(function["arguments"])))
        if message["role"] == "tool":
            results.append((message["tool_call_id"], blocks_of(message["content"])[0]["text"]))
        for block in blocks_of(message["content"]):
            match block:
                case {"image_url": {"url": url}} | {"source": {"url": url}}:
                    images.append(url)
                case {"type": "image", "source": {"media_type": kind, "data": data}}:
                    images.append(f"data:{kind};base64,{data}")
                case {"type": "tool_use"}:
                    calls.append((block["id"], block["name"], block["input"]))
                case {"type": "tool_result"}:
                    results.append((block["tool_use_id"], blocks_of(block["content"])[0]["text"]))
    return images, calls, results


def script_two_calls(provider):
    """Returns the calls and results that later requests must hold."""
    calls = {city: call("weather", city=city) for city in ("Oslo", "東京")}
    provider.script(Reply(calls=list(calls.values()), thinking=PRIVATE), "Cold in both.")
    return (
        [(each["id"], "weather", {"city": city}) for city, each in calls.items()],
        sorted((each["id"], weather(city)) for city, each in calls.items()),
    )


@every_memory
@either_client
async def test_llamaindex_continues_what_langchain_wrote(provider, client, kind, sqlite_url):
    calls, results = script_two_calls(provider)
    content = [
        {"type": "text", "text": "Weather here?"},
        {"type": "image", "base64": PNG_BASE64, "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": PHOTO}},
    ]
    request = HumanMessage(content, id=PRIVATE, additional_kwargs={"trace": PRIVATE})
    await in_langchain(kind("s", store=sqlite_url), client, request)
    await in_llamaindex(kind("s", store=sqlite_url), "Sure?")
    images, sent_calls, sent_results = sent(provider)
    assert (images, sent_calls, sorted(sent_results)) == ([INLINE, PHOTO], calls, results)
    assert provider.said()[-2:] == [("assistant", "Cold in both."), ("user", "Sure?")]
    assert PRIVATE not in json.dumps(provider.requests[-1])


@every_memory
@either_client
async def test_langchain_continues_what_llamaindex_wrote(provider, client, kind, tmp_path):
    calls, results = script_two_calls(provider)
    store, upload = tmp_path / "chat.db", tmp_path / "upload.png"
    upload.write_bytes(PNG)
    pictures = [ImageBlock(image=PNG), ImageBlock(url=PHOTO), ImageBlock(path=upload)]
    request = ChatMessage(
        blocks=[TextBlock(text="Weather here?"), *pictures], additional_kwargs={"trace": PRIVATE}
    )
    await in_llamaindex(kind("s", store=store), request)
    upload.unlink()
    await in_langchain(kind("s", store=store), client, HumanMessage("Sure?"))
    images, sent_calls, sent_results = sent(provider)
    assert (images, sent_calls, sorted(sent_results)) == ([INLINE, PHOTO, INLINE], calls, results)
    assert provider.said()[-2:] == [("assistant", "Cold in both."), ("user", "Sure?")]
    assert PRIVATE not in json.dumps(provider.requests[-1])


@either_client
async def test_they_take_turns_across_folds(provider, client, sqlite_url):
    def memory():
        return CompactMemory("s", store=sqlite_url, max_tokens=1200)

    for n in range(3):
        TurnkeepChatMemoryBuffer(memory=memory()).put_messages(chat(15, start=15 * n))
        script_two_calls(provider)
        await in_langchain(memory(), client, HumanMessage(f"From LangChain {n}"))
        script_two_calls(provider)
        await in_llamaindex(memory(), f"From LlamaIndex {n}")
    stats = memory().stats()
    assert stats.folds > 1 and stats.messages == 3 * (30 + 5 + 5)
    assert "[Quoted record" in provider.said(-3)[0][1]
    assert "[Quoted record" in provider.said()[0][1]


async def test_langchains_artifacts_and_metadata_stay_out_of_llamaindex(provider):
    memory, asked = BufferMemory(), {"id": "a", "name": "weather", "args": {}}
    own = {"additional_kwargs": {"x": PRIVATE}, "response_metadata": {"x": PRIVATE}, "id": PRIVATE}
    messages = [
        HumanMessage("Weather?"),
        AIMessage([{"type": "reasoning", "reasoning": PRIVATE}], tool_calls=[asked], **own),
        ToolMessage("Down", tool_call_id="a", artifact=PRIVATE, status="error", name="weather"),
        AIMessage([{"type": "server_tool_use", "input": PRIVATE}]),
    ]
    TurnkeepChatMessageHistory(memory).add_messages(messages)
    await in_llamaindex(memory, "Again?")
    assert sent(provider) == ([], [("a", "weather", {})], [("a", "Down")])
    assert PRIVATE not in repr(TurnkeepChatMemoryBuffer(memory=memory).get_all())
    assert TurnkeepChatMessageHistory(memory).messages[:4] == messages


@either_client
async def test_llamaindexs_own_blocks_stay_out_of_langchain(provider, client):
    pdf = DocumentBlock(data=b"%PDF-1.4 \xff", title="a.pdf", document_mimetype="application/pdf")
    thought = ThinkingBlock(content=PRIVATE, additional_information={"signature": PRIVATE})
    cache = CachePoint(cache_control=CacheControl(type=PRIVATE))
    messages = [
        ChatMessage(blocks=[TextBlock(text="Read it"), pdf, cache]),
        ChatMessage(
            role="assistant",
            blocks=[thought, ToolCallBlock(tool_call_id="a", tool_name="weather")],
            additional_kwargs={"usage": PRIVATE},
        ),
        ChatMessage(
            role="tool",
            blocks=[CitableBlock(title=PRIVATE, source=PRIVATE, content="Cold")],
            additional_kwargs={"tool_call_id": "a"},
        ),
        ChatMessage(role="model", content="It is cold."),
    ]
    buffer = TurnkeepChatMemoryBuffer(memory=BufferMemory())
    buffer.put_messages(messages)
    await in_langchain(buffer.memory, client, HumanMessage("Again?"))
    assert sent(provider) == ([], [("a", "weather", {})], [("a", "Cold")])
    assert pdf.data.decode() in (body := json.dumps(provider.requests[-1]))
    assert PRIVATE not in body
    assert buffer.get_all()[:5] == [*messages, user("Again?")]


async def test_llamaindex_continues_what_plain_python_wrote(provider):
    content = [
        {"type": "input_audio", "input_audio": {"data": "//sA", "format": "mp3"}},
        {
            "type": "file",
            "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERi0x"},
        },
        {"type": "image_url", "image_url": {"url": INLINE}},
    ]
    out_of_reach = [
        {"type": "file", "file": {"file_id": "file-1"}},
        {"type": "image_url", "image_url": {"url": "cat.png"}},
    ]
    memory = BufferMemory()
    memory.add(
        {"role": "user", "content": content + out_of_reach},
        {"role": "assistant", "content": "Seen.", "reasoning_content": PRIVATE, "x": PRIVATE},
    )
    await in_llamaindex(memory, "Sure?")
    # Older versions send no media type for any inline document, their own included.
    if not DocumentBlock(data=b"JVBERi0x", document_mimetype="application/pdf")._guess_mimetype():
        content[1]["file"]["file_data"] = "data:None;base64,JVBERi0x"
    assert provider.messages()[:2] == [
        {
            "role": "user",
            "content": [
                *content,
                {"type": "text", "text": "[file file-1]"},
                {"type": "text", "text": "[image cat.png]"},
            ],
        },
        {"role": "assistant", "content": "Seen."},
    ]
