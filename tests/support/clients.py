"""Real clients, each driving one turn of a tool loop through a memory as its users would.

A client is a function of `open_memory`, which gives a new object for the one session, `read`, the
only tool, and the user's words.
"""

import asyncio
import json
import os
from functools import partial

import anthropic
import openai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_deepseek import ChatDeepSeek
from langchain_openai import ChatOpenAI
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.anthropic import Anthropic
from llama_index.llms.anthropic import utils as anthropic_utils
from llama_index.llms.openai import OpenAI

from langchain_turnkeep import TurnkeepChatMessageHistory, TurnkeepMiddleware
from llama_index_turnkeep import TurnkeepChatMemoryBuffer, TurnkeepFunctionAgent
from turnkeep.formats import from_anthropic, from_responses, to_anthropic, to_openai, to_responses

NEWER, EARLIER = "claude-opus-5-5", "claude-sonnet-4-5"

# LlamaIndex calls this type to make a dict, which it no longer is in the Anthropic SDK.
anthropic_utils.MessageParam = dict

_SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}}
_FUNCTION = {"name": "read", "parameters": _SCHEMA}


def anthropic_sdk(model, open_memory, read, text, *, names_model=True, cache=False):
    client = anthropic.Anthropic()
    open_memory().add({"role": "user", "content": text})
    while True:
        memory = open_memory()
        reply = client.messages.create(
            model=model,
            max_tokens=2048,
            tools=[{"name": "read", "input_schema": _SCHEMA}],
            **to_anthropic(memory.view(), cache=cache),
        )
        said = reply if names_model else {"role": "assistant", "content": reply.content}
        memory.add(*from_anthropic([said]))
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": read(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return
        open_memory().add(*from_anthropic([{"role": "user", "content": results}]))


def chat_completions_sdk(model, open_memory, read, text):
    client, memory = openai.OpenAI(), open_memory()
    memory.add({"role": "user", "content": text})
    while True:
        completion = client.chat.completions.create(
            model=model,
            messages=to_openai(memory.view()),
            tools=[{"type": "function", "function": _FUNCTION}],
        )
        memory.add(completion)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return
        for call in reply.tool_calls:
            output = read(**json.loads(call.function.arguments))
            memory.add({"role": "tool", "tool_call_id": call.id, "content": output})


def responses_sdk(open_memory, read, text):
    client, memory = openai.OpenAI(), open_memory()
    memory.add({"role": "user", "content": text})
    while True:
        response = client.responses.create(
            model="gpt-5",
            input=to_responses(memory.view()),
            tools=[{"type": "function", **_FUNCTION}],
        )
        outputs = [
            {"type": "function_call_output", "call_id": item.call_id}
            | {"output": read(**json.loads(item.arguments))}
            for item in response.output
            if item.type == "function_call"
        ]
        memory.add(*from_responses([response, *outputs]))
        if not outputs:
            return


def langchain_agent(make_model, open_memory, read, text, *, stream=False, after=()):
    middleware = [TurnkeepMiddleware(lambda run: open_memory()), *after]
    agent = create_agent(make_model(), [tool(read)], system_prompt="Audit.", middleware=middleware)
    request = {"messages": [HumanMessage(text)]}
    list(agent.stream(request, stream_mode="messages" if stream else "updates"))


def langchain_history(make_model, open_memory, read, text):
    model, history = (
        make_model().bind_tools([tool(read)]),
        TurnkeepChatMessageHistory(open_memory()),
    )
    history.add_messages([HumanMessage(text)])
    while True:
        reply = model.invoke(history.messages)
        history.add_messages([reply, *map(tool(read).invoke, reply.tool_calls)])
        if not reply.tool_calls:
            return


def llamaindex_agent(make_llm, agent_class, open_memory, read, text):
    async def run():
        agent = agent_class(llm=make_llm(), tools=[read], system_prompt="Audit.")
        await agent.run(text, memory=TurnkeepChatMemoryBuffer(open_memory()))

    asyncio.run(run())


