"""Brings a memory in line with a graph's messages, and makes the model's input from its view."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, RemoveMessage, SystemMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_turnkeep.messages import converted, is_summary, preview, to_langchain
from langchain_turnkeep.placement import Thread
from turnkeep import Memory, Message
from turnkeep.integration import Limits, Preview, Synced, count_tokens, sync

_PLACEHOLDER = "turnkeep-trimmed-after:"


class ListOrigin(NamedTuple):
    """Where a list of messages comes from."""

    cursor: Any = None
    thread: Thread | None = None
    """The checkpointer's thread that keeps the list from run to run."""
    is_kept: bool = False
    """Whether the list is the whole conversation even though no checkpointer keeps it."""
    agents: Container[str] = ()
    """The names under which agents may speak in the user's role."""
    user_spoke_until: int | None = None
    """The index in the list from which its user messages were written by an agent."""


class ModelInput(NamedTuple):
    messages: list[BaseMessage]
    digest: str | None
    """The text that stands for the folded messages, if any are."""


class Recorded(NamedTuple):
    """A list of messages, once the memory has it."""

    listed: list[BaseMessage]
    """Those that were given to `sync`: all but summaries and the placeholder."""
    synced: Synced

    def model_input(self, wanted: Sequence[BaseMessage]) -> ModelInput:
        """The view, with what other middleware changed to make `wanted` of the list."""
        originals = _originals(_without_placeholder(wanted)[1], self.listed)
        refs = dict(zip(map(id, self.listed), self.synced.refs, strict=True))
        revised: dict[str, Message | None] = {}
        inserted: list[tuple[Message, str | None]] = []
        follower: str | None = None
        for message, original in reversed(originals):
            if original is None:
                inserted.append((converted(message), follower))
            elif ref := refs.pop(id(original), None):
                follower = ref
                if message is not original and not _says_the_same(message, original):
                    revised[ref] = converted(message).model_copy(update={"stored_as": None})
        revised |= dict.fromkeys(filter(None, refs.values()))
        items = self.synced.view(revised=revised, inserted=inserted[::-1])
        parts = (part for item in items if "digest" in item.changes for part in item.message.parts)
        blocks = [part.text for part in parts if part.type == "text" and "\n[End of " in part.text]
        return ModelInput([to_langchain(item.message) for item in items], "\n".join(blocks) or None)


def record(
    memory: Memory,
    messages: Sequence[BaseMessage],
    source: ListOrigin,
    limits: Limits,
    *,
    ends_turn: bool = False,
) -> Recorded:
    """Store what is new, and take off the branch what the list no longer has."""
    after, untrimmed = _without_placeholder(messages)
    listed = [each for each in untrimmed if not is_summary(each)]
    given: list[Message | Preview] = []
    for at, message in enumerate(listed):
        by_agent = message.type == "human" and (
            (source.user_spoke_until is not None and at >= source.user_spoke_until)
            or "lc_source" in message.additional_kwargs
            or (message.name is not None and message.name in source.agents)
        )
        if by_agent:
            given.append(preview(message, turnkeep={"author": "agent"}))
        elif ends_turn and message.type == "tool" and at == len(listed) - 1:
            given.append(preview(message, ends_turn=True))
        else:
            given.append(preview(message))
    if len(listed) < len(untrimmed):
        limits = with_room_for(memory, limits, list(filter(is_summary, untrimmed)))
    synced = sync(
        memory,
        given,
        limits,
        holds="own" if source.thread or source.is_kept else "new",
        cursor=source.cursor,
        after=after,
        checkpoints=source.thread,
        every_system=source.thread is not None,
    )
    return Recorded(listed, synced)


def not_in_state(wanted: Sequence[BaseMessage], state: Sequence[BaseMessage]) -> list[BaseMessage]:
    """What other middleware injects for one call."""
    return [message for message, original in _originals(wanted, state) if original is None]


def with_room_for(memory: Memory, limits: Limits, messages: Sequence[BaseMessage]) -> Limits:
    taken = sum(count_tokens(memory, converted(message)) for message in messages)
    return replace(limits, reserve=limits.reserve + taken) if taken else limits


def trimmed(messages: Sequence[BaseMessage], keep: int) -> list[BaseMessage]:
    """The update that leaves the whole turns which hold the last `keep` messages. May be empty.

    One placeholder stands for the messages that leave the state.
    """
    _, messages = _without_placeholder(messages)
    start = max(0, len(messages) - keep)
    while start and messages[start].type != "human":
        start -= 1
    if not start or not messages[start - 1].id:
        return []
    placeholder = SystemMessage(
        "[Earlier messages are kept by turnkeep.]", id=f"{_PLACEHOLDER}{messages[start - 1].id}"
    )
    return [RemoveMessage(id=REMOVE_ALL_MESSAGES), placeholder, *messages[start:]]


def _without_placeholder(
    messages: Sequence[BaseMessage],
) -> tuple[str | None, Sequence[BaseMessage]]:
    """The id of the last message that was trimmed, if any was, and the messages that remain."""
    first = (messages[0].id or "") if messages else ""
    if first.startswith(_PLACEHOLDER):
        return first.removeprefix(_PLACEHOLDER), messages[1:]
    return None, messages


def _originals(
    wanted: Sequence[BaseMessage], state: Sequence[BaseMessage]
) -> list[tuple[BaseMessage, BaseMessage | None]]:
    """Each wanted message, with the state's message that it is or was made from."""
    unused = {message.id or id(message): message for message in state}
    pairs = [(message, unused.pop(message.id or id(message), None)) for message in wanted]
    # Other middleware may copy messages that have no id. Then only their order tells them.
    copied = [message for message in unused.values() if not message.id]
    copies = [at for at, (m, known) in enumerate(pairs) if not (known or m.id or is_summary(m))]
    if len(copies) == len(copied):
        for at, original in zip(copies, copied, strict=True):
            pairs[at] = wanted[at], original
    return pairs


def _says_the_same(one: BaseMessage, other: BaseMessage) -> bool:
    calls = (vars(each).get("tool_calls") for each in (one, other))
    return one.content == other.content and next(calls) == next(calls)
