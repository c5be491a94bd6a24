"""The Agents SDK's runner and OpenAI's client, with turnkeep and with the SDK's own session."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("agents")

from agents import (
    Agent,
    GuardrailFunctionOutput,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
    RunState,
    Session,
    SessionSettings,
    SQLiteSession,
    function_tool,
    handoff,
    output_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.retry import ModelRetrySettings
from openai import AsyncOpenAI, InternalServerError
from pydantic import BaseModel

from openai_agents_turnkeep import TurnkeepSession, memory_tools, summarizer
from tests.support.provider import Failure, Reply, call
from turnkeep import BufferMemory, CompactMemory, InputError, TurnMemory, WindowMemory
from turnkeep.integration import count_tokens

LARGE = {
    "compact": lambda: CompactMemory(max_tokens=100_000),
    "buffer": lambda: BufferMemory(pairs=100),
    "window": lambda: WindowMemory(pairs=100),
    "turns": lambda: TurnMemory(turns=200),
}
FILLER = "The parcel left the depot on time, and nothing else needs saying. "
PICTURE = {"type": "input_image", "image_url": "https://example.com/a.png", "detail": "low"}


@function_tool
def track(order: str) -> str:
    """Tells where an order is."""
    return f"Order {order} is on its way. {FILLER * 12}"


@function_tool(needs_approval=True)
def refund(order: str) -> str:
    """Pays an order back."""
    return f"Refunded {order}."


@output_guardrail
def polite(context, agent, output):
    return GuardrailFunctionOutput(None, tripwire_triggered=output == "Go away.")


class Verdict(BaseModel):
    late: bool


def model(api=OpenAIResponsesModel):
    return api("gpt-4o", AsyncOpenAI())


def clerk(name="Clerk", api=OpenAIResponsesModel, **options):
    return Agent(name, model=model(api), **{"instructions": "Help.", "tools": [track]} | options)


def tracking(*orders, **fields):
    return Reply(calls=[call("track", order=order) for order in orders], **fields)


async def run(agent, request, session, mode="async", **config):
    options = {"session": session, "run_config": RunConfig(**config), "max_turns": 30}
    if mode == "sync":
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(Runner.run_sync, agent, request, **options).result()
    if mode == "async":
        return await Runner.run(agent, request, **options)
    result = Runner.run_streamed(agent, request, **options)
    async for _ in result.stream_events():
        pass
    return result


def renumbered(data):
    """The server numbers its ids, and the SDK makes a cache key of the session's id."""
    seen = {}
    text = re.sub(r'"prompt_cache_key": "[^"]*"', "", json.dumps(data, sort_keys=True))
    ids = r"\b(call_|fc_|msg_|rs_|ws_|chatcmpl-)\d+"
    return re.sub(ids, lambda found: seen.setdefault(found[0], f"{found[1]}{len(seen)}"), text)


def said(memory):
    return [(item.message.role, item.message.text) for item in memory.history(1000)]


def sent(provider, request=-1):
    return json.dumps(provider.requests[request]["input"])


async def chat_with_tools(provider, session, mode, api=OpenAIResponsesModel):
    agent = clerk(api=api)
    provider.script(
        tracking("A", "B", text="Looking.", thinking="Two orders."),
        tracking("C"),
        Reply("All on their way.", thinking="Done.", searched="strikes"),
    )
    await run(agent, "Where are A and B?", session, mode)
    await run(agent, "yes", session, mode)
    await run(agent, "yes", session, mode)
    shown = [{"role": "user", "content": [{"type": "input_text", "text": "This?"}, PICTURE]}]
    return await run(agent, shown, session, mode)


async def chat_completions(provider, session, mode):
    return await chat_with_tools(provider, session, mode, OpenAIChatCompletionsModel)


