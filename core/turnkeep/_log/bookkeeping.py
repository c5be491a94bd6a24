"""How each kind of record changes the ledger."""

from turnkeep._log.entry import Entry
from turnkeep._log.ledger import (
    ANNOTATION_BLOCK,
    NEAR_ANNOTATION,
    AsyncCall,
    KeyedAdd,
    LateSpan,
    Ledger,
    Note,
)
from turnkeep._log.records import (
    Annotation,
    Checkpoint,
    Erasure,
    Expansion,
    Fold,
    Forgotten,
    Pin,
    Recall,
    Record,
    Remembered,
    Restart,
    Rewind,
    Shared,
    Summary,
    Unpin,
    ViewSettings,
)
from turnkeep._messages.async_calls import opened_by

_MOST_EXPANSIONS = 16
_MOST_SYSTEM_MESSAGES = 16
_MOST_ASYNC_CALLS = 32
_MOST_NOTES = 200
# Idempotency keys leave the ledger a page at a time, and stay in the checkpoint that had them.
_KEYS_ON_A_PAGE = 128
_KEY_PAGES = 4


def apply(ledger: Ledger, position: int, record: Record) -> None:
    """Bring the ledger up to date with the next record of its log."""
    match record:
        case Entry():
            _add_message(ledger, position, record)
        case Fold():
            _add_fold(ledger, position, record)
        case Summary() if ledger.start < record.basis and not ledger.is_outdated_by(record.basis):
            ledger.summary = position
        case Recall() if record.request == ledger.request:
            ledger.recall = position
        case Expansion(start, stop):
            others = [each for each in ledger.expansions if each[:2] != (start, stop)]
            ledger.expansions = (*others, record)[-_MOST_EXPANSIONS:]
        case Pin():
            _unpin(ledger, record.position, record.position + 1)
            ledger.pins = (*ledger.pins, record)
        case Unpin():
            _unpin(ledger, record.position, record.position + 1)
        case Annotation(hidden=True):
            ledger.adapter_state = ledger.adapter_state | record.values
        case Annotation():
            _add_annotation(ledger, position, record)
        case Restart():
            ledger.take_branch(Ledger(start=position + 1, folded_to=position + 1))
        case Rewind():
            _rewind(ledger, position, record)
        case Remembered():
            _add_note(ledger, position, record)
        case Forgotten():
            ledger.forgotten = (*ledger.forgotten, record._replace(since=position))
        case Shared():
            ledger.shared = position
        case Checkpoint(_, then) if len(then.keys) >= _KEYS_ON_A_PAGE:
            if then.keys[-1] in ledger.keys:  # else another writer's checkpoint has them already
                ledger.keys = ledger.keys[ledger.keys.index(then.keys[-1]) + 1 :]
                ledger.key_pages = (*ledger.key_pages, position)[-_KEY_PAGES:]
        case Erasure(start, stop):
            _unpin(ledger, start, stop)
            ledger.erasure, ledger.revised = position, True
        case ViewSettings():
            ledger.settings = record.values
            ledger.ttl = ledger.ttl if record.ttl is None else record.ttl or None


def _rewind(ledger: Ledger, position: int, rewind: Rewind) -> None:
    ledger.take_branch(rewind.ledger)
    ledger.abandoned = ledger.messages - rewind.ledger.messages + rewind.ledger.abandoned
    ledger.rewinds, gone = (*rewind.bases, position), rewind.ranges(position)

    def stays(at: int | None) -> bool:
        return at is None or not any(at in span for span in gone)

    ledger.forgotten = tuple(each for each in ledger.forgotten if stays(each.correction))
    ledger.pins = tuple(
        pin._replace(stop=min(pin.stop, rewind.to)) for pin in ledger.pins if stays(pin.position)
    )


def _unpin(ledger: Ledger, start: int, stop: int) -> None:
    ledger.pins = tuple(pin for pin in ledger.pins if not start <= pin.position < stop)


