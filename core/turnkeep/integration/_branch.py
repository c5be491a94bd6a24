"""Changes the branch once each message's copy is known: keep the common start, append the rest."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from turnkeep._log.archiving import NewFiles, restored
from turnkeep._log.entry import Entry
from turnkeep._log.refs import positions_of, ref_to
from turnkeep._log.system_messages import mark_replacements
from turnkeep._log.tail import EMPTY_TAIL, Tail
from turnkeep._messages.notes import notes_of, with_notes
from turnkeep._session import branching, history, writing
from turnkeep._session.erasing import erase
from turnkeep._session.metadata import annotate, metadata_of
from turnkeep._session.session import Session, after_storing
from turnkeep._views.policy import Limits
from turnkeep._views.providers.prefix import UNKNOWN_PREFIX
from turnkeep._views.providers.reasoning import is_bound
from turnkeep.integration._carrying import ProfileCarrier
from turnkeep.integration._copies import ListItem
from turnkeep.integration._stubs import Stub, StubReader


def common_start(reader: StubReader, items: Sequence[ListItem]) -> list[Stub]:
    """The copies that stay where they are, and give their items their positions.

    The log can't change in its middle. So a view shows an edit there in place of the stored text,
    until a digest would quote that text. An edit at the end is simply a new message, and so is one
    that views must show in another form than it is given.
    """
    kept: list[Stub] = []
    redacts = reader.session.settings.redact is not None
    for item in items:
        if not (stub := item.copy) or (kept and stub.position <= kept[-1].position):
            break
        has_other_form = redacts or stub.redacted or stub.archived or stub.erased
        if item.edited and (has_other_form or is_folded(stub, reader.tail)):
            break
        kept.append(stub)
        item.position = stub.position
    while kept and items[len(kept) - 1].edited:
        kept.pop()
    return kept


def is_folded(stub: Stub, tail: Tail) -> bool:
    return stub.role != "system" and stub.position < tail.folded_to


def replace_messages(
    session: Session,
    old: Iterable[Stub],
    kept: Iterable[Stub],
    new: Sequence[ListItem],
    limits: Limits,
    **notes: str | None,
) -> None:
    """Replace `old` on the branch by `kept` and then `new`, which get their positions.

    Each is stored with `notes`, and takes over its copy's pin, metadata and part in the profile.
    One that has only moved keeps its time too, and if it was erased, it is a marker again.
    """
    tail, pinned, metadata = EMPTY_TAIL, set[int](), {}
    if earlier := [item.copy.position for item in new if item.copy]:
        tail = session.stored_tail()  # while they are still on the branch
        pinned = {pin.position for pin in tail.ledger.pins}
        metadata = metadata_of(session.log, tail, earlier)
    carrier = ProfileCarrier(session, tail, earlier)
    before, after = ({stub.position for stub in stubs} for stubs in (old, kept))
    if before != after:
        branching.change_branch(session, before - after, after - before)
    positions: list[int] = []
    for batch in _batches(new, carrier):
        follows_system = bool(positions) and new[len(positions) - 1].role == "system"
        if _has_only_moved(batch[0]):
            positions += _copy(session, batch, pinned, carrier, limits, notes)
        else:
            messages = [with_notes(item.message, **notes) for item in batch]
            options = writing.Options(limits=limits, follows_system=follows_system)
            added = [positions_of(ref).start for ref in writing.add(session, messages, options)]
            carrier.carry_to(batch, added)
            positions += added
    for item, position in zip(new, positions, strict=True):
        item.position = position
        if item.copy and item.edited and item.copy.position in pinned:
            history.pin(session, ref_to(position))
        if item.copy and (values := metadata[item.copy.position]):
            annotate(session, ref_to(position), values)


def _batches(items: Sequence[ListItem], carrier: ProfileCarrier) -> Iterator[list[ListItem]]:
    """Those that can be appended together. An agent's note keeps its place between two."""
    for _, alike in groupby(items, _has_only_moved):
        batch = []
        for item in alike:
            batch.append(item)
            if carrier.has_notes_after(item):
                yield batch
                batch = []
        if batch:
            yield batch


def _has_only_moved(item: ListItem) -> bool:
    return item.copy is not None and not item.edited


def _copy(
    session: Session,
    items: list[ListItem],
    pinned: set[int],
    carrier: ProfileCarrier,
    limits: Limits,
    notes: dict[str, str | None],
) -> list[int]:
    """Append the entries as they are stored, so that nothing is redacted twice or comes back."""
    log, policy, tail = session.log, session.policy.within(limits), session.stored_tail()
    positions = [item.copy.position for item in items if item.copy]
    read = log.entries_at(tail.head, positions)
    originals = [read[position] for position in positions]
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
    carrier.carry_to(items, [each.position for each in copies])
    read = log.entries_at(tail.head, positions)
    for position, made in zip(positions, copies, strict=True):
        if read[position].erased and not made.erased:  # erased meanwhile
            erase(session, made.ref)
    with after_storing("fold them"):
        tail = log.checkpoint_if_due(session.stored_tail(), policy.needs)
        writing.share_fold_and_recall(session, policy, tail)
    return [each.position for each in copies]


def _copy_of(entry: Entry, is_pinned: bool, notes: dict[str, str | None]) -> Entry:
    # With `copy_of`, an erasure finds all copies of one message.
    notes = notes_of(entry.message) | notes | {"copy_of": ref_to(entry.first_position)}
    made = restored(entry)
    made.message = with_notes(made.message, **notes)
    made.pinned, made.batch_key, made.token_ratio = is_pinned, None, None
    if is_bound(made):  # its reasoning was signed over messages that have changed
        made.prefix = made.prefix or UNKNOWN_PREFIX
    return made