async def handing_off(provider, session, mode, input_filter=None):
    billing = clerk("Billing", instructions="Bill.")
    agent = clerk(handoffs=[handoff(billing, input_filter=input_filter)])
    provider.script(tracking("A"), "Soon.", Reply(calls=[call("transfer_to_billing")]))
    provider.script(tracking("B"), "Paid.")
    await run(agent, "Where is A?", session, mode)
    await run(agent, "Is B paid?", session, mode)
    return await run(billing, "Thanks", session, mode)


async def handing_off_without_tools(provider, session, mode):
    return await handing_off(provider, session, mode, remove_all_tools)


async def handing_off_nested(provider, session, mode):
    agent = clerk(handoffs=[clerk("Billing")])
    provider.script(tracking("A"), Reply(calls=[call("transfer_to_billing")]), tracking("B"))
    await run(agent, "Is B paid?", session, mode, nest_handoff_history=True)
    return await run(agent, "Thanks", session, mode)


async def delegating(provider, session, mode):
    agent = clerk(tools=[clerk("Finder").as_tool("find", "Finds things.")])
    for _ in range(2):
        provider.script(Reply(calls=[call("find", input="Find A")]), tracking("A"), "Found.", "Ok.")
        result = await run(agent, "Where is A?", session, mode)
    return result


async def structured(provider, session, mode):
    provider.script(tracking("A"), '{"late": false}', '{"late": true}')
    await run(clerk(output_type=Verdict), "Is A late?", session, mode)
    return await run(clerk(output_type=Verdict), "And now?", session, mode)


async def retrying(provider, session, mode):
    settings = ModelRetrySettings(
        max_retries=1, backoff={"initial_delay": 0}, policy=lambda _: True
    )
    agent = clerk(model_settings=ModelSettings(retry=settings))
    provider.script(
        Failure(), Reply(calls=[call("track", wrong=1)]), Failure(), "Sorry.", Failure()
    )
    await run(agent, "Where is A?", session, mode)
    with pytest.raises(InternalServerError):
        await run(clerk(), "Again", session, mode)
    return await run(agent, "Again", session, mode)


async def approving(provider, session, mode):
    agent = clerk(tools=[track, refund])
    await run(agent, "Hello", session, mode)
    for decide in (RunState.approve, RunState.reject):
        calls = [call("refund", order="A"), call("track", order="A")]
        provider.script(Reply(calls=calls, thinking="Both."), tracking("B"), "Done.")
        paused = await run(agent, "Refund A", session, mode)
        state = await RunState.from_json(agent, paused.to_state().to_json())
        decide(state, *state.get_interruptions())
        if isinstance(session, TurnkeepSession):  # as in another process
            session = TurnkeepSession(session.memory)
        await run(agent, state, session, mode)
    return await run(agent, "Thanks", session, mode)


async def guarded(provider, session, mode):
    agent = clerk(tools=[track, refund], output_guardrails=[polite])
    provider.script(tracking("A"), "Go away.", Reply(calls=[call("refund", order="A")]))
    with pytest.raises(OutputGuardrailTripwireTriggered):
        await run(agent, "Where is A?", session, mode)
    state = (await run(agent, "Refund it", session, mode)).to_state()
    state.approve(*state.get_interruptions())
    return await run(agent, state, session, mode)


async def choosing_the_history(provider, session, mode):
    for request in ("One", "Two", "Three"):
        config = {"session_input_callback": lambda history, new: history[-1:] + new}
        result = await run(clerk(), request, session, mode, **config)
    return result


async def instructing(provider, session, mode):
    for rule in ("Never give refunds.", "Be terse.", None):
        said = [{"role": "developer", "content": rule}] if rule else []
        result = await run(clerk(), [*said, {"role": "user", "content": "Hi"}], session, mode)
    return result


STORIES = [
    instructing,
    guarded,
    choosing_the_history,
    chat_with_tools,
    chat_completions,
    handing_off,
    handing_off_without_tools,
    handing_off_nested,
    delegating,
    structured,
    retrying,
    approving,
]


