"""What was really said in the open turn, where the log holds other text."""

from collections.abc import Sequence
from itertools import pairwise

from turnkeep._log.entry import Entry, is_request
from turnkeep._log.tail import Tail
from turnkeep._messages.echoes import EchoRemover
from turnkeep._messages.incoming import Incoming, without_echoes
from turnkeep._messages.message import Message
from turnkeep._views.exchanges import ends_turn

_MOST_HELD = 256


class LiveText:
    """Held by one memory object, and never written."""

    def __init__(self) -> None:
        self._held: tuple[str, list[Entry]] = "", []  # a generation, and entries of that log
        self._removed: dict[str, str] = {}
        self._is_answered = False

    def without_echoes(self, batch: Sequence[Incoming]) -> list[Incoming]:
        """The messages without what `redact` has removed from earlier ones of their turn."""
        cleaned = []
        for each in batch:
            if is_request(each.stored) and self._is_answered:
                self._removed = {}
            cleaned.append(without_echoes(each, self._removed) if self._removed else each)
            self._removed = {**self._removed, **each.removed}
            self._is_answered = each.stored.role == "assistant" and not each.stored.tool_calls
        return cleaned

    def hide_echoes(self, text: str) -> str:
        """The same for other text that is stored in this turn."""
        return EchoRemover(self._removed)(text) if self._removed else text

    def note(
        self, generation: str, stored: Sequence[Entry], live: Sequence[Message | None]
    ) -> None:
        """These entries were stored, each with its live message if it has one."""
        held = list(self._held[1]) if generation == self._held[0] else []
        for entry, message in zip(stored, live, strict=True):
            if ends_turn(entry, None):
                held.clear()
            elif message:
                held.append(entry.shown_as(message, "live"))
        # However long a tool loop gets, its request stays.
        requests = [entry for entry in held[:-_MOST_HELD] if entry.is_request]
        self._held = generation, requests[-1:] + held[-_MOST_HELD:]

    def forget(self, generation: str, before: float) -> None:
        own, held = self._held
        if own == generation and (self._is_answered or not held or held[0].position < before):
            self._removed = {}
        if own == generation and held and held[0].position < before:
            self._held = own, [entry for entry in held if entry.position >= before]

    def shown_in(self, tail: Tail) -> Tail:
        generation, held = self._held
        if not held or generation != tail.head.generation:
            return tail
        # Another object may have stored the answer, and it may be out of the tail by now.
        steps = pairwise([None, *reversed(tail.entries)])
        ends = (each.position for after, each in steps if each and ends_turn(each, after))
        answered = next(ends, -1)
        return tail.showing(
            {
                entry.position: entry
                for entry in held
                if entry.position > answered
                and (stored := tail.entry(entry.position))
                and not stored.erased
            }
        )
