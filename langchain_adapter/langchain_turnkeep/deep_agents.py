"""Keeps the summarizer of deepagents from firing on a history that turnkeep keeps in the limit.

That summarizer runs before any of the caller's middleware, and measures the whole state. But it
skips what an earlier summary covers. So a long state gets the record of such a summary, with
turnkeep's digest as its text, and the middleware takes the skipped messages from the state again.

deepagents would also let the middleware replace the summarizer by taking its name. But a forked
subagent starts from that record, and without one would get the whole history. And the
general-purpose subagent inherits whatever replaces a default, so it would get the memory unasked.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain.agents import middleware
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.types import Command

from turnkeep.integration import Limits

_EVENT = "_summarization_event"
_SUMMARY_ID = "turnkeep-summary"
_ASSUMED_WINDOW = 200_000  # as deepagents assumes, for a model with no profile
# It fires at 85% of the window. The rest is room for the next step's results.
_SHARE_OF_WINDOW = 0.4
_SHORT_HISTORY_TOKENS = 2000


def is_in_use() -> bool:
    """An agent that is no deep agent has no such key in its state, and ignores the record."""
    return "deepagents" in sys.modules


def before_first_call(state: Mapping[str, Any]) -> dict[str, Any]:
    """For a history that no model call of the middleware has seen, whose window is not known."""
    messages, event = state["messages"], state.get(_EVENT)
    if event and _is_ours(event) and event["cutoff_index"] >= len(messages):  # after a removal
        return {_EVENT: _event(_cutoff(messages, _SHORT_HISTORY_TOKENS), None)}
    if event or "turnkeep_recorded" in state:
        return {}
    cutoff = _cutoff(messages, _SHORT_HISTORY_TOKENS)
    return {_EVENT: _event(cutoff, None)} if cutoff else {}


def with_skipped_messages(request: ModelRequest) -> ModelRequest:
    state: Mapping[str, Any] = request.state
    if not request.messages or request.messages[0].id != _SUMMARY_ID:
        return request
    skipped = state["messages"][: state[_EVENT]["cutoff_index"]]
    return request.override(messages=[*skipped, *request.messages[1:]])


def after_call(
    request: ModelRequest, response: ModelResponse, digest: str | None, limits: Limits
) -> ModelResponse:
    """The response, with the record for the next call."""
    state: Mapping[str, Any] = request.state
    room = int(_SHARE_OF_WINDOW * ((limits.window or _ASSUMED_WINDOW) - limits.reserve))
    cutoff = _cutoff(state["messages"], room - count_tokens_approximately([digest or ""]))
    if not cutoff and not _is_ours(state.get(_EVENT)):
        return response
    update: Command[Any] = Command(update={_EVENT: _event(cutoff, digest)})
    # Looked up here, since versions of LangChain too old for deepagents lack this class.
    return cast(ModelResponse, middleware.ExtendedModelResponse(response, update))


def _cutoff(messages: Sequence[BaseMessage], tokens: int) -> int:
    """The index from which the messages have at most so many tokens, but for the last step."""
    cutoff = len(messages)
    for at in reversed(range(len(messages))):
        tokens -= count_tokens_approximately([messages[at]])
        if tokens < 0 and cutoff < len(messages):
            return cutoff
        if messages[at].type != "tool":
            cutoff = at
    return 0


def _event(cutoff: int, digest: str | None) -> dict[str, Any] | None:
    """A subagent that is a fork of this agent starts from the summary, so it has real text."""
    if not cutoff:
        return None
    text, source = digest or "[Earlier messages are left out.]", {"lc_source": "summarization"}
    summary = HumanMessage(text, id=_SUMMARY_ID, additional_kwargs=source)
    return {"cutoff_index": cutoff, "summary_message": summary, "file_path": None}


def _is_ours(event: Any) -> bool:
    return bool(event) and event["summary_message"].id == _SUMMARY_ID