@pytest.mark.parametrize(
    ("story", "mode", "kind"),
    [
        *((story, mode, "compact") for story in STORIES for mode in ("async", "stream")),
        *((chat_with_tools, "sync", kind) for kind in LARGE if kind != "compact"),
    ],
)
async def test_with_nothing_folded_it_is_like_the_sdks_own_session(provider, story, mode, kind):
    outcomes, memory = [], LARGE[kind]()
    for session in (SQLiteSession("own"), TurnkeepSession(memory)):
        provider.requests.clear()
        result = await story(provider, session, mode)
        outcome = [*provider.requests, result.to_input_list(), await session.get_items()]
        outcomes.append(renumbered(outcome).split("}, "))
    assert outcomes[1] == outcomes[0]
    assert len(memory.transcript()) == len(said(memory))


@pytest.mark.parametrize("mode", ["async", "stream"])
async def test_every_call_of_a_loop_fits_with_the_profile_and_recall(provider, mode):
    memory = CompactMemory(max_tokens=2000)
    provider.count_tokens = lambda text: count_tokens(memory, text)
    agent = clerk(instructions=FILLER * 30, tools=[track, *memory_tools(memory)])
    await run(agent, "Always answer in German.", TurnkeepSession(memory), mode)
    provider.script("Your locker has the code 4417, said the depot in Tromsø.")
    await run(agent, "Which locker?", TurnkeepSession(memory), mode)
    for turn in range(3):
        provider.script(*(tracking(f"{turn}-{n}", thinking="Next.") for n in range(8)), "Done.")
        await run(agent, f"Track batch {turn}", TurnkeepSession(memory), mode)
    result = await run(agent, "What code did the Tromsø depot give?", TurnkeepSession(memory), mode)

    assert memory.stats().folds > 1
    assert max(provider.input_tokens) <= 2000
    assert all("answer in German" in json.dumps(each["input"]) for each in provider.requests)
    assert "4417" in sent(provider)
    assert "[End of record]" in sent(provider)
    assert "[End of record]" not in json.dumps(result.to_input_list())
    assert result.to_input_list() == await TurnkeepSession(memory).get_items()
    assert len(memory.transcript()) == 2 * 3 + 3 * 18


@pytest.mark.parametrize("mode", ["async", "stream"])
async def test_a_small_memory_sends_only_its_view(provider, make_memory, mode):
    session = TurnkeepSession(make_memory())
    for turn in range(6):
        provider.script(tracking(f"o{turn}"), f"Answer {turn}")
        await run(clerk(), f"Question {turn}", session, mode)
    assert "Question 5" in sent(provider)
    assert len(provider.requests[-1]["input"]) < 16
    assert len(await session.get_items()) == 24


async def test_a_sub_agent_and_a_filtered_handoff_fit_too(provider):
    memory = CompactMemory(max_tokens=1200)
    provider.count_tokens = lambda text: count_tokens(memory, text)
    billing = handoff(clerk("Billing"), input_filter=remove_all_tools)
    agent = clerk(tools=[clerk("Finder").as_tool("find", "Finds.")], handoffs=[billing])
    loop = [tracking(str(number)) for number in range(9)]
    provider.script(Reply(calls=[call("find", input="Find all")]), *loop, "It is in Narvik.")
    provider.script(Reply(calls=[call("transfer_to_billing")]))
    provider.script(*(tracking(f"b{number}") for number in range(9)), "Paid.")
    await run(agent, "My secret plan", TurnkeepSession(memory))
    assert max(provider.input_tokens) <= 1200
    assert not any("secret" in sent(provider, at) for at in range(1, 11))
    assert not any("Narvik" in sent(provider, at) for at in range(12, 22))
    assert ("user", "Find all") not in said(memory)


