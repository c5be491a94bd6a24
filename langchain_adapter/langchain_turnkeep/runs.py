"""Which conversation a run of an agent belongs to, and so which memory."""

import logging
import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired

from cachetools import LRUCache
from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from langchain_turnkeep.following import ListOrigin, Recorded, record
from langchain_turnkeep.placement import (
    Nesting,
    is_nested,
    nesting_of,
    node_names,
    outer_step,
    thread_of,
)
from langchain_turnkeep.scopes import admit, checked_marks, without
from turnkeep import InputError, Memory
from turnkeep.integration import Handle, Limits

logger = logging.getLogger("turnkeep")

_MOST_OPEN_RUNS = 1024  # a run that fails or is never resumed does not say that it has ended


@dataclass(frozen=True)
class Run:
    """What `TurnkeepMiddleware` knows of a run when it asks for that run's memory.

    Attributes:
        thread_id: The configured one, as text. A run that has none, or that works on a task of its
            own inside a tool or under `Send`, gets an id that no other run has.
        context: What the caller passed as `context`.
    """

    thread_id: str
    context: Any


class State(AgentState[Any]):
    """What the middleware adds to an agent's state. Checkpoints hold these names."""

    turnkeep_lineage: NotRequired[Annotated[str, PrivateStateAttr]]
    """Names the state's list of messages. It outlasts a run only if a checkpointer keeps it."""
    turnkeep_nesting: NotRequired[Annotated[Nesting, PrivateStateAttr]]
    turnkeep_recorded: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    """The cursor of the last run that ended."""
    turnkeep_scope: NotRequired[Annotated[dict[str, str], PrivateStateAttr]]
    turnkeep_request: NotRequired[Annotated[str | None, PrivateStateAttr]]
    """The marks of the thread's scope, and the id of the last input that came under them."""


def starting_state(state: State) -> dict[str, Any]:
    """What must be settled as a run starts, while its messages are still those it was given."""
    config = get_config()
    nesting = nesting_of(config, state["messages"])
    step = f"{outer_step(config)}." if nesting == "worker" else ""
    lineage = state.get("turnkeep_lineage") or step + _new_name()
    return {"turnkeep_lineage": lineage, "turnkeep_nesting": nesting}


def _new_name() -> str:
    return os.urandom(8).hex()


@dataclass
class OpenRun:
    run: Run
    memory: Memory
    source: ListOrigin
    refused: set[str]
    """The ids of the messages in its state that came from another user."""
    limits: Limits = field(default_factory=Limits)
    """Those of its latest model call."""

    def record(self, state: State, *, ends_turn: bool = False) -> Recorded:
        """Bring the memory in line with the state's messages.

        Raises:
            InputError: If the checkpointer's thread was run for another scope.
        """
        messages, source = without(self.refused, state["messages"]), self.source
        checked_marks(state.get("turnkeep_scope", {}), self.memory)
        recorded = record(self.memory, messages, source, self.limits, ends_turn=ends_turn)
        # What joins the state in the user's role while the run works is not the user's.
        until = len(recorded.listed) if source.user_spoke_until is None else source.user_spoke_until
        self.source = source._replace(cursor=recorded.synced.cursor, user_spoke_until=until)
        return recorded


class OpenRuns:
    """Keeps one memory object from the start of a run to its end."""

    def __init__(self, memory_for: Callable[[Run], Memory]) -> None:
        self._memory_for = memory_for
        self._open: LRUCache[str, OpenRun] = LRUCache(_MOST_OPEN_RUNS)
        self._lock = threading.Lock()
        self._has_warned = False

    def get(self, state: State) -> OpenRun:
        """The run that this state is of."""
        config = get_config()
        lineage = state.get("turnkeep_lineage") or _new_name()
        nesting = state.get("turnkeep_nesting") or nesting_of(config, state["messages"])
        has_a_task = nesting in ("tool", "worker")
        configured = config.get("configurable", {}).get("thread_id")
        if configured in (None, ""):
            thread_id = lineage
        else:  # with a task, it inherits the thread, but is no part of it
            thread_id = f"{configured}/{lineage}" if has_a_task else str(configured)
        run = Run(thread_id, get_runtime().context)
        with self._lock:
            known = self._open.get(lineage)
        if known and known.run.thread_id == thread_id and known.run.context is run.context:
            return known
        memory = self._memory_of(run)
        if lineage in memory.session_id:
            Handle(memory, temporary=True)
            if thread_id == lineage and not is_nested(config):
                self._warn_of_missing_thread()
        source = ListOrigin(
            {**state.get("turnkeep_recorded", {}), "source": lineage},
            thread_of(config) if nesting == "whole" else None,
            agents=node_names(config) if is_nested(config) else (),
            user_spoke_until=0 if has_a_task else None,
        )
        refused = set[str]()
        if source.thread and is_nested(config):
            refused = admit(source.thread, state["messages"], memory)
        with self._lock:
            opened = self._open[lineage] = OpenRun(run, memory, source, refused)
        return opened

    def close(self, lineage: str) -> None:
        with self._lock:
            self._open.pop(lineage, None)

    def _memory_of(self, run: Run) -> Memory:
        try:
            memory = self._memory_for(run)
        except Exception as error:
            if not re.search(r"\bRun\b", str(error)):
                raise
            raise InputError(
                "TurnkeepMiddleware's function gets a Run, and not a thread's id. Write it as"
                " `lambda run: CompactMemory(run.thread_id)`, and find the context in `run.context`"
            ) from error
        if not isinstance(memory, Memory):
            raise InputError(
                f"TurnkeepMiddleware's function must return a memory, not {type(memory).__name__}"
            )
        return memory

    def _warn_of_missing_thread(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The run has no thread_id, so no later run will remember it."
                ' Pass {"configurable": {"thread_id": ...}} as its config.'
            )
