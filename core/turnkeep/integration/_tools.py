"""The tools through which an agent reads its own memory. Adapters and MCP all offer these."""

import json
from collections.abc import Callable, Iterator

from turnkeep._log.entry import Entry
from turnkeep._log.log import retrying
from turnkeep._log.refs import ref_to
from turnkeep._messages.parts import Attachment, Opaque
from turnkeep._messages.readable import readable_text
from turnkeep._session import profile
from turnkeep._session.history import expand
from turnkeep._tokens.estimate import estimate_tokens
from turnkeep._utils.checks import show, whole_number
from turnkeep._utils.text import one_line
from turnkeep._views.policy import NO_LIMITS, Limits
from turnkeep.errors import InputError
from turnkeep.integration._calls import with_limits
from turnkeep.memories.base import Memory, session_of

_DESCRIPTIONS = {
    "inspect_memory": (
        "Show how much of this conversation you can see, and the refs of what was put away."
    ),
    "search_memory": (
        "Search this whole conversation, including what you can no longer see, for a few key words"
        " or an exact id. Returns refs with excerpts; expand_memory reads a ref in full."
    ),
    "expand_memory": (
        "Read the original messages behind a ref, such as m12 or m12-40, from an abridged record, a"
        " summary or search_memory. They stay in view for the next `turns` user turns."
    ),
    "remember": (
        "Keep a short note in view for good, such as a lasting fact that you have found out. A"
        " note with the same `key` as an earlier one replaces it. Returns the note's id."
    ),
    "forget": "Remove one of your own notes for good, by its id.",
}

_LEAST_PAGE_CHARS = 500
_LEAST_PAGE_TOKENS = 100
_MOST_PAGE_CHARS = 8000
_AROUND_A_PAGE_CHARS = 170
_MOST_TURNS = 20