@pytest.mark.parametrize("way", ["as_tool", "async", "stream"])
async def test_a_task_that_an_agent_wrote_stays_out_of_the_profile(provider, way):
    outer, inner = CompactMemory(), CompactMemory()

    @function_tool
    async def find(input: str) -> str:
        return (await run(clerk("Finder"), input, TurnkeepSession(inner), way)).final_output

    as_tool = clerk("Finder").as_tool("find", "Finds.", session=TurnkeepSession(inner))
    finder = as_tool if way == "as_tool" else find
    provider.script(Reply(calls=[call("find", input="Always answer in German.")]), "Ja.", "Ok.")
    await run(clerk(tools=[finder]), "Always answer in French.", TurnkeepSession(outer))
    assert said(inner) == [("user", "Always answer in German."), ("assistant", "Ja.")]
    assert not inner.profile()
    assert [item.text for item in outer.profile()] == ["Always answer in French."]


@pytest.mark.parametrize("mode", ["async", "stream"])
@pytest.mark.parametrize("guardrails", [[], [polite]])
async def test_a_run_that_is_resumed_gets_the_view(provider, guardrails, mode):
    memory = CompactMemory(max_tokens=900)
    agent = clerk(tools=[track, refund], output_guardrails=guardrails)
    memory.remember("The customer is called Ines.")
    provider.script(*(tracking(str(n)) for n in range(6)), Reply(calls=[call("refund", order="A")]))
    state = (await run(agent, "Refund what is late", TurnkeepSession(memory))).to_state()
    state.approve(*state.get_interruptions())
    await run(agent, state, TurnkeepSession(memory), mode)
    assert all(text in sent(provider) for text in ("Ines", "Refunded A.", "[End of record]"))
    assert "interrupted" not in sent(provider)


async def test_a_session_goes_on_after_a_cancelled_run_and_an_abandoned_approval(provider):
    started = asyncio.Event()

    @function_tool
    async def wait() -> str:
        started.set()
        await asyncio.Event().wait()

    session, agent = TurnkeepSession(CompactMemory()), clerk(tools=[track, wait, refund])
    provider.script(tracking("A"), Reply(calls=[call("wait")]))
    running = asyncio.create_task(run(agent, "One", session))
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    provider.script(Reply(calls=[call("refund", order="A")], thinking="Refund."))
    await run(agent, "Two", session)
    session.memory.remember("The customer is called Ines.")
    await run(agent, "Three", session, "stream")
    assert all(text in sent(provider) for text in ("One", "Order A is on its way", "Three", "Ines"))
    assert [text for role, text in said(session.memory) if role == "user"] == [
        "One",
        "Two",
        "Three",
    ]


@pytest.mark.parametrize("mode", ["async", "stream"])
async def test_the_model_gets_redacted_words_only_in_their_turn(provider, mode):
    memory = CompactMemory(redact=lambda text: re.sub(r"\d{4}", "####", text))
    provider.script(tracking("A"), "Ok.")
    await run(clerk(), "My PIN is 4417", TurnkeepSession(memory), mode)
    await run(clerk(), "Thanks", TurnkeepSession(memory), mode)
    assert ["is 4417" in sent(provider, at) for at in range(3)] == [True, True, False]
    assert len(memory.transcript()) == 6


async def test_a_reply_keeps_its_usage(provider):
    session = TurnkeepSession(CompactMemory())
    await run(clerk(), "Hello", session)
    fields = session.memory.transcript()[-1].extra["fields"]
    assert (fields["model"], fields["usage"]["input_tokens"]) == ("gpt-4o", 11)


async def test_it_is_a_session_that_a_history_moves_into(provider):
    old, session = SQLiteSession("old"), TurnkeepSession(CompactMemory())
    await chat_with_tools(provider, old, "async")
    await session.add_items(await old.get_items())
    assert isinstance(session, Session)
    for limit in (0, 1, 9, 13, 500):
        assert await session.get_items(limit) == await old.get_items(limit)
    while item := await old.pop_item():
        assert await session.pop_item() == item
        assert await session.get_items() == await old.get_items()
    assert await session.pop_item() is None
    await session.clear_session()
    assert not session.memory.transcript()


