"""Changes which messages are on the branch, and copies none of them."""

from collections.abc import Iterator, Set
from itertools import takewhile

from turnkeep._log.branch import Branch, merged
from turnkeep._log.entry import Entry
from turnkeep._log.ledger import Ledger
from turnkeep._log.log import SessionLog
from turnkeep._log.records import Fold, Restart, Rewind
from turnkeep._log.refs import ref_to
from turnkeep._log.tail import Tail
from turnkeep._search.sources import with_recalled_text
from turnkeep._session.lookup import NEIGHBOURHOOD, entry_named
from turnkeep._session.scope_profile import announce_change
from turnkeep._session.session import Session, after_storing


def rewind(session: Session, ref: str) -> None:
    """Take this message and all after it off the branch."""
    tail = session.log.tail()
    end = entry_named(session, tail, ref, erased=True).position
    _reapply_changes(session, _go_back(session, tail, end, asked=True), end, set(), set())


def resume_after(session: Session, ref: str) -> None:
    """Make the branch what it was just after this message, even if that was abandoned."""
    tail = session.log.tail()
    length = entry_named(session, tail, ref, erased=True, abandoned=True).position + 1
    # The folds that followed the message come along.
    for record in session.log.read(tail.head, length, length + NEIGHBOURHOOD):
        if isinstance(record, Entry | Rewind | Restart):
            break
        length += 1
    if length < tail.head.length:
        _go_back(session, tail, length)


def change_branch(session: Session, removed: Set[int], restored: Set[int]) -> None:
    """Go back to the new branch's last message, for its folds, and change what still differs."""
    before = session.log.tail()
    last_kept, end = -1, before.head.length
    for entry in session.log.branch_before(before, before.head.length):
        if entry.position not in removed:
            last_kept = entry.position
            break
        end = entry.position
    if restored and max(restored) > last_kept:
        end = max(restored)
        resume_after(session, ref_to(end))
    elif end < before.head.length:
        _go_back(session, before, end)
    _reapply_changes(session, before.branch, end, removed, restored)


def _go_back(session: Session, tail: Tail, length: int, *, asked: bool = False) -> Branch:
    """Make the branch what it was when the log had `length` records. Returns the one it ends."""
    then = session.log.tail_at(tail.head, length)
    ledger = then.ledger.of_the_branch()
    if _can_keep_fold(session, tail, then):
        ledger.fold, ledger.folded_to = tail.fold_position, tail.folded_to
    if then.ledger.rewind < 0 or length in tail.branch:
        record = Rewind.of(length, ledger, then.abandoned_by, asked)
    else:  # a return to an abandoned branch, whose ranges the ledger must see to drop its pins
        record = Rewind.standing_alone(length, ledger, then.branch)
    overtaken = _append_rewind(session, tail, record)
    return (overtaken or tail).branch


def _append_rewind(session: Session, tail: Tail, record: Rewind) -> Tail | None:
    """If another writer got in first, returns the tail just before the record."""
    head, after = session.log.append(tail, [record], session.policy.needs)
    with after_storing("tell the scope's other sessions", done="rewound"):
        announce_change(session.log)
    return None if after else session.log.tail_at(head, head.length - 1)


def _can_keep_fold(session: Session, now: Tail, then: Tail) -> bool:
    """The messages of one large add fold only at its end. That fold serves for its middle too."""
    fold, request, length = now.fold, then.ledger.request, then.head.length
    if not fold or not then.folded_to < fold.stop < length or length - 1 not in now.branch:
        return False
    hides_request = request is not None and request < fold.stop and request != fold.request
    if fold.start != then.ledger.start or hides_request:
        return False
    policy = session.policy
    then = session.log.tail_at(now.head, length, policy.needs)
    return bool(policy.fold_due(with_recalled_text(session.log, then)))


def _reapply_changes(
    session: Session, before: Branch, end: int, removed: Set[int], restored: Set[int]
) -> None:
    """Remove and restore messages up to `end`, with the earlier changes that going back undid."""

    def is_wanted(position: int) -> bool:
        return position in restored or (position in before and position not in removed)

    tail = session.log.tail()
    moved = merged(set(before.abandoned) ^ set(tail.branch.abandoned))
    suspects = {*removed, *restored}.union(
        position for span in moved for position in range(span.start, min(span.stop, end))
    )
    if differing := {at for at in suspects if is_wanted(at) != (at in tail.branch)}:
        _toggle_on_branch(session, tail, differing)


