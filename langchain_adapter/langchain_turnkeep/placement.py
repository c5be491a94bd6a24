"""Where an agent or a node runs: in which thread, and inside which graphs.

LangGraph has no public way to ask this, so all that reads its private settings is here.
tests/with_langchain/test_graphs.py fails if they change.
"""

import logging
from collections.abc import Container, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, cast

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, empty_checkpoint

from langchain_turnkeep.messages import to_langchain
from turnkeep import Message

Nesting = Literal["whole", "latest", "tool", "worker"]
"""What an agent was given: the thread's `whole` conversation, only its `latest` messages, or a
task of its own, as a `tool` or as a `worker` such as `Send` starts."""

_STATES_SEARCHED = 32
_NOTES_NAMESPACE = "turnkeep:notes"
_NOTES_ID = "00000000-0000-6000-8000-000000000000"


class Thread(NamedTuple):
    """A checkpointer's thread. These are the `checkpoints` of `turnkeep.integration.sync`."""

    checkpointer: BaseCheckpointSaver[Any]
    thread_id: Any

    def earlier(self) -> Iterator[tuple[str | None, set[str]]]:
        for saved in self._states(_STATES_SEARCHED):
            source = saved.checkpoint["channel_values"].get("turnkeep_lineage")
            yield source, {message.id for message in _messages_in(saved) if message.id}

    def was_rewritten(self, message: Message, stored_at: float) -> bool:
        content, had_other_text = to_langchain(message).content, False
        for saved in self._states(None):
            messages = _messages_in(saved)
            if (copy := next((m for m in messages if m.id == message.id), None)) is None:
                continue
            is_answered = saved.metadata.get("source") == "loop" and messages[-1].type == "ai"
            saved_at = datetime.fromisoformat(saved.checkpoint["ts"]).timestamp()
            if copy.content != content:
                had_other_text = True
            elif is_answered or round(saved_at, 3) <= stored_at:
                return False
        return had_other_text

    def notes(self) -> dict[str, Any]:
        """What `save_notes` was last given. Empty at first."""
        saved = self.checkpointer.get_tuple(self._config(_NOTES_NAMESPACE))
        return dict(cast(Any, saved.metadata)["notes"]) if saved else {}

    def save_notes(self, notes: dict[str, Any]) -> None:
        """Keep `notes` beside the thread's states, where `delete_thread` removes them too."""
        checkpoint = empty_checkpoint()
        checkpoint["id"] = _NOTES_ID  # so that it takes the place of the last one
        metadata: Any = {"source": "update", "step": -1, "parents": {}, "notes": notes}
        self.checkpointer.put(self._config(_NOTES_NAMESPACE), checkpoint, metadata, {})

    def _config(self, namespace: str) -> RunnableConfig:
        return {"configurable": {"thread_id": str(self.thread_id), "checkpoint_ns": namespace}}

    def _states(self, limit: int | None) -> list[CheckpointTuple]:
        """Newest first."""
        try:
            return list(self.checkpointer.list(self._config(""), limit=limit))
        except NotImplementedError:
            logging.getLogger("turnkeep").debug("The checkpointer can't list a thread's states.")
            return []


def _messages_in(saved: CheckpointTuple) -> list[BaseMessage]:
    """Empty for a state that is saved as changes."""
    held = saved.checkpoint["channel_values"].get("messages")
    return (
        [each for each in held if isinstance(each, BaseMessage)] if isinstance(held, list) else []
    )


def is_nested(config: RunnableConfig) -> bool:
    return "|" in _settings(config).get("checkpoint_ns", "")


def was_sent(config: RunnableConfig) -> bool:
    """Whether `Send` started this task."""
    return "__pregel_push" in config.get("metadata", {}).get("langgraph_path", ())[:1]


def thread_of(config: RunnableConfig) -> Thread | None:
    """None if no checkpointer keeps the state."""
    saver, name = map(_settings(config).get, ("__pregel_checkpointer", "thread_id"))
    return Thread(saver, name) if isinstance(saver, BaseCheckpointSaver) else None


def node_names(config: RunnableConfig) -> Container[str]:
    """Those of the graph that runs this task, and of the graphs around it."""
    tasks = [config, *_outer_tasks(config)]
    return {name for task in tasks for name in getattr(_loop_of(task), "nodes", ())}


def outer_step(config: RunnableConfig) -> str:
    """Names the step of the outer graph. Workers that run side by side share it."""
    *outer, _own = _settings(config).get("checkpoint_map", {}).values() or [""]
    return str(outer[-1])[-12:] if outer else ""


def nesting_of(config: RunnableConfig, messages: Sequence[BaseMessage]) -> Nesting:
    """Tells by comparing the agent's `messages` with those of each graph around it."""
    if not is_nested(config):
        return "whole"
    nesting: Nesting = "whole"
    for task in _outer_tasks(config):
        if _settings(task).get("thread_id") != _settings(config).get("thread_id"):
            return nesting  # it was called with a thread of its own
        outer = _messages_in_state(task)
        if outer and getattr(outer[-1], "tool_calls", None):
            return "tool"
        if was_sent(task) and not (outer and _is_among(outer[-1], messages[-1:])):
            return "worker"
        if outer and thread_of(task) and not _is_among(outer[-1], messages):
            return "worker"
        if not (outer and _is_among(outer[0], messages)):
            nesting = "latest"
        messages = outer
    *outer_nodes, _own = _settings(config)["checkpoint_ns"].split("|")
    return "tool" if any(node.startswith("tools:") for node in outer_nodes) else nesting


def _outer_tasks(config: RunnableConfig) -> Iterator[RunnableConfig]:
    """The configs of the tasks from which this graph was called, from the nearest outwards.

    If none is found, an agent is taken for a plain node unless the outer one is named `tools`.
    """
    while is_nested(config) and (loop := _loop_of(config)):
        yield (config := loop.config)


def _loop_of(config: RunnableConfig) -> Any:
    """The loop that runs a task, of which the task's config holds a method. None if it does not."""
    try:
        return _settings(config)["__pregel_call"].keywords["schedule_task"].__self__
    except (AttributeError, LookupError, TypeError):
        return None


def _messages_in_state(config: RunnableConfig) -> list[BaseMessage]:
    try:
        messages = _settings(config)["__pregel_read"](["messages"], False)["messages"]
        return [each for each in messages if isinstance(each, BaseMessage)]
    except (LookupError, TypeError):
        return []


def _is_among(message: BaseMessage, messages: Sequence[BaseMessage]) -> bool:
    return any(each.id == message.id if message.id else each is message for each in messages)


def _settings(config: RunnableConfig) -> dict[str, Any]:
    return config.get("configurable", {})
