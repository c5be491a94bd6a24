import os

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

from turnkeep import BufferMemory, CompactMemory, TurnMemory, WindowMemory


@pytest.fixture(autouse=True)
def no_default_store(monkeypatch):
    monkeypatch.delenv("TURNKEEP_STORE", raising=False)


@pytest.fixture
def gpt(provider):
    return ChatOpenAI(model="gpt-4o")


@pytest.fixture
def claude(provider):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    return ChatAnthropic(model="claude-sonnet-4-5", max_tokens=2048, thinking=thinking)


@pytest.fixture(params=["gpt", "claude"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[BufferMemory, WindowMemory, TurnMemory, CompactMemory])
def kind(request):
    return request.param


@pytest.fixture
def session():
    """An id that no other test has in the process's store."""
    return os.urandom(6).hex()


@pytest.fixture(params=["invoke", "ainvoke", "stream", "astream"])
def run(request):
    """Runs a chain or an agent to its end, in each of LangChain's four ways."""

    async def run(runnable, value, config=None):
        # Only in this mode does an agent stream from the provider.
        options = {"stream_mode": "messages"} if hasattr(runnable, "get_state") else {}
        if request.param == "invoke":
            runnable.invoke(value, config)
        elif request.param == "ainvoke":
            await runnable.ainvoke(value, config)
        elif request.param == "stream":
            list(runnable.stream(value, config, **options))
        else:
            [_ async for _ in runnable.astream(value, config, **options)]

    return run
