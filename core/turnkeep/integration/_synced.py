"""What `sync` returns: where a list's messages are stored, and the view to send for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from turnkeep._log.refs import positions_of
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._session.session import Session, logger
from turnkeep._views.policy import Limits
from turnkeep.integration._calls import ViewItem, as_items, with_room_for
from turnkeep.integration._copies import ListItem
from turnkeep.integration._own_messages import Cursor
from turnkeep.integration._system import Changes, changed_view, view_with_system

Inserted = tuple[Message, str | None]
"""A message that is sent but not stored, and the ref of the one that follows it, if any does."""


@dataclass(frozen=True, repr=False)
class ViewInputs:
    """All that a list's view is made from. Holding the tail keeps other writers from moving it."""

    session: Session
    tail: Tail
    limits: Limits
    every_system: bool = True
    changes: Changes = field(default_factory=dict)
    unstored: Sequence[Inserted] = ()
    prompt: Sequence[str | None] = ()
    """The refs of the system messages that open the list. They lead, whenever they were stored."""
    turn: Sequence[ListItem] = ()
    """The list's latest request, and the work on it."""


@dataclass(frozen=True)
class Synced:
    """A list of messages, once the memory has it.

    Attributes:
        cursor: JSON data to give to the next `sync` of the same list. It holds no text.
        refs: For each message of the list, the ref that it is stored under, or None.
        added: How many messages were stored just now.
    """

    cursor: Cursor
    refs: list[str | None]
    added: int
    _inputs: ViewInputs = field(repr=False)

    def view(
        self,
        *,
        query: str | None = None,
        revised: Mapping[str, Message | None] | None = None,
        inserted: Sequence[Inserted] = (),
    ) -> list[ViewItem]:
        """The messages to send for this list, as the session was when `sync` returned.

        Args:
            query: A request that is not stored yet, to recall passages for.
            revised: By ref, what to send in place of stored messages for this call, or None.
            inserted: Messages to send and not store, each with the ref of the one that follows
                it, or None for the end. Count them in the `reserve` that `sync` gets.
        """
        inputs, revised = self._inputs, revised or {}
        changes = dict(inputs.changes)
        for ref, message in revised.items():
            entry = inputs.tail.entry(position := positions_of(ref).start)
            # Private text is shown for its own turn only, in whatever version.
            if not (message and entry and entry.redacted) or position in changes:
                changes[position] = message
        items = self._view(inputs.limits, query, changes)
        if missing := self._missing(items, revised):
            name = inputs.session.address.session_id
            logger.warning("The view of session %r lacks the request, so it is added.", name)
            limits = with_room_for(inputs.session, inputs.limits, [each for each, _ in missing])
            items = self._view(limits, query, changes)
        inserted = [*inputs.unstored, *missing, *inserted]
        return _with_inserted(items, inserted) if inserted else items

    def _view(self, limits: Limits, query: str | None, changes: Changes) -> list[ViewItem]:
        inputs = self._inputs
        if not inputs.every_system:
            return as_items(changed_view(inputs.session, inputs.tail, limits, query, changes))
        items = as_items(view_with_system(inputs.session, inputs.tail, limits, query, changes))
        return sorted(items, key=lambda item: [*inputs.prompt, item.ref].index(item.ref))

    def _missing(self, items: list[ViewItem], revised: Mapping[str, object]) -> list[Inserted]:
        """The open turn, if other writers have pushed its request out of the view."""
        turn, shown = self._inputs.turn, {item.ref for item in items}
        if not turn or turn[0].ref in shown or turn[0].ref in revised:
            return []
        text = turn[0].message.text
        if any(item.message.role == "user" and text in item.message.text for item in items):
            return []
        return [
            (item.message, next((later.ref for later in turn[at:] if later.ref in shown), None))
            for at, item in enumerate(turn)
            if item.ref not in shown and not (item.copy and item.copy.erased and not item.edited)
        ]


def _with_inserted(view: list[ViewItem], inserted: Sequence[Inserted]) -> list[ViewItem]:
    """A system message goes to the head, and so does one whose follower has left the view."""
    roles = [item.message.role for item in view]
    head = next((at for at, role in enumerate(roles) if role != "system"), len(view))
    places = {item.ref: at for at, item in enumerate(view)} | {None: len(view)}
    results = {item.message.tool_call_id: at for at, item in enumerate(view)}
    own_calls = {call.id for message, _ in inserted for call in message.tool_calls}
    ahead: dict[int, list[ViewItem]] = {}
    for message, follower in inserted:
        item = ViewItem(message, None, ())
        if message.role != "tool" or message.tool_call_id in own_calls:
            at = places.get(follower, head)
            ahead.setdefault(min(at, head) if message.role == "system" else at, []).append(item)
        elif message.tool_call_id in results:  # it takes the place of the view's stand-in
            view[results[message.tool_call_id]] = item
    for at in sorted(ahead, reverse=True):
        view[at:at] = ahead[at]
    return view