@pytest.mark.parametrize("mode", ["async", "stream"])
async def test_a_limit_on_items_bounds_what_is_read_and_not_the_view(provider, mode):
    session = TurnkeepSession(CompactMemory(), session_settings=SessionSettings(limit=2))
    for turn in range(3):
        provider.script(tracking(str(turn)), "Ok.")
        result = await run(clerk(), f"Question {turn}", session, mode)
    assert "Question 0" in sent(provider)
    assert "Question 1" not in json.dumps(result.to_input_list())


async def test_an_agent_uses_the_memory_tools(provider):
    memory = CompactMemory()
    memory.add({"role": "user", "content": "The locker is in Tromsø."})
    calls = [
        call("search_memory", query="locker"),
        call("remember", text="Uses lockers.", key=None),
    ]
    provider.script(Reply(calls=[*calls, call("expand_memory", ref="m1", turns=1)]))
    agent = clerk(tools=memory_tools(lambda context: memory, remember=True))
    await run(agent, "Where?", TurnkeepSession(memory))
    found, _, expanded = (text for role, text in said(memory) if role == "tool")
    assert "Tromsø" in found
    assert "> The locker is in Tromsø." in expanded
    assert ("agent", "Uses lockers.") in [(item.source, item.text) for item in memory.profile()]


async def test_the_sdks_model_summarizes(provider):
    def answer(body):
        return "They spoke of parcels." if "summary_so_far" in json.dumps(body) else "Ok."

    session = TurnkeepSession(CompactMemory(max_tokens=700, summarizer=summarizer(model())))
    provider.script(*[answer] * 30)
    for turn in range(8):
        await run(clerk(), f"Note {turn}. {FILLER * 6}", session, "stream")
    assert "They spoke of parcels." in session.memory.view()[0].text
    assert len(session.memory.transcript()) == 16


async def test_runs_that_share_a_config_get_their_own_sessions_view(provider):
    config, sessions = RunConfig(), [TurnkeepSession(CompactMemory()) for _ in range(2)]
    for session, name in zip(sessions, ("Ines", "Omar"), strict=True):
        session.memory.remember(f"The customer is called {name}.")
    await asyncio.gather(
        *(Runner.run(clerk(), "Hello", session=each, run_config=config) for each in sessions)
    )
    await Runner.run(clerk(), "Hello", run_config=config)
    names = [re.findall("Ines|Omar", sent(provider, at)) for at in range(3)]
    assert (sorted(names[:2]), names[2]) == ([["Ines"], ["Omar"]], [])


@pytest.mark.parametrize("mode", ["async", "stream"])
async def test_the_filter_can_be_named_or_called_by_another(provider, caplog, mode):
    session = TurnkeepSession(CompactMemory())
    session.memory.remember("The customer is called Ines.")
    for given in (session.input_filter, lambda call: session.input_filter(call)):
        await run(clerk(), "Hello", session, mode, call_model_input_filter=given)
        assert "Ines" in sent(provider)
    assert len(said(session.memory)) == 4 and not caplog.text


async def test_a_filter_that_takes_its_place_is_pointed_out_once(provider, caplog):
    session = TurnkeepSession(CompactMemory())
    for request in ("One", "Two"):
        await run(clerk(), request, session, call_model_input_filter=lambda call: call.model_data)
    assert caplog.text.count("must call session.input_filter") == 1


@pytest.mark.parametrize("mode", ["async", "stream"])
async def test_a_model_in_the_config_gets_its_own_providers_rules(provider, mode):
    session = TurnkeepSession(CompactMemory())
    provider.script(tracking("A"))
    await run(clerk(), "Where is A?", session)
    mistral = OpenAIChatCompletionsModel("mistral-small", AsyncOpenAI())
    await run(clerk(), "Thanks", session, mode, model=mistral)
    [call_id] = [each["tool_call_id"] for each in provider.messages() if each["role"] == "tool"]
    assert re.fullmatch("[A-Za-z0-9]{9}", call_id)


@pytest.mark.parametrize("function", [TurnkeepSession, memory_tools, summarizer])
def test_a_wrong_argument_is_named(function):
    with pytest.raises(InputError, match="not int"):
        function(7)