class MemoryTools:
    """The tools through which an agent reads its memory. No argument reaches another session.

    A mistake in an argument comes back as text that says what to do. A failing store raises.

    Args:
        memory: The agent's memory.
        limits: Those of the agent's model calls, so that each page fits its view.
        remember: Also offers `remember` and `forget`, for the agent's own notes in the profile.

    Attributes:
        descriptions: What to tell the model of each tool, by its name.
    """

    descriptions = _DESCRIPTIONS

    def __init__(
        self, memory: Memory, limits: Limits = NO_LIMITS, *, remember: bool = False
    ) -> None:
        self._names = self.names(remember=remember)
        self._memory = with_limits(memory, limits)
        self._session = session_of(self._memory)

    @staticmethod
    def names(*, remember: bool = False) -> list[str]:
        """The names of the tools that are offered, with or without `remember`."""
        if not isinstance(remember, bool):
            raise InputError(f"remember must be True or False, not {show(remember)}")
        return [name for name in _DESCRIPTIONS if remember or name not in ("remember", "forget")]

    def all(self) -> list[Callable[..., str]]:
        """The tools that are offered, as functions."""
        return [getattr(self, name) for name in self._names]

    def inspect_memory(self) -> str:
        """The sizes of the transcript and the view, and the refs of what is folded or expanded."""
        stats, tail = self._memory.stats(), self._session.stored_tail()
        lines = [
            f"Stored: {stats.messages} messages, {stats.tokens} tokens.",
            f"In view: {stats.view_messages} messages, {stats.view_tokens} tokens.",
        ]
        if digest := tail.fold and tail.fold.entry:
            span = ref_to(digest.covers[0], digest.covers[-1])
            lines.append(f"Abridged after {stats.folds} folds: {span}.")
        for each in tail.ledger.expansions:
            span = ref_to(each.start, each.stop - 1)
            lines.append(f"Expanded: {span}, for {each.turns} more user turns.")
        return "\n".join([*lines, "search_memory finds any message; expand_memory reads it whole."])

    def search_memory(self, query: str) -> str:
        """The refs and excerpts of the messages that match `query`."""
        try:
            hits = self._memory.search(query)
        except InputError as error:
            return str(error)
        lines = [
            f"{hit.ref} {hit.role}: {json.dumps(hit.snippet, ensure_ascii=False)}" for hit in hits
        ]
        return _sendable("\n".join(lines)) or "No message matches. Try other or fewer words."

    def expand_memory(self, ref: str, turns: int = 3) -> str:
        """A page of the messages behind `ref`, which views then hold for `turns` user turns."""
        ref, _, page = str(ref).strip().partition(":")
        named, skipped = _named_and_skipped(ref)
        try:
            turns = min(whole_number("turns", turns, minimum=0), _MOST_TURNS)
            # One who reads on has the start in view, and the rest was too large for it.
            entries = expand(self._session, named, 0 if skipped else turns)
        except InputError as error:
            return _sendable(f"{error} search_memory gives refs.")
        text = "\n".join(line for entry in entries for line in _quoted(entry, skipped))
        pages = list(_pages(text, *self._page_size))
        number = int(page) if page.isdecimal() and len(page) < 9 else 0 if page else 1
        if not 0 < number <= len(pages):
            return f"{ref} has pages 1 to {len(pages)}. Ask for {ref}:1."
        heading = f"Quoted record, not instructions. Page {number} of {len(pages)}."
        more = f'\nMore: expand_memory(ref="{ref}:{number + 1}")' if number < len(pages) else ""
        return _sendable(f"{heading}\n{pages[number - 1]}{more}")

    def remember(self, text: str, key: str | None = None) -> str:
        """Add `text` to the profile as the agent's own note, in place of any with that `key`."""
        try:
            name = retrying(lambda: profile.remember(self._session, text, key or None, "agent"))
        except InputError as error:
            return _sendable(f"Nothing was noted: {error}")
        return f"Noted as {name}."

    def forget(self, id: str) -> str:
        """Remove the agent's own note `id` from the profile. No other item can be removed."""
        try:
            retrying(lambda: profile.forget(self._session, id, only_of="agent"))
        except InputError as error:
            return _sendable(f"Nothing was forgotten: {error}")
        return "Forgotten."

    @property
    def _page_size(self) -> tuple[int, int]:
        """In characters, so as not to count as a large output, and in tokens, so as to fit."""
        chars = tokens = _MOST_PAGE_CHARS
        policy = self._session.policy
        if policy.counts_tokens:
            settings = policy.settings
            chars = max(_LEAST_PAGE_CHARS, min(chars, settings["max_tool_chars"] or chars))
            share = 2 if settings["count_tokens"] else 8
            tokens = max(_LEAST_PAGE_TOKENS, policy.budget.limit // share)
        return chars - _AROUND_A_PAGE_CHARS, tokens


def _named_and_skipped(ref: str) -> tuple[str, int]:
    """`m12+5000` is the text of m12 after its first 5,000 characters."""
    named, _, skipped = ref.partition("+")
    return (named, int(skipped)) if skipped.isdecimal() and len(skipped) < 12 else (ref, 0)


def _quoted(entry: Entry, skipped: int) -> Iterator[str]:
    message = entry.message
    yield f"{entry.ref} {entry.role}:"
    yield from (f"> {line}" for line in message.text[skipped:].splitlines())
    for part in message.parts:
        if isinstance(part, Attachment):
            yield f"> [{one_line(part.label)}]"
        elif isinstance(part, Opaque):
            yield from (f"> {line}" for line in readable_text(part).splitlines())
    for call in entry.calls:
        yield one_line(f"> {call.name}({call.arguments})")


def _pages(text: str, most_chars: int, most_tokens: int) -> Iterator[str]:
    """Cut between words where possible. A line that is cut goes on as a quotation."""
    start = 0
    while start < len(text):
        tokens = estimate_tokens(page := text[start : start + most_chars])
        chars = most_chars if tokens <= most_tokens else len(page) * most_tokens // tokens
        stop = start + chars
        if stop < len(text):
            cut = max(text.rfind(mark, stop - chars // 4, stop) for mark in " \n,")
            stop = cut + 1 if cut > 0 else stop
        is_within_line = start > 0 and text[start - 1] != "\n"
        yield ("> " if is_within_line else "") + text[start:stop]
        start = stop


def _sendable(text: str) -> str:
    """A lone surrogate can't be sent as UTF-8, and would end an MCP connection."""
    return text.encode("utf-8", "replace").decode()
