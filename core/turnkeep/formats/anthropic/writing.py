"""To Anthropic's messages."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, Literal

from turnkeep._messages.blocks import Block
from turnkeep._messages.message import Message
from turnkeep._utils.json_data import plain_data
from turnkeep._views.providers.metadata import SYSTEM_FIELDS, is_directive
from turnkeep.errors import InputError
from turnkeep.formats.anthropic.blocks import blocks_of
from turnkeep.formats.anthropic.reading import ORIGIN
from turnkeep.formats.lists import messages_in, with_names_in_text, with_valid_calls

Turn = dict[str, Any]

_MARK = "cache_control"
_MOST_MARKS = 4
_UNMARKABLE = ("thinking", "redacted_thinking")


def to_anthropic(
    messages: Iterable[Message], *, cache: bool | Literal["5m", "1h"] = False
) -> dict[str, Any]:
    """The `messages` of a request, and its `system` if there is one, to pass as keywords.

    Args:
        messages: A view or a transcript, whichever format its messages came from.
        cache: True, or how long to keep the cache, marks the request for prompt caching. These
            three marks replace any in the messages. Otherwise the last four of those are sent.
    """
    valid = with_valid_calls([*with_names_in_text(messages_in(messages))], ORIGIN)
    leading = len(list(takewhile(lambda message: message.role == "system", valid)))
    system: Turn = {"content": []}
    turns: list[Turn] = []
    for at, message in enumerate(valid):
        # Only some models take a system message later on, as one of Anthropic's own shows.
        is_at_head = at < leading or message.origin != ORIGIN
        if message.role == "system" and is_at_head and not is_directive(message):
            _extend(system, _content(message))
        else:
            _append(turns, message)
    _repeat_toolsets(turns)
    _drop_stray_results(turns)
    if cache:
        _place_marks(system, turns, cache)
    else:
        _limit_marks(system, turns)
    return {"messages": turns} | ({"system": system["content"]} if system["content"] else {})


def _append(turns: list[Turn], message: Message) -> None:
    """Neighbours of one role become one message, as the results of one reply must."""
    role = "user" if message.role == "tool" else message.role
    content = [_result(message)] if message.role == "tool" else _content(message)
    if not content:
        return
    extra = message.extra if message.origin == ORIGIN else {}
    if role == "system":
        fields = {
            key: value for key, value in extra.get("fields", {}).items() if key in SYSTEM_FIELDS
        }
        turns.append({"role": role, "content": content, **plain_data(fields)})
    elif turns and turns[-1]["role"] == role and "apart" not in extra:
        _extend(turns[-1], content)
        if message.role == "tool":  # a late result may come after the user's words
            turns[-1]["content"].sort(key=lambda block: block.get("type") != "tool_result")
    else:
        turns.append({"role": role, "content": content})


def _extend(turn: Turn, content: str | list[Block]) -> None:
    if not turn["content"]:
        turn["content"] = content
    elif content:
        turn["content"] = _as_blocks(turn["content"])
        turn["content"] += _as_blocks(content)


def _as_blocks(content: str | list[Block]) -> list[Block]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _content(message: Message) -> str | list[Block]:
    match blocks := blocks_of(message):
        case [{"type": "text", "text": str(text), **more}] if not more:
            return blocks if message.extra.get("content") == "list" else text
    return blocks


def _result(message: Message) -> Block:
    extra = message.extra if message.origin == ORIGIN else {}
    block: Block = {"type": "tool_result", "tool_use_id": message.tool_call_id}
    block |= plain_data(extra.get("block", {}))
    if "cache_control" in extra:  # as format 1 stored it
        block["cache_control"] = plain_data(extra["cache_control"])
    content, spelling = _content(message), extra.get("content")
    if content or spelling == "list":
        block["content"] = content
    elif spelling != "absent":
        block["content"] = None if spelling == "null" else message.text
    return block | ({"is_error": True} if message.is_error and "status" not in block else {})


def _repeat_toolsets(turns: list[Turn]) -> None:
    """A result names the toolset of its call, which one made elsewhere or by a view does not."""
    toolsets = {}
    for block in (block for turn in turns for block in _as_blocks(turn["content"])):
        if block.get("type") == "tool_use":
            toolsets[block["id"]] = block.get("toolset_name")
        elif block.get("type") == "tool_result" and block["tool_use_id"] in toolsets:
            if toolset := toolsets[block["tool_use_id"]]:
                block["toolset_name"] = toolset
            elif block.get("toolset_name"):
                del block["toolset_name"]


def _drop_stray_results(turns: list[Turn]) -> None:
    """A view has none, but a slice of a transcript may begin after a server tool's call."""
    called: set[str] = set()
    for turn in turns:
        if turn["role"] == "assistant" and isinstance(blocks := turn["content"], list):
            called.update(str(block["id"]) for block in blocks if "id" in block)
            turn["content"] = [
                block
                for block in blocks
                if "tool_use_id" not in block or str(block["tool_use_id"]) in called
            ] or "[Content left out]"


def _limit_marks(system: Turn, turns: list[Turn]) -> None:
    """Keep the latest marks, and the system prompt's last, which outlasts every fold."""
    in_system = list(_marked([system]))
    marked = [*in_system[:-1], *_marked(turns), *in_system[-1:]]
    for block in marked[:-_MOST_MARKS]:
        del block[_MARK]


def _place_marks(system: Turn, turns: list[Turn], lifetime: bool | str) -> None:
    """Mark the prefixes that later requests will share, and leave one mark for the tools.

    The whole request is the next one's prefix. If the latest request is then shown redacted, what
    came before it still is. After a fold, the system prompt is.
    """
    if lifetime not in (True, "5m", "1h"):
        raise InputError('cache must be True, False, "5m" or "1h"')
    for block in list(_marked([system, *turns])):
        del block[_MARK]
    request = max((at for at, turn in enumerate(turns) if _is_request(turn)), default=0)
    for turn in [system, *turns[:request][-1:], *turns[-1:]]:
        if isinstance(turn["content"], str):
            turn["content"] = [{"type": "text", "text": turn["content"]}]
        markable = [block for block in turn["content"] if block.get("type") not in _UNMARKABLE]
        for block in markable[-1:]:
            block[_MARK] = {"type": "ephemeral"} | ({} if lifetime is True else {"ttl": lifetime})


def _is_request(turn: Turn) -> bool:
    content = turn["content"]
    return turn["role"] == "user" and (
        isinstance(content, str) or content[-1].get("type") != "tool_result"
    )


def _marked(holders: list[Any]) -> Iterator[Block]:
    for holder in holders:
        if isinstance(holder, dict):
            if isinstance(holder.get("content"), list):
                yield from _marked(holder["content"])
            if holder.get(_MARK):
                yield holder
