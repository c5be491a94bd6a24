"""Keeps the profile as it was when an edit gives messages new positions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from turnkeep._log.profile_items import notes_in
from turnkeep._log.records import Forgotten, Record, Remembered
from turnkeep._log.tail import Tail
from turnkeep._session.scope_profile import announce_change
from turnkeep._session.session import Session
from turnkeep.integration._copies import ListItem


class ProfileCarrier:
    """Stores again, for the new positions, what was forgotten and what an agent had noted.

    Args:
        session: The session.
        before: Its tail before the edit.
        moving: The positions of the messages that are about to be stored again.
    """

    def __init__(self, session: Session, before: Tail, moving: Sequence[int]) -> None:
        self._session = session
        self._waiting = [each._replace(since=None) for each in before.ledger.forgotten if each.stop]
        self._unplaced = set(moving)
        self._moved: dict[int, int] = {}
        self._edited: set[int] = set()
        self._notes = defaultdict[int, list[int]](list)  # by the message that they follow
        for note in notes_in(before) if moving else ():
            if note.source == "agent" and note.position > min(moving):
                for entry in session.log.branch_before(before, note.position, page=8):
                    self._notes[entry.position].append(note.position)
                    break

    def has_notes_after(self, item: ListItem) -> bool:
        return item.copy is not None and item.copy.position in self._notes

    def carry_to(self, items: Sequence[ListItem], positions: Sequence[int]) -> None:
        """Call this when the items have just been stored at these positions."""
        followed = []
        for item, position in zip(items, positions, strict=True):
            if item.copy:
                self._moved[item.copy.position] = position
                self._unplaced.discard(item.copy.position)
                followed += self._notes.get(item.copy.position, [])
                if item.edited:
                    self._edited.add(item.copy.position)
        if not (self._waiting or followed):
            return
        session, tail = self._session, self._session.stored_tail()
        records: list[Record] = [*self._forgotten(tail), *self._noted(tail, followed)]
        if records:
            session.log.append(tail, records, session.policy.needs)
            announce_change(session.log)

    def _forgotten(self, tail: Tail) -> Iterator[Forgotten]:
        """Those whose message and correction both have their new positions by now."""
        waiting, self._waiting = self._waiting, []
        for each in waiting:
            named = {each.position, each.correction}
            if not named.isdisjoint(self._unplaced):
                self._waiting.append(each)
            elif not named.isdisjoint(self._moved) and (span := self._span_now(tail, each)):
                if each.correction is None:
                    yield span
                elif (now := self._moved.get(each.correction, each.correction)) in tail.branch:
                    yield span._replace(correction=now)

    def _span_now(self, tail: Tail, span: Forgotten) -> Forgotten | None:
        """None if an edit has taken these words out of the message."""
        position = self._moved.get(span.position, span.position)
        if span.position not in self._edited:
            return span._replace(position=position)
        entries = self._session.log.entries_at(tail.head, [span.position, position])
        words = entries[span.position].message.text[span.start : span.stop]
        start = entries[position].message.text.find(words) if words else -1
        return Forgotten(position, start, start + len(words)) if start >= 0 else None

    def _noted(self, tail: Tail, positions: Sequence[int]) -> Iterator[Remembered]:
        """Those of these notes that the edit has dropped, unless they were erased meanwhile."""
        in_force = {note.position for note in tail.ledger.agent_notes}
        for at in (at for at in positions if at not in in_force):
            (note,) = self._session.log.read(tail.head, at, at + 1)
            if isinstance(note, Remembered) and note.text:
                request = note.request and self._moved.get(note.request, note.request)
                yield note._replace(request=request)
