"""Small agents and inputs for the LangChain tests."""

import operator
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_core.tools import tool

from langchain_turnkeep import TurnkeepMiddleware
from tests.support.provider import Reply, call


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}"


def asks_weather(*cities, thinking=""):
    return Reply(calls=[call("weather", city=city) for city in cities], thinking=thinking)


def agent_with(model, memory, tools=(weather,), before=(), after=(), **options):
    middleware = [*before, TurnkeepMiddleware(lambda run: memory), *after]
    return create_agent(model, list(tools), middleware=middleware, **options)


def says(text, **fields):
    return {"messages": [{"role": "user", "content": text, **fields}]}


def thread(name="thread"):
    return {"configurable": {"thread_id": name}}


def stored(memory):
    return [message.text for message in memory.transcript()]


def sent(provider, request=-1):
    return [text for _, text in provider.said(request)]


class PlainList(TypedDict):
    """Unlike `MessagesState`, it gives messages no ids."""

    messages: Annotated[list, operator.add]
