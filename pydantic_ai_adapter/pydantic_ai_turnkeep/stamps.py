"""Notes on each request where it was stored, so that an old history can't undo a deletion.

A run has nowhere but its messages to leave a cursor for the next. A response won't do, since a
streamed run gives the application another object than it gives a capability.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai.messages import ModelMessage

from pydantic_ai_turnkeep.messages import from_framework

_KEY = "turnkeep"


def stamp(request: ModelMessage, cursor: Mapping[str, Any]) -> None:
    """Note in its metadata the name of the log, which gives nothing away."""
    values = {name: cursor[name] for name in ("log", "cleared")}
    request.metadata = {**(request.metadata or {}), _KEY: values}


def cursor_of(history: Sequence[ModelMessage]) -> dict[str, Any] | None:
    """The cursor after the history's last stamped run. None if it has no stamp."""
    for at, request in reversed(list(enumerate(history))):
        if isinstance(values := (request.metadata or {}).get(_KEY), dict):
            run = (each for each in history[at:] if each.run_id == request.run_id)
            ids = [message.id for each in run for message in from_framework(each)]
            last = next(filter(None, reversed(ids)), None)
            return {"log": values.get("log"), "cleared": values.get("cleared"), "message": last}
    return None
