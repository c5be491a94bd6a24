"""Format 1, which is only read: `[1, kind, body]`, then a tokenizer and its count if made."""

from typing import Any

from turnkeep._log.codec.messages import ROLES, read_body
from turnkeep._log.entry import digest_entry
from turnkeep._log.ledger import Ledger
from turnkeep._log.records import Checkpoint, Expansion, Fold, Record, Restart, ViewSettings


def read(_text: bytes, fields: list[Any], position: int) -> Record:
    kind, body, *measured = fields
    size = (measured[0], int(measured[1])) if measured else None
    if kind in ROLES:
        entry = read_body(kind, {"text": body} if isinstance(body, str) else body, position)
        entry.stored_size = size
        return entry
    match kind:
        case "fold":
            notes = body["digest"]
            if shown := digest_entry(body["text"], notes["first"], notes["last"]):
                shown.stored_size = size
            return Fold(body["start"], body["stop"], body["request"], shown, notes, notes_version=1)
        case "expansion":
            return Expansion(body["start"], body["stop"], body["turns"])
        case "restart":
            return Restart()
        case "settings":
            return ViewSettings(body["values"])
        case "checkpoint":
            return Checkpoint(body["length"], _ledger(body["ledger"]))
    raise ValueError(kind)


def _ledger(data: dict[str, Any]) -> Ledger:
    return Ledger(
        messages=data["messages"],
        folds=data["folds"],
        settings=data["settings"],
        start=data["start"],
        opening=data["opening"],
        systems=() if data["system"] is None else (data["system"],),
        request=data["request"],
        fold=data["fold"],
        folded_to=data["folded_to"],
        revised=data["revised"],
        expansions=tuple(Expansion(*each) for each in data["expansions"]),
    )