def chat_anthropic(model, **options):
    thinking = (
        {"type": "adaptive"} if model == NEWER else {"type": "enabled", "budget_tokens": 1024}
    )
    return partial(ChatAnthropic, model=model, max_tokens=2048, thinking=thinking, **options)


def chat_responses(**options):
    return partial(ChatOpenAI, model="gpt-5", use_responses_api=True, **options)


class _DeepSeekWithReasoning(ChatDeepSeek):
    """ChatDeepSeek reads reasoning_content but never sends it, so its users add this."""

    def _get_request_payload(self, input_, **options):
        payload = super()._get_request_payload(input_, **options)
        for message, sent in zip(input_, payload["messages"], strict=True):
            if reasoning := message.additional_kwargs.get("reasoning_content"):
                sent["reasoning_content"] = reasoning
        return payload


def _deepseek():
    url = os.environ["OPENAI_BASE_URL"]
    return _DeepSeekWithReasoning(model="deepseek-v4-pro", api_base=url, api_key="scripted")


def _gemini():
    from langchain_google_genai import ChatGoogleGenerativeAI  # which takes seconds

    url = os.environ["ANTHROPIC_BASE_URL"]
    return ChatGoogleGenerativeAI(model="gemini-3-pro-preview", base_url=url, api_key="scripted")


class _AnthropicWithoutTemperature(Anthropic):
    """For earlier models LlamaIndex passes a temperature, which the SDK no longer takes."""

    def _get_all_kwargs(self, **options):
        given = super()._get_all_kwargs(**options)
        return {name: value for name, value in given.items() if name != "temperature"}


def llamaindex_claude(model):
    return partial(_AnthropicWithoutTemperature, model=model, max_tokens=2048)


_llamaindex_gpt = partial(OpenAI, model="gpt-4o")

CLIENTS = {
    "anthropic-newer": partial(anthropic_sdk, NEWER),
    "anthropic-earlier": partial(anthropic_sdk, EARLIER),
    "anthropic-newer-unnamed": partial(anthropic_sdk, NEWER, names_model=False),
    "anthropic-earlier-unnamed": partial(anthropic_sdk, EARLIER, names_model=False),
    "openai-chat": partial(chat_completions_sdk, "gpt-4o"),
    "openai-deepseek": partial(chat_completions_sdk, "deepseek-v4-pro"),
    "openai-mistral": partial(chat_completions_sdk, "mistral-small"),
    "openai-responses": responses_sdk,
    "langchain-claude-newer": partial(langchain_agent, chat_anthropic(NEWER)),
    "langchain-claude-earlier": partial(langchain_agent, chat_anthropic(EARLIER)),
    "langchain-claude-v1": partial(langchain_agent, chat_anthropic(NEWER, output_version="v1")),
    "langchain-claude-streamed": partial(langchain_agent, chat_anthropic(NEWER), stream=True),
    "langchain-claude-history": partial(langchain_history, chat_anthropic(NEWER)),
    "langchain-chat": partial(langchain_agent, partial(ChatOpenAI, model="gpt-4o")),
    **{
        f"langchain-responses-{version}": partial(
            langchain_agent, chat_responses(output_version=version)
        )
        for version in ("v0", "responses/v1", "v1")
    },
    "langchain-responses-chained": partial(
        langchain_agent, chat_responses(use_previous_response_id=True)
    ),
    "langchain-mistral": partial(langchain_agent, partial(ChatOpenAI, model="mistral-small")),
    "langchain-deepseek": partial(langchain_agent, _deepseek),
    "langchain-gemini": partial(langchain_agent, _gemini),
    "llamaindex-openai": partial(llamaindex_agent, _llamaindex_gpt, TurnkeepFunctionAgent),
    "llamaindex-claude-newer": partial(
        llamaindex_agent, llamaindex_claude(NEWER), TurnkeepFunctionAgent
    ),
    "llamaindex-claude-earlier": partial(
        llamaindex_agent, llamaindex_claude(EARLIER), TurnkeepFunctionAgent
    ),
    "llamaindex-claude-stock": partial(llamaindex_agent, llamaindex_claude(NEWER), FunctionAgent),
}
