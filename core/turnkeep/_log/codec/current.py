"""Format 3: `[3, checksum, kind, body]`, and for a message its time, tokenizer and count.

It differs little from format 2, so this module reads both. A reader passes over fields of the body
that it does not know, and over further items.
"""

import json
import zlib
from typing import Any, TypeVar

from turnkeep._log.codec.messages import ROLES, read_body, write_body
from turnkeep._log.entry import Entry, digest_entry
from turnkeep._log.ledger import AsyncCall, KeyedAdd, LateSpan, Ledger, Note
from turnkeep._log.records import (
    Annotation,
    Arrival,
    Checkpoint,
    Erasure,
    Expansion,
    Fold,
    Forgotten,
    OtherSession,
    Passage,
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
from turnkeep._profile.items import Item
from turnkeep._tokens.ratio import TokenRatio
from turnkeep.stores.protocol import DamagedLogError

VERSION = 3

T = TypeVar("T")

_HEADER_BYTES = len(b'[3,"00000000')
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

# The records whose body is just their fields.
_PLAIN: dict[str, Any] = {
    "erasure": Erasure,
    "expansion": Expansion,
    "forgotten": Forgotten,
    "pin": Pin,
    "remembered": Remembered,
    "restart": Restart,
    "settings": ViewSettings,
    "summary": Summary,
    "unpin": Unpin,
}
_PLAIN_KINDS = {record_type: kind for kind, record_type in _PLAIN.items()}

# The ledger's lists of tuples, each with the type of its items.
_LEDGER_ROWS: dict[str, Any] = {
    "expansions": Expansion,
    "pins": Pin,
    "async_calls": AsyncCall,
    "late_annotations": LateSpan,
    "keys": KeyedAdd,
    "remembered": Note,
    "agent_notes": Note,
    "forgotten": Forgotten,
}
_EMPTY_LEDGER = vars(Ledger())


def encode(record: Record, nonce: str = "") -> bytes:
    """The record's bytes. A nonce makes them differ from those of any equal record."""
    data = sealed(_fields(record), nonce)
    # These repeat much of what came before, and would otherwise outweigh the messages.
    return zlib.compress(data) if isinstance(record, Fold | Recall | Rewind | Shared) else data


def sealed(fields: list[Any], nonce: str = "") -> bytes:
    """A kind, a body and any further items, behind the version and the checksum."""
    rest = f'{nonce}",{_to_json(fields)[1:]}'.encode("utf-8", "surrogatepass")
    return b'[%d,"%08x' % (VERSION, zlib.crc32(rest)) + rest


def check_seal(text: bytes) -> None:
    """Raise `ValueError` unless the checksum is that of the bytes after it."""
    if text[2:_HEADER_BYTES] != b',"%08x' % zlib.crc32(text[_HEADER_BYTES:]):
        raise ValueError("checksum")


def read(text: bytes, fields: list[Any], position: int) -> Record:
    check_seal(text)
    _checksum, kind, body, *more = fields
    if kind in ROLES:
        return _read_message(kind, body, more, position)
    if kind in _PLAIN:
        plain: Record = _from_body(_PLAIN[kind], body)
        return plain
    match kind:
        case "fold":
            return _read_fold(body)
        case "recall":
            passages = tuple(map(_read_passage, body["passages"]))
            return Recall(body["request"], passages, body["basis"], position)
        case "shared":
            arrivals = tuple(Arrival(at, read_item(item)) for at, item in body["arrivals"])
            return Shared(arrivals, body["published"])
        case "annotation":
            index = tuple((message, at) for message, at, *_ in body.get("index", ()))
            basis, hidden = body.get("basis", 0), body.get("hidden", False)
            return Annotation(body["position"], body["values"], index, basis, hidden)
        case "rewind":
            ledger, bases = _read_ledger(body["ledger"]), tuple(body.get("bases", ()))
            return Rewind(body["to"], ledger, body["abandoned"], body.get("asked", False), bases)
        case "checkpoint":
            return Checkpoint(body["length"], _read_ledger(body["ledger"]))
    raise DamagedLogError(f"record {position} is of a kind that is not known; upgrade turnkeep")


def item_body(item: Item) -> dict[str, Any]:
    """The fields of a profile's item that don't have their defaults."""
    defaults = Item._field_defaults
    return {
        name: value
        for name, value in item._asdict().items()
        if name not in defaults or value != defaults[name]
    }


def read_item(body: dict[str, Any]) -> Item:
    return _from_body(Item, _with_tuples(body))


def _with_tuples(body: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in body.items()}


def _from_body(kind: type[T], body: dict[str, Any]) -> T:
    return kind(**{name: body[name] for name in kind.__annotations__ if name in body})


def _fields(record: Record) -> list[Any]:
    match record:
        case Entry():
            return _message_fields(record)
        case Fold():
            return ["fold", _fold_body(record)]
        case Recall(request, passages, basis):
            listed = list(map(_passage_body, passages))
            return ["recall", {"request": request, "passages": listed, "basis": basis}]
        case Shared(arrivals, published):
            rows = [[at, item_body(item)] for at, item in arrivals]
            return ["shared", {"arrivals": rows, "published": published}]
        case Annotation(position, values, index, basis, hidden):
            indexed = {"index": index, "basis": basis} if basis else {}
            body: dict[str, Any] = {"position": position, "values": values, **indexed}
            return ["annotation", body | _those_set(hidden=hidden)]
        case Rewind(to, ledger, steps, asked, bases):
            body = {"to": to, "ledger": _ledger_body(ledger), "abandoned": steps}
            return ["rewind", body | _those_set(asked=asked, bases=bases)]
        case Checkpoint(length, ledger):
            return ["checkpoint", {"length": length, "ledger": _ledger_body(ledger)}]
    body = {name: value for name, value in record._asdict().items() if value is not None}
    return [_PLAIN_KINDS[type(record)], body]


def _those_set(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _message_fields(entry: Entry) -> list[Any]:
    body = write_body(entry)
    milliseconds = None if entry.created_at is None else round(1000 * entry.created_at)
    short = body.get("text", body) if len(body) == 1 else body
    return [entry.role, short, milliseconds, *(entry.stored_size or ())]


def _read_message(role: str, body: Any, more: list[Any], position: int) -> Entry:
    entry = read_body(role, {"text": body} if isinstance(body, str) else body, position)
    padded: list[Any] = [*more, None, None, None]
    milliseconds, tokenizer, count = padded[:3]
    entry.created_at = None if milliseconds is None else milliseconds / 1000
    entry.stored_size = (tokenizer, count) if tokenizer else None
    return entry


def _fold_body(fold: Fold) -> dict[str, Any]:
    names = "start", "stop", "request", "notes", "basis", "previous", "replaces"
    body = {name: getattr(fold, name) for name in names} | _those_set(erased=fold.erased)
    if fold.notes_version == 1:
        body["notes_version"] = 1
    if shown := fold.entry:
        body |= {"text": shown.message.text, "size": shown.stored_size}
        body |= {"first": shown.covers[0], "last": shown.covers[-1]}
    if fold.profile is not None:
        body["profile"] = [item_body(e) if isinstance(e, Item) else e for e in fold.profile]
        body |= _those_set(profile_base=fold.profile_base)
    return body


def _read_fold(body: dict[str, Any]) -> Fold:
    shown = digest_entry(body["text"], body["first"], body["last"]) if "text" in body else None
    if shown and (size := body.get("size")):
        shown.stored_size = size[0], size[1]
    profile = body.get("profile")
    if profile is not None:
        profile = tuple([each if isinstance(each, int) else read_item(each) for each in profile])
    return _from_body(Fold, body | {"entry": shown, "profile": profile})


def _passage_body(passage: Passage) -> list[Any]:
    origin = passage.source._asdict() if passage.source else passage.speaker
    return [passage.position, passage.start, passage.stop, origin]


def _read_passage(body: list[Any] | dict[str, Any]) -> Passage:
    if isinstance(body, dict):  # format 2, which has the text too
        source = _from_body(OtherSession, body["source"]) if body.get("source") else None
        return _from_body(Passage, body | {"created_at": body.get("time"), "source": source})
    position, start, stop, origin, *_ = body
    if isinstance(origin, str):
        return Passage(position, start, stop, speaker=origin)
    return Passage(position, start, stop, source=_from_body(OtherSession, origin))


def _ledger_body(ledger: Ledger) -> dict[str, Any]:
    return {name: value for name, value in vars(ledger).items() if value != _EMPTY_LEDGER[name]}


def _read_ledger(body: dict[str, Any]) -> Ledger:
    fields = _with_tuples(body)
    for name, row in _LEDGER_ROWS.items():
        fields[name] = tuple(row(*each[: len(row._fields)]) for each in body.get(name, ()))
    if ratio := body.get("token_ratio"):
        fields["token_ratio"] = TokenRatio(*ratio[:4])
    for name in body.keys() & {"system", "rewind"}:  # format 2 had one of each in force
        fields[f"{name}s"] = (body[name],)
    return _from_body(Ledger, fields)