def _toggle_on_branch(session: Session, tail: Tail, positions: Set[int]) -> None:
    """Take those of these messages that are on the branch off it, and put the others on."""
    log, ledger = session.log, tail.ledger.of_the_branch()
    messages = list(_with_following(log, tail, positions))
    if not messages:
        return
    leaving = [span for entry, span in messages if entry.position in tail.branch]
    returning = Branch(span for entry, span in messages if entry.position not in tail.branch)
    still_off = [
        span for gap in tail.branch.abandoned for span in _outside(gap, returning.abandoned)
    ]
    stored, tail = tail, tail._replace(branch=Branch([*still_off, *leaving]))
    ledger.abandoned += len(leaving) - (len(messages) - len(leaving))
    ledger.revised = True
    # No digest or summary draws on a system message.
    if changed := [entry.position for entry, _ in messages if entry.role != "system"]:
        ledger.expansions, ledger.summary = (), None
        _keep_fold_before(log, tail, ledger, changed[0])
    _update_positions(log, tail, ledger, [entry for entry, _ in messages])
    length = tail.head.length
    record = Rewind.standing_alone(length, ledger, tail.branch)
    if overtaken := _append_rewind(session, stored, record):
        # What the other writer added has left the branch with this record, and must come back.
        added = {at for at in range(length, overtaken.head.length) if at in overtaken.branch}
        _toggle_on_branch(session, log.tail(), added)


def _with_following(
    log: SessionLog, tail: Tail, positions: Set[int]
) -> Iterator[tuple[Entry, range]]:
    """Each message here, with the range up to the next one, so that neighbours' ranges join."""
    for span in merged(range(at, at + NEIGHBOURHOOD) for at in positions):
        head = tail.head._replace(length=min(span.stop, tail.head.length))
        entries = list(log.entries(head, span.start))
        stops = [*(entry.position for entry in entries), head.length][1:]
        for entry, stop in zip(entries, stops, strict=True):
            if entry.position in positions:
                yield entry, range(entry.position, stop)


def _outside(span: range, holes: tuple[range, ...]) -> Iterator[range]:
    start = span.start
    for hole in holes:
        if hole.stop > start and hole.start < span.stop:
            yield range(start, hole.start)
            start = hole.stop
    yield range(start, span.stop)


def _keep_fold_before(log: SessionLog, tail: Tail, ledger: Ledger, changed: int) -> None:
    """A digest that covers a changed message gives way to the last one that does not."""
    while ledger.fold is not None:
        (fold,) = log.read(tail.head, ledger.fold, ledger.fold + 1)
        assert isinstance(fold, Fold)
        if fold.stop <= changed:
            ledger.folded_to = fold.stop
            return
        ledger.fold = fold.previous
    ledger.folded_to = ledger.start


def _update_positions(log: SessionLog, tail: Tail, ledger: Ledger, changed: list[Entry]) -> None:
    """Point the ledger at the first and latest messages of each kind on the new branch."""

    def newest_first() -> Iterator[Entry]:
        entries = log.branch_before(tail, tail.head.length)
        return takewhile(lambda entry: entry.position >= ledger.start, entries)

    def latest(*roles: str) -> int | None:
        return next((entry.position for entry in newest_first() if entry.role in roles), None)

    request = next((entry.position for entry in newest_first() if entry.is_request), None)
    if request != ledger.request:
        ledger.request, ledger.recall = request, None
    ledger.lead = latest("user", "assistant")
    if any(entry.role == "system" for entry in changed):
        ledger.systems = () if (system := latest("system")) is None else (system,)
    if any(entry.is_changed_prompt for entry in changed):
        ledger.prompt = next((e.position for e in newest_first() if e.is_changed_prompt), None)
    oldest_first = (
        record
        for span in tail.branch.spans(ledger.start, tail.head.length)
        for start in span[::NEIGHBOURHOOD]
        for record in log.read(tail.head, start, start + NEIGHBOURHOOD)
        if isinstance(record, Entry) and record.position in tail.branch
    )
    ledger.opening = next((each.position for each in oldest_first if each.role != "system"), None)
