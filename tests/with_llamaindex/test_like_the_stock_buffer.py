"""Random conversations, each held once by LlamaIndex's own memory and once by turnkeep's."""

import asyncio
import json
import os
import random
from itertools import permutations

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer, Memory

from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
from llama_index_turnkeep import TurnkeepFunctionAgent, TurnkeepMemory
from tests.support.llamaindex import ENGINES, ask, cancel, model, said, user, weather
from tests.support.provider import Reply

SEEDS = range(int(os.environ.get("TURNKEEP_SEEDS", "1")))
STEPS = 10
CHANGES = ["none", "none", "edit", "regenerate", "remove", "fork", "interrupt"]
CALLERS = ["agent", "workflow", *ENGINES]


class Conversation:
    """The same seed makes the same moves, whichever buffer holds the messages."""

    def __init__(self, provider, caller, buffer, seed, agent_class=FunctionAgent):
        self.provider, self.caller, self.buffer = provider, caller, buffer
        self.random, self.agent_class = random.Random(seed), agent_class
        self.histories, self.requests = [], []
        self.new_messages = 0
        self.waiting = asyncio.Event()
        self.llm = model()

    async def play(self):
        for step in range(STEPS):
            first_request = len(self.provider.requests)
            await self.step(step)
            self.requests.append([b["messages"] for b in self.provider.requests[first_request:]])
            self.histories.append(list(self.buffer.get_all()))
        return self

    async def step(self, step):
        history = list(self.buffer.get_all())
        asked = [at for at, message in enumerate(history) if message.role == "user"]
        change = self.random.choice(CHANGES) if asked else "none"
        request = f"Request {step}: " + "tell me about the garden. " * self.random.randint(1, 9)
        if change == "edit":
            history = history[: self.random.choice(asked)]
        elif change == "regenerate":
            history, request = history[: asked[-1]], history[asked[-1]].content
        elif change == "remove":
            turn = self.random.randrange(len(asked))
            del history[asked[turn] : [*asked, None][turn + 1]]
        elif change == "fork":
            history = list(self.random.choice(self.histories))
        if not history:
            self.buffer.set([])  # an agent passes over an empty chat_history
        before = len(history)
        await self.turn(step, request, history, is_interrupted=change == "interrupt")
        self.new_messages += len(self.buffer.get_all()) - before

    async def turn(self, step, request, history, is_interrupted):
        if self.caller in ENGINES and is_interrupted:
            self.buffer.put(user(request))  # all that a broken stream leaves
        elif self.caller in ENGINES:
            engine = ENGINES[self.caller](memory=self.buffer)
            self.buffer.set(history)
            condenses = self.caller == "condense" and history
            self.provider.script(*([request] if condenses else []), f"Answer {step}")
            await ask(engine, self.random.choice(["chat", "achat", "astream_chat"]), request)
        else:
            await self.run_agent(step, request, history, is_interrupted)

    async def run_agent(self, step, request, history, is_interrupted):
        async def wait() -> str:
            """Never ends."""
            self.waiting.set()
            return await asyncio.Future()

        def calls(number, name, **arguments):
            made = {"id": f"call_{step}_{number}", "name": name, "arguments": json.dumps(arguments)}
            return Reply(calls=[made])

        def agent(name):
            tools = [weather, wait]
            return self.agent_class(name=name, description=name, llm=self.llm, tools=tools)

        runner, rounds = agent("desk"), range(self.random.randint(0, 2))
        replies = [calls(number, "weather", city=f"Town {step}.{number}") for number in rounds]
        if self.caller == "workflow":
            runner = AgentWorkflow([runner, agent("expert")], root_agent="desk")
            replies[1:1] = [calls("h", "handoff", to_agent="expert", reason=f"Step {step}")]
        # Only turnkeep's agent keeps a call that was cut off, which the stock buffer can't match.
        is_interrupted = is_interrupted and self.agent_class is FunctionAgent
        self.provider.script(*replies, calls("w", "wait") if is_interrupted else f"Answer {step}")
        run = runner.run(user_msg=request, chat_history=history, memory=self.buffer)
        await (cancel(run, once=self.waiting) if is_interrupted else run)
        self.waiting.clear()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("caller", CALLERS)
async def test_the_model_gets_the_same_or_a_view_of_the_same_branch(provider, caller, seed):
    async def play(kind, limit=100_000):
        memory = kind.from_defaults(token_limit=limit)
        return await Conversation(provider, caller, memory, f"{caller} {seed}").play()

    theirs = await play(Memory)
    whole, folded = list(permutations([TurnkeepMemory, Buffer]))[(CALLERS.index(caller) + seed) % 2]
    same, compacted = await play(whole), await play(folded, 200)
    for ours in (same, compacted):
        assert list(map(said, ours.histories)) == list(map(said, theirs.histories))
        assert ours.buffer.memory.stats().messages == theirs.new_messages
    assert same.requests == theirs.requests
    assert compacted.buffer.memory.stats().folds
    for got, expected in zip(map(str, compacted.requests), map(str, theirs.requests), strict=True):
        assert all(f"Request {n}:" in expected for n in range(STEPS) if f"Request {n}:" in got)


@pytest.mark.parametrize(
    ("caller", "stock", "own"),
    [("agent", ChatMemoryBuffer, Buffer), ("workflow", Memory, TurnkeepMemory)],
)
async def test_turnkeeps_agent_sends_the_same_through_either_memory(provider, caller, stock, own):
    memories = [kind.from_defaults(token_limit=100_000) for kind in (stock, own)]
    theirs, ours = [
        await Conversation(provider, caller, memory, caller, TurnkeepFunctionAgent).play()
        for memory in memories
    ]
    assert ours.requests == theirs.requests
    assert ours.buffer.memory.stats().messages == theirs.new_messages
