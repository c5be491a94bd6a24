"""Long tool loops through real clients. The provider fails a test for any request it refuses."""

import itertools
import json
import os
from functools import partial

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_turnkeep import TurnkeepMiddleware
from tests.support.chat import count
from tests.support.clients import CLIENTS, EARLIER, NEWER, chat_anthropic
from tests.support.langchain_agents import says, thread
from tests.support.provider import Reply, call
from turnkeep import BufferMemory, CompactMemory, TurnMemory, WindowMemory
from turnkeep.integration import MemoryTools

SMALL = {
    "buffer": partial(BufferMemory, pairs=2),
    "window": partial(WindowMemory, pairs=1),
    "turns": partial(TurnMemory, turns=3),
    "compact": partial(CompactMemory, max_tokens=3000),
}
STEPS = 3


def page_text(page):
    return " ".join(f"Entry {page}-{n} is settled." for n in range(30))


def read(page: int) -> str:
    """One page of the ledger."""
    return page_text(page)


def script_turn(provider, turn, client="", *, thinks_at_each_step=True):
    searches = "llamaindex" not in client  # whose client drops the blocks of a provider's tool
    for step in range(STEPS):
        thinks = thinks_at_each_step or step == 0
        reply = Reply(
            text=f"Reading page {step} of ledger {turn}.",
            calls=[call("read", page=10 * turn + step)],
            thinking=f"Page {step} of ledger {turn} comes next." if thinks else "",
            searched=f"Rates for ledger {turn}" if step == 1 and searches else "",
        )
        provider.script(reply)
    provider.script(Reply(f"Ledger {turn} balances.", thinking=f"Ledger {turn} adds up."))


def opener(kind):
    return partial(SMALL[kind], os.urandom(6).hex())


# What a client does with a break does not depend on the memory, so the other three get one each.
@pytest.mark.parametrize(
    ("client", "kind"),
    [
        *((client, "compact") for client in CLIENTS),
        ("langchain-claude-newer", "window"),
        ("langchain-responses-chained", "turns"),
        ("llamaindex-claude-earlier", "buffer"),
    ],
)
def test_no_request_is_refused_and_each_result_is_read(provider, client, kind):
    open_memory, turns = opener(kind), 8 if kind == "compact" else 4

    def read(page: int) -> str:
        """One page of the ledger."""
        if page == 51:
            assert "Entry 0-1" in MemoryTools(open_memory()).expand_memory(
                first_result(open_memory)
            )
        return page_text(page)

    for turn in range(turns):
        script_turn(provider, turn, client, thinks_at_each_step=turn % 2 == 0)
        CLIENTS[client](open_memory, read, f"Audit ledger {turn}. Was entry 1-7 settled?")

    sent = [json.dumps(request) for request in provider.requests]
    assert len(sent) == turns * (STEPS + 1)
    for turn in range(turns):
        for step in range(STEPS):
            assert page_text(10 * turn + step) in sent[turn * (STEPS + 1) + step + 1]
    assert len(open_memory().transcript()) == turns * (2 * STEPS + 2)
    assert "Reading page 2 of ledger 1" not in [each.text for each in open_memory().view()]
    if kind == "compact":
        assert open_memory().stats().folds >= 2
        assert any("earlier passages" in request for request in sent)


def first_result(open_memory):
    return next(item.ref for item in open_memory().history(1000) if item.message.role == "tool")


@pytest.mark.parametrize("client", [name for name in CLIENTS if "claude" in name or "anth" in name])
def test_claude_keeps_all_its_thinking_while_nothing_is_cut(provider, client):
    open_memory = partial(CompactMemory, os.urandom(6).hex())
    for turn in range(2):
        script_turn(provider, turn, client)
        CLIENTS[client](open_memory, read, f"Audit ledger {turn}.")
    last = json.dumps(provider.requests[-1])
    assert "Ledger 0 adds up." in last
    assert last.count("comes next") == 2 * STEPS


@pytest.mark.parametrize(
    "client",
    ["anthropic-newer", "anthropic-earlier", "anthropic-earlier-unnamed", "langchain-claude-newer"],
)
def test_a_request_repeats_the_last_one_except_after_a_fold(provider, client):
    # An adapter that knows the model counts its tokens, which are more.
    open_memory = partial(opener("compact"), max_tokens=5000 if "langchain" in client else 3000)
    for turn in range(10):
        script_turn(provider, turn)
        CLIENTS[client](open_memory, read, f"Audit ledger {turn}.")
    sent = [request["messages"] for request in provider.requests]
    changes = sum(now[: len(last)] != last for last, now in itertools.pairwise(sent))
    assert 2 <= changes <= open_memory().stats().folds
    assert sum("comes next" in json.dumps(messages) for messages in sent) > len(sent) / 3


def test_a_chain_of_responses_goes_on_between_folds_and_ends_at_each(provider):
    provider.count_tokens, open_memory = count, opener("compact")
    for turn in range(10):
        script_turn(provider, turn)
        CLIENTS["langchain-responses-chained"](open_memory, read, f"Audit ledger {turn}.")
    begun = sum("previous_response_id" not in request for request in provider.requests)
    assert 3 <= begun <= 1 + open_memory().stats().folds
    assert max(provider.input_tokens) <= 3000


@pytest.mark.parametrize("model", [NEWER, EARLIER])
def test_a_run_that_dies_at_every_call_is_resumed_by_another_worker(provider, model):
    open_memory, saver, tried = opener("compact"), InMemorySaver(), set()

    @tool
    def read(page: int) -> str:
        """One page of the ledger."""
        if page not in tried:
            tried.add(page)
            raise ConnectionError
        return page_text(page)

    def work(request):
        middleware = [TurnkeepMiddleware(lambda run: open_memory())]
        model_client = chat_anthropic(model)()
        agent = create_agent(model_client, [read], middleware=middleware, checkpointer=saver)
        return agent.invoke(request, thread())["messages"][-1].text

    for turn in range(5):
        script_turn(provider, turn)
        request = says(f"Audit ledger {turn}.")
        for _ in range(STEPS):
            with pytest.raises(ConnectionError):
                work(request)
            request = None
        assert work(None) == f"Ledger {turn} balances."
    assert open_memory().stats().folds >= 2
