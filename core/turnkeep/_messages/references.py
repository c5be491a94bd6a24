"""Blocks that name other blocks, and that a provider refuses without them.

A view keeps a reference only while it has what that names. A new kind is a row in `_REFERENCES`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from turnkeep._messages.blocks import FREE_KEYS, Block, block_of, find, objects_within
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Opaque, Part, Text, ToolCall
from turnkeep._messages.readable import as_text, readable_text

Kind = Literal["call", "result", "document", "search_result"]


class _Reference(NamedTuple):
    within: str
    """The field that holds the referring object, or the end of the type of a block that is one."""
    path: str
    """Where that object has the name."""
    names: Kind


_REFERENCES = (
    _Reference("caller", "tool_id", "call"),  # a call that Claude made from code
    _Reference("caller", "caller_id", "call"),  # and one that OpenAI did
    _Reference("citations", "document_index", "document"),
    _Reference("citations", "search_result_index", "search_result"),
    _Reference("_tool_result", "tool_use_id", "call"),  # the tools that Claude runs itself
    _Reference("_tool_use", "id", "result"),
    _Reference("program_output", "call_id", "call"),
    # The same in LangChain's standard blocks.
    _Reference("annotations", "extras.document_index", "document"),
    _Reference("annotations", "extras.search_result_index", "search_result"),
    _Reference("server_tool_result", "tool_call_id", "call"),
    _Reference("server_tool_call", "id", "result"),
)
_HOLDERS = frozenset(reference.within for reference in _REFERENCES)
_SOURCE_KINDS: dict[str, Kind] = {
    "document": "document",
    "text-plain": "document",
    "search_result": "search_result",
}
_LEFT_OUT = "[Content left out]"
_RESULT_KEYS = ("tool_use_id", "tool_call_id")
_CALL_KEYS = ("call_id", "id")


class Need(NamedTuple):
    """What a reference names: a call or its result by id, or a source by its place among them."""

    kind: Kind
    name: str | int
    title: str | None = None
    quote: str = ""


class Source(NamedTuple):
    """A document or search result that a reply can cite."""

    kind: Kind
    title: str | None
    text: str

    def is_cited_by(self, need: Need) -> bool:
        """Its place is not enough, since it moves up when a view leaves out an earlier one."""
        if self.title and need.title and self.title != need.title:
            return False
        return not self.text or need.quote in self.text


class Links(NamedTuple):
    """What one message needs, and what it has for others to name."""

    needs: frozenset[Need]
    offers: frozenset[Need]
    sources: tuple[Source, ...]


def links_of(message: Message) -> Links:
    needs: set[Need] = set()

    def note(need: Need) -> bool:
        needs.add(need)
        return True

    without_unmet(message, note)
    offers = frozenset(offer for part in message.parts if (offer := _offer(part)))
    sources = tuple(source for part in message.parts for source in _sources(part))
    return Links(frozenset(needs), offers, sources)


def without_unmet(message: Message, is_met: Callable[[Need], bool]) -> Message:
    """Return the message without the references that are not met.

    A result that has lost its call stays as text. A call goes, as the model might imitate its text.
    """
    parts: list[Part | None] = []
    for part in message.parts:
        block = block_of(part) if isinstance(part, Opaque) else {}
        kind = str(block.get("type"))
        if not all(map(is_met, _needs(block, kind.endswith))):
            parts.append(None if kind.endswith(("_use", "_call")) else as_text(part))
        else:
            parts.append(part.model_copy(update={"extra": _pruned(part.extra, is_met)}))
    kept = [part for part in parts if part]
    if len(kept) < len(parts) and (not kept or kept[-1].type == "reasoning"):
        kept.append(Text(text=_LEFT_OUT))  # a reply can't be empty, or end in thinking
    return message.model_copy(
        update={"parts": tuple(kept), "extra": _pruned(message.extra, is_met)}
    )


def linked_parts(parts: Sequence[Part]) -> list[list[int]]:
    """Return the indexes of each call that a provider ran, with those of its results."""
    linked: dict[str | int, list[int]] = {}
    for at, part in enumerate(parts):
        if isinstance(part, Opaque) and (offer := _offer(part)):
            linked.setdefault(offer.name, []).append(at)
    return [indexes for indexes in linked.values() if len(indexes) > 1]


def replace_linked(before: Sequence[Part], after: Sequence[Part]) -> list[Part]:
    """Return `after`, which is `before` with some parts replaced, less their partners."""
    dropped: set[int] = set()
    for indexes in linked_parts(before):
        replaced = [at for at in indexes if not isinstance(after[at], Opaque)]
        if replaced:
            dropped |= set(indexes) - {replaced[-1]}
    return [part for at, part in enumerate(after) if at not in dropped]


def _offer(part: Part) -> Need | None:
    if isinstance(part, ToolCall):
        return Need("call", part.id)
    block = block_of(part) if isinstance(part, Opaque) else {}
    kind = str(block.get("type"))
    if kind in ("tool_search_call", "tool_search_output") and not block.get("call_id"):
        return Need("call", "tool_search")  # only their order pairs these
    if kind in ("executable_code", "code_execution_result"):  # Gemini's, likewise
        return Need("call", "code_execution")
    for key in (*_RESULT_KEYS, *_CALL_KEYS):
        if isinstance(name := block.get(key), str):
            is_result = key in _RESULT_KEYS or kind.endswith("_output")
            return Need("result" if is_result else "call", name)
    return None


def _sources(part: Part) -> Iterator[Source]:
    if isinstance(part, Attachment):
        if part.kind == "file":
            yield Source("document", block_of(part).get("title"), "")
        return
    for block in objects_within(block_of(part)):  # a fetched page is a document inside a result
        if kind := _SOURCE_KINDS.get(str(block.get("type"))):
            is_binary = find(block, "source.type") in ("base64", "url", "file")
            text = "" if is_binary else _unspaced(readable_text(part))
            yield Source(kind, block.get("title"), text)


def _needs(referring: object, stands_in: Callable[[str], bool]) -> Iterator[Need]:
    if not referring or not isinstance(referring, dict):
        return
    for reference in _REFERENCES:
        name = find(referring, reference.path) if stands_in(reference.within) else None
        if isinstance(name, str):
            yield Need(reference.names, name)
        elif isinstance(name, int):
            title = referring.get("document_title") or referring.get("title")
            quote = _unspaced(str(referring.get("cited_text") or ""))
            yield Need(reference.names, name, title and str(title), quote)


def _pruned(node: Any, is_met: Callable[[Need], bool]) -> Any:
    if isinstance(node, list):
        return [_pruned(item, is_met) for item in node]
    if not isinstance(node, dict):
        return node
    kept: Block = {}
    for key, value in node.items():
        if key in _HOLDERS and value:
            listed = value if isinstance(value, list) else [value]
            if met := [each for each in listed if all(map(is_met, _needs(each, key.__eq__)))]:
                kept[key] = met if listed is value else value
        else:
            kept[key] = value if key in FREE_KEYS else _pruned(value, is_met)
    return kept


def _unspaced(text: str) -> str:
    return "".join(text.split())
