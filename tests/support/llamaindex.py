"""What the tests of the LlamaIndex adapter share."""

import asyncio
from base64 import b64decode

import pytest
from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    ContextChatEngine,
    SimpleChatEngine,
)
from llama_index.core.llms import ChatMessage
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.workflow.errors import WorkflowCancelledByUser
from llama_index.llms.openai import OpenAI

from turnkeep import BufferMemory, CompactMemory, TurnMemory, WindowMemory

MEMORIES = [BufferMemory, WindowMemory, TurnMemory, CompactMemory]
PNG_BASE64 = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PNG = b64decode(PNG_BASE64)


def model():
    """The real client. Call it inside a test that has the `provider` fixture."""
    return OpenAI(model="gpt-4o", max_retries=0)


def user(text, **kwargs):
    return ChatMessage(role="user", content=text, additional_kwargs=kwargs)


def assistant(text):
    return ChatMessage(role="assistant", content=text)


# In the middle of more details like it than a digest has room for.
_THINGS = ["red rake", "old hose", "seed tin", "twine ball", "long hoe", "brass bell", "glass jar"]
_PLACES = ["oak bench", "stone trough", "ivy arch", "pear tree", "coal bunker", "iron gate"]
_DETAILS = [f"the {thing} is under the {place}" for thing in _THINGS for place in _PLACES]
_DETAILS[21] = "the spare key is under the heron statue"
BURIED_FACT = assistant(
    " ".join(f"Shelf {n} of the shed is full, so {each}." for n, each in enumerate(_DETAILS))
)


def chat(turns, start=0):
    """Two messages a turn, about 50 tokens together."""
    return [
        message
        for n in range(start, start + turns)
        for message in (
            user(f"Question {n}: could you tell me a little more about how the garden is doing?"),
            assistant(f"Answer {n}: the beans are climbing well and the roses need some water."),
        )
    ]


def said(messages):
    return [(message.role.value, message.content or "") for message in messages]


def stored_bytes(store):
    """Everything that a store holds."""
    return b"".join(record for key in store.keys() for record in store.read(key).records)  # noqa: SIM118


def weather(city: str) -> str:
    """The weather in a city."""
    return f"{city}: -3"


class Handbook(BaseRetriever):
    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=TextNode(text="Roses like sun."), score=1)]


ENGINES = {
    "simple": lambda **given: SimpleChatEngine.from_defaults(llm=model(), **given),
    "context": lambda **given: ContextChatEngine.from_defaults(Handbook(), llm=model(), **given),
    "condense": lambda **given: CondensePlusContextChatEngine.from_defaults(
        Handbook(), llm=model(), **given
    ),
}


async def ask(engine, way, question):
    response = getattr(engine, way)(question)
    if way.startswith("a"):
        response = await response
    if way == "stream_chat":
        return "".join(response.response_gen)
    if way == "astream_chat":
        return "".join([piece async for piece in response.async_response_gen()])
    return response.response


async def cancel(run, once):
    """Cancel an agent's run as soon as the event `once` is set."""
    await asyncio.wait_for(once.wait(), 30)
    await run.cancel_run()
    with pytest.raises(WorkflowCancelledByUser):
        await run
