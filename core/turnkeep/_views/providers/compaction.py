"""Claude's own compaction. Its block must come first, and Claude ignores what stands before it."""

from functools import partial

from turnkeep._log.entry import UNSTORED, Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.blocks import block_of
from turnkeep._messages.message import Message
from turnkeep._views.groups import adapted, gap


def is_compaction(entry: Entry) -> bool:
    """Tell whether this reply holds Claude's summary of all before it."""
    if not entry.has_extra or entry.role != "assistant":
        return False
    return entry.cached("compaction", None, partial(_block_at, entry.message)) is not None


def with_compaction_first(view: list[Entry], tail: Tail) -> list[Entry]:
    """Return the view from its latest block on, with what must outlast that directly after it."""
    at = next((at for at in reversed(range(len(view))) if is_compaction(view[at])), None)
    if at is None:
        return view
    system = [entry for entry in view[:at] if entry.role == "system"]
    before, reply = view[len(system) : at], view[at]
    start, parts = _block_at(reply.message) or 0, reply.message.parts
    rest = parts[start + 1 :]
    is_in_turn = bool(rest or (before and not before[-1].is_answer))
    kept = _outlasting(before, tail, with_request=is_in_turn)
    if not kept and not start:
        return [*system, *view[at:]]
    shown = [*system, adapted(reply, "block", None, lambda m: m.with_parts([parts[start]]))]
    goes_on = [adapted(reply, "after block", None, lambda m: m.with_parts(rest))] if rest else []
    following = [*goes_on, *view[at + 1 :]]
    for entry in (*kept, *following[:1]):
        last = shown[-1]
        if last.role == entry.role == "user" and last.position == UNSTORED:
            entry = entry.cached("led", shown.pop(), partial(entry.led_by, last))
        elif last.role == entry.role == "user" and entry.position == UNSTORED:
            entry = entry.cached("followed", shown.pop(), partial(last.followed_by, entry))
        elif last.role == entry.role != "tool":
            shown.append(gap("user" if entry.role == "assistant" else "assistant"))
        shown.append(entry)
    return shown + following[1:]


def _block_at(reply: Message) -> int | None:
    """A block with no content failed, or is OpenAI's, which may stand anywhere."""
    blocks = reversed(list(enumerate(map(block_of, reply.parts))))
    return next(
        (at for at, b in blocks if b.get("type") == "compaction" and b.get("content")), None
    )


def _outlasting(entries: list[Entry], tail: Tail, *, with_request: bool) -> list[Entry]:
    """Return the profile and the digest, then pins, expansions and open calls."""
    pieces = [piece for entry in entries for piece in entry.joined or [entry]]
    requests = [each for each in pieces if each.role == "user" and each.position != UNSTORED]
    request = requests[-1] if requests and with_request else None
    spans = tail.ledger.kept_spans()
    kept, stays = [], False
    for entry in pieces:
        if entry.role == "tool":
            pass  # it goes where its call does
        elif entry.position == UNSTORED:
            stays = not {"placeholder", "recalled"} & {*entry.changes}
        else:
            is_held = any(entry.position in span for span in spans) and not is_compaction(entry)
            stays = is_held or entry is request
        if stays:
            kept.append(entry)
    return kept