def _add_message(ledger: Ledger, position: int, entry: Entry) -> None:
    ledger.messages += 1
    role = entry.role
    if entry.redacted or (role == "system" and ledger.opening is not None):
        ledger.revised = True
    if role == "system":
        _add_system_message(ledger, position, entry)
        if entry.is_changed_prompt:
            ledger.prompt = position
    elif ledger.opening is None:
        ledger.opening = position
    if entry.is_request:
        ledger.request, ledger.recall = position, None
        ledger.expansions = tuple(
            each._replace(turns=each.turns - 1) for each in ledger.expansions if each.turns
        )
    if role in ("user", "assistant"):
        ledger.lead = position
    elif role == "tool" and ledger.pins:  # a pinned call takes its results along
        ledger.pins = tuple(
            pin._replace(stop=position + 1) if pin.start == ledger.lead else pin
            for pin in ledger.pins
        )
    if entry.has_extra or ledger.async_calls:
        _follow_async_calls(ledger, position, entry)
    if entry.pinned:
        start = ledger.lead if role == "tool" and ledger.lead is not None else position
        ledger.pins = (*ledger.pins, Pin(position, start, position + 1))
    if entry.batch_key:
        key, count = entry.batch_key
        ledger.keys = (*ledger.keys, KeyedAdd(key, position, position + count))
    ledger.token_ratio = entry.token_ratio or ledger.token_ratio


def _add_system_message(ledger: Ledger, position: int, entry: Entry) -> None:
    named = ledger.systems if entry.supersedes is None else entry.supersedes
    replaced = {position + at if at < 0 else at for at in named}
    systems = (position if at in replaced else at for at in ledger.systems)
    prompt, *additions = dict.fromkeys([*systems, position])
    ledger.systems = prompt, *additions[1 - _MOST_SYSTEM_MESSAGES :]


def _follow_async_calls(ledger: Ledger, position: int, entry: Entry) -> None:
    opened, calls = opened_by(entry.message), []
    for call in ledger.async_calls:
        if entry.role == "tool" and call.start == ledger.lead:
            call = call._replace(stop=position + 1)
        if call.ended is None and call.id == entry.message.tool_call_id and call.id not in opened:
            call = call._replace(ended=position)
        calls.append(call)
    already = {call.id for call in calls if call.ended is None}
    start = position if ledger.lead is None else ledger.lead
    calls += [AsyncCall(each, start, position + 1) for each in opened if each not in already]
    while len(calls) > _MOST_ASYNC_CALLS:
        calls.remove(next((call for call in calls if call.ended is not None), calls[0]))
    ledger.async_calls = tuple(calls)


def _add_note(ledger: Ledger, position: int, record: Remembered) -> None:
    name = "agent_notes" if record.source == "agent" else "remembered"
    key = record.key
    others = [note for note in getattr(ledger, name) if not key or note.key != key]
    setattr(ledger, name, (*others, Note(position, key))[-_MOST_NOTES:])


def _add_fold(ledger: Ledger, position: int, fold: Fold) -> None:
    """A fold that lost a race, to a deeper fold or to a break in the branch, is ignored."""
    if fold.start != ledger.start or ledger.is_outdated_by(fold.basis):
        return
    replaces = fold.replaces is not None and fold.replaces == ledger.fold
    if replaces or fold.stop > ledger.folded_to:
        ledger.folds += fold.stop > ledger.folded_to
        ledger.fold, ledger.folded_to = position, fold.stop
        ledger.async_calls = tuple(
            call for call in ledger.async_calls if call.ended is None or call.ended >= fold.stop
        )


def _add_annotation(ledger: Ledger, position: int, annotation: Annotation) -> None:
    if annotation.position is None:
        ledger.metadata = ledger.metadata | annotation.values
        return
    ledger.annotated = True
    if position - annotation.position <= NEAR_ANNOTATION:
        return
    block, start = annotation.position // ANNOTATION_BLOCK, position
    others = [span for span in ledger.late_annotations if span.block != block]
    # An index stands for the spans before it.
    own = [s for s in ledger.late_annotations if s.block == block and s.stop > annotation.basis]
    if own and position - own[-1].stop < NEAR_ANNOTATION:
        start = own.pop().start
    ledger.late_annotations = (*others, *own, LateSpan(block, start, position + 1))
