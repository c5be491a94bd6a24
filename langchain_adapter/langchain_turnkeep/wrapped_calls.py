"""Recognises the two reads that `RunnableWithMessageHistory` makes of a history.

It reads once as a call starts. Without `history_messages_key` it reads again as the call ends,
and stores its input from that length on, so a view that has changed meanwhile loses or doubles
messages. Neither read has an argument, and a call that fails makes no second one: only the caller
on the stack tells them apart from each other, and from anyone else's read.
"""

import sys
from typing import NamedTuple

from langchain_core.messages import ToolMessage

_MODULE = "langchain_core.runnables.history"
_STARTS = ("_enter_history", "_aenter_history")
_ENDS = ("_exit_history", "_aexit_history")
_MOST_FRAMES = 6  # leaves room for a subclass or a proxy in between


class Reader(NamedTuple):
    starts_call: bool = False
    ends_call: bool = False
    answers: frozenset[str] = frozenset()
    """The tool calls whose results are the input of the call that starts."""


def current_reader() -> Reader:
    frame = sys._getframe(1)
    for _ in range(_MOST_FRAMES):
        if frame.f_globals.get("__name__") == _MODULE:
            if frame.f_code.co_name in _STARTS:
                return Reader(starts_call=True, answers=_answered_by(frame.f_locals.get("value")))
            return Reader(ends_call=frame.f_code.co_name in _ENDS)
        if frame.f_back is None:
            break
        frame = frame.f_back
    return Reader()


def _answered_by(call_input: object) -> frozenset[str]:
    values = call_input.values() if isinstance(call_input, dict) else [call_input]
    items = (
        item for each in values for item in (each if isinstance(each, list | tuple) else [each])
    )
    return frozenset(item.tool_call_id for item in items if isinstance(item, ToolMessage))
