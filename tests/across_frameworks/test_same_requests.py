"""Random conversations in the Agents SDK and Pydantic AI, with turnkeep and with their own history.

Both use OpenAI's client. Set TURNKEEP_SEEDS to try more than every run of the tests does.
"""

import json
import os
import random

import pytest

pytest.importorskip("agents")
pytest.importorskip("pydantic_ai")

import agents
import pydantic_ai
from openai import AsyncOpenAI

from openai_agents_turnkeep import TurnkeepSession
from pydantic_ai_turnkeep import TurnkeepCapability
from tests.support.differential import said, words_in
from tests.support.provider import Reply
from turnkeep import CompactMemory

SEEDS = range(int(os.environ.get("TURNKEEP_SEEDS", "1")))
STEPS = 12


def look_up(word: str) -> str:
    """Looks a word up."""
    return said(f"{word}found")


class AgentsSdk:
    """Its session holds the history, and an edit pops items."""

    moves = ("edit", "regenerate")

    def __init__(self, memory):
        self.session = TurnkeepSession(memory) if memory else agents.SQLiteSession("own")
        model = agents.OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI())
        self.agent = agents.Agent("Clerk", model=model, tools=[agents.function_tool(look_up)])

    async def ask(self, earlier, request, streams):
        kept = [item for turn in earlier for item in turn]
        for _ in (await self.session.get_items())[len(kept) :]:
            await self.session.pop_item()
        options = {"session": self.session, "run_config": agents.RunConfig(tracing_disabled=True)}
        if streams:
            result = agents.Runner.run_streamed(self.agent, request, **options)
            [_ async for _ in result.stream_events()]
        else:
            result = await agents.Runner.run(self.agent, request, **options)
        return result.to_input_list()[len(kept) :]


class PydanticAi:
    """The application holds the history, and passes it."""

    moves = ("edit", "regenerate", "remove", "fork")

    def __init__(self, memory):
        self.memory, own = memory, [TurnkeepCapability(memory)] if memory else []
        self.agent = pydantic_ai.Agent("openai-chat:gpt-4o", tools=[look_up], capabilities=own)

    def history(self, earlier):
        return [message for turn in earlier for message in turn]

    async def ask(self, earlier, request, streams):
        history = self.history(earlier)
        if not streams:
            return (await self.agent.run(request, message_history=history)).new_messages()
        async with self.agent.run_stream(request, message_history=history) as result:
            await result.get_output()
        return result.new_messages()


class PydanticAiAlone(PydanticAi):
    """With a memory, the application passes no history, and an edit rewinds."""

    moves = ("edit", "regenerate")

    def history(self, earlier):
        if not self.memory:
            return super().history(earlier)
        requests = [item for item in self.memory.history(1000) if item.message.role == "user"]
        if dropped := requests[len(earlier) :]:
            self.memory.rewind(dropped[0].ref)
        return None


async def play(provider, application, seed):
    """The messages of each request. The first turn always stays."""
    chance, turns, ends, request = random.Random(seed), [], [], ""
    provider.requests.clear()
    for step in range(STEPS):
        move = chance.choice(["none"] * 4 + [*application.moves]) if len(turns) > 1 else "none"
        if move == "fork":
            turns = list(chance.choice(ends))
        elif move == "regenerate":
            del turns[-1]
        elif move != "none":
            at = chance.randrange(1, len(turns))
            del turns[at : at + 1 if move == "remove" else None]
        request = request if move == "regenerate" else said(f"w{step}ask")
        for word in (f"w{step}{letter}" for letter in "ab"[: chance.randint(0, 2)]):
            asks = {"id": word, "name": "look_up", "arguments": json.dumps({"word": word})}
            provider.script(Reply(calls=[asks]))
        provider.script(said(f"w{step}answer"))
        turns.append(await application.ask(turns, request, streams=chance.random() < 0.5))
        ends.append(list(turns))
    return [body["messages"] for body in provider.requests]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("application", [AgentsSdk, PydanticAi, PydanticAiAlone])
async def test_the_model_gets_the_same_or_a_view_of_just_that(provider, application, seed):
    seed = f"{application.__name__} {seed}"
    large, small = CompactMemory(), CompactMemory(max_tokens=600)
    expected = await play(provider, application(None), seed)
    assert await play(provider, application(large), seed) == expected
    for got, whole in zip(await play(provider, application(small), seed), expected, strict=True):
        assert words_in(str(whole[-1])) <= words_in(str(got)) <= words_in(str(whole))
    assert small.stats().folds and not large.stats().folds
    # Each model call has one request or result before it, and one reply.
    assert len(small.transcript()) == len(large.transcript()) == 2 * len(expected)
