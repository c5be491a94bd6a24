"""Changes the branch once each message's copy is known: keep the common start, append the rest."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from turnkeep._log.archiving import NewFiles, restored
from turnkeep._log.branch import merged
from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog
from turnkeep._log.refs import positions_of, ref_to
from turnkeep._log.system_messages import mark_replacements
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._session import branching, history, writing
from turnkeep._session.erasing import erase
from turnkeep._session.metadata import annotate, metadata_of
from turnkeep._session.session import Session, after_storing
from turnkeep._views.policy import Limits
from turnkeep._views.providers.reasoning import is_bound
from turnkeep.integration._stubs import Stub, notes_of, with_notes


class Addition(NamedTuple):
    """A message for the end of the branch. It takes over the pin and the metadata of `earlier`."""

    message: Message | None
    """With None, `earlier` is copied, with its time."""
    earlier: Stub | None = None


def follow(
    session: Session,
    held: Iterable[Stub],
    kept: Iterable[Stub],
    additions: Sequence[Addition],
    limits: Limits,
    **notes: str | None,
) -> list[int]:
    """Replace `held` on the branch by `kept` and then `additions`. Return where those went.

    A log can't change in its middle, so all that follows an edit is among the additions. Each is
    stored with `notes`. The copy of an erased message is a marker again.
    """
    pinned, metadata = set[int](), {}
    if earlier := [each.earlier.position for each in additions if each.earlier]:
        tail = session.stored_tail()  # while they are still on the branch
        pinned = {pin.position for pin in tail.ledger.pins}
        metadata = metadata_of(session.log, tail, earlier)
    before, after = ({stub.position for stub in stubs} for stubs in (held, kept))
    if before != after:
        branching.change_branch(session, before - after, after - before)
    positions: list[int] = []
    for is_copy, group in groupby(additions, lambda each: each.message is None):
        run = list(group)
        if is_copy:
            originals = [each.earlier.position for each in run if each.earlier]
            positions += _copy(session, originals, pinned, limits, notes)
        else:
            messages = [with_notes(each.message, **notes) for each in run if each.message]
            refs = writing.add(session, messages, writing.Options(limits=limits))
            positions += [positions_of(ref).start for ref in refs]
    for addition, position in zip(additions, positions, strict=True):
        if addition.earlier:
            if addition.message and addition.earlier.position in pinned:
                history.pin(session, ref_to(position))
            if values := metadata[addition.earlier.position]:
                annotate(session, ref_to(position), values)
    return positions


def _copy(
    session: Session,
    positions: list[int],
    pinned: set[int],
    limits: Limits,
    notes: dict[str, str | None],
) -> list[int]:
    """Append the entries as they are stored, so that nothing is redacted twice or comes back."""
    log, policy, tail = session.log, session.policy.within(limits), session.stored_tail()
    originals = _entries_at(log, tail, positions)
    copies = [_copy_of(each, each.position in pinned, notes) for each in originals]
    mark_replacements(tail.systems, tail.ledger.opening, copies)
    files: dict[str, NewFiles] = {}
    for at, original in enumerate(originals):
        if link := original.archived:
            if link.archive not in files:
                files[link.archive] = NewFiles(log, link.archive, tail.head.generation)
            copies[at] = files[link.archive].move_out(
                copies[at], original.message.text, link.tokens
            )
    settings, ttl = session.stored_settings(policy), session.settings.ttl
    head, _ = log.append(tail, copies, policy.needs, settings, ttl)
    for each in files.values():
        each.confirm(head)
    for original, made in zip(_entries_at(log, tail, positions), copies, strict=True):
        if original.erased and not made.erased:  # erased meanwhile
            erase(session, made.ref)
    with after_storing("fold them"):
        tail = log.checkpoint_if_due(session.stored_tail(), policy.needs)
        writing.share_fold_and_recall(session, policy, tail)
    return [each.position for each in copies]


def _copy_of(entry: Entry, is_pinned: bool, notes: dict[str, str | None]) -> Entry:
    # With `copy_of`, an erasure finds all copies of one message.
    first = notes_of(entry.message).get("copy_of") or entry.message.extra.get("copy_of")
    notes = notes_of(entry.message) | notes | {"copy_of": first or entry.ref}
    made = restored(entry)
    made.message = with_notes(made.message, **notes)
    made.pinned, made.batch_key, made.token_ratio = is_pinned, None, None
    if is_bound(made):  # its reasoning was signed over messages that have changed
        made.prefix = made.prefix or "unknown"
    return made


def _entries_at(log: SessionLog, tail: Tail, positions: Sequence[int]) -> list[Entry]:
    """Read them afresh from the store, so that the caller may change them."""
    spans = merged(range(position, position + 1) for position in positions)
    read = (log.entries(tail.head._replace(length=span.stop), span.start) for span in spans)
    by_position = {entry.position: entry for entries in read for entry in entries}
    return [by_position[position] for position in positions]
