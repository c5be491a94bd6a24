"""What the tests of the LlamaIndex adapter share."""

from base64 import b64decode

from llama_index.core.llms import ChatMessage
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
